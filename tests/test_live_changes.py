"""A running server follows what the owner confirms or narrows, and nothing else."""

import asyncio
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import mcp
import pytest

from support import servers
from support.common import KEY, eventually, http_preset
from support.guarded import Scripted
from support.upstream import reply
from test_audit import sql

CHANGED = "notifications/tools/list_changed"


@contextmanager
def stopped(agent):
    """Keeps the vault from looking. It has answered a call first, so it holds no lock on the log."""
    agent.call("list_presets")
    vault = agent.processes()["vault"]
    os.kill(vault, signal.SIGSTOP)
    yield
    os.kill(vault, signal.SIGCONT)


def paste(warden, refusal):
    """Runs the line that a refusal gives, in a real shell."""
    line = re.search(r"mcp-warden preset allow .*", refusal)[0]
    env = {**warden.env, "PATH": f"{warden.binary.parent}:{warden.env['PATH']}"}
    done = subprocess.run(["sh", "-c", line], env=env, cwd=warden.home, capture_output=True, text=True, start_new_session=True)
    assert done.returncode == 0, done.stderr
    return line


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_an_official_client_stays_connected_throughout(warden, desktop, upstream, postgres, mode):
    config = http_preset(upstream.url) + postgres.preset({"one": "SELECT 1"}, expose_as_tools=True)
    warden.set_up(config, key=KEY, db_password=servers.PASSWORD)
    program, *arguments = warden.command("mcp")

    def add_query():
        warden.run("preset", "add-query", "db", "twice", "--template", "SELECT 2 * $1 AS n", "--param-types", "int4")

    async def drive():
        heard = asyncio.Queue()
        server = mcp.StdioServerParameters(command=program, args=arguments, env=warden.env)
        async with mcp.Client(server, mode=mode, message_handler=heard.put) as client:
            async def get_new():
                result = await client.call_tool("proxy_http", {"preset_name": "api", "method": "GET", "path": "/new"})
                return result.structured_content

            async def tools():
                return [tool.name for tool in (await client.list_tools()).tools]

            assert paste(warden, (await get_new())["error"]) == "mcp-warden preset allow api GET /new"
            assert "Widens: rules gains GET /new" in desktop.shown[-1].body
            assert (await get_new())["status"] == 200

            assert "db_db_twice" not in await tools()
            if mode == "legacy":
                add_query()
                assert (await heard.get()).method == CHANGED
            else:
                async with client.listen(tools_list_changed=True) as changes:
                    add_query()
                    await anext(changes)
            assert "db_db_twice" in await tools()
            assert (await client.call_tool("db_db_twice", {"p1": 21})).structured_content["rows"] == [{"n": 42}]

            asked = len(desktop.shown)
            warden.run("preset", "deny", "api", "GET", "/new")
            assert "deny" in (await get_new())["error"] and len(desktop.shown) == asked
    asyncio.run(asyncio.wait_for(drive(), 80))
    assert len(upstream.requests) == 1


def test_a_new_preset_is_taken_up_once_it_is_confirmed(warden, agent, upstream):
    warden.config.write_text(warden.config.read_text() + http_preset(upstream.url, "second"))
    assert "preset confirm" in agent.http(preset="second").error
    warden.run("preset", "confirm")
    assert agent.http(preset="second")["status"] == 200
    assert [preset["name"] for preset in agent.call("list_presets")["presets"]] == ["api", "second"]
    assert CHANGED not in [message["method"] for message in agent.notifications]


@pytest.mark.parametrize("edit", [
    lambda text: text + "not toml [",
    lambda text: text.replace("/ok.*", "/.*"),
    lambda text: text.replace("allowed_paths", "alowed_paths"),
], ids=["broken", "unconfirmed", "disabled"])
def test_a_broken_or_unconfirmed_edit_leaves_the_last_good_rules(warden, desktop, upstream, edit):
    agent = warden.set_up(http_preset(upstream.url)).serve()
    warden.config.write_text(edit(warden.config.read_text()))
    desktop.presses = "Deny"
    warden.run("preset", "confirm", code=None)
    warden.run("secret", "add", "other", input="another value, to wake the servers")
    assert agent.http()["status"] == 200 and agent.http("/new").failed
    assert warden.decisions() == ["auto", "refused"]


def test_a_published_preset_that_was_tampered_with_is_not_taken_up(warden, agent, upstream):
    with stopped(agent):
        warden.run("preset", "allow", "api", "GET", "/new")
        [published] = (warden.state / "published").glob("*.json")
        published.write_text(published.read_text().replace("GET /new", "GET /.*"))
    assert agent.http("/private").failed and agent.http().failed and upstream.requests == []


@pytest.mark.parametrize("undo", [lambda file, _: file.unlink(), lambda file, earlier: file.write_text(earlier)], ids=["deleted", "put back"])
def test_undoing_a_published_narrowing_brings_nothing_back(warden, desktop, upstream, undo):
    agent = warden.set_up(http_preset(upstream.url)).serve()
    [published] = (warden.state / "published").glob("*.json")
    earlier = published.read_text()
    with stopped(agent):
        warden.run("preset", "deny", "api", "/ok/private")
        undo(published, earlier)
    assert agent.http("/ok/private").failed and upstream.requests == [] and len(desktop.shown) == 1


def while_calling(call, commands):
    """The results of as many calls as fit in while the commands run, one after the other."""
    results = []
    with ThreadPoolExecutor() as pool:
        running = pool.submit(lambda: [command() for command in commands])
        while not running.done():
            results.append(call())
    return running.result() and results


@pytest.mark.parametrize("server", ["running", "starting"])
def test_a_row_of_denials_never_unseals_a_preset(warden, desktop, upstream, server):
    agent = warden.set_up(http_preset(upstream.url)).serve()
    calls = {"running": agent.http, "starting": partial(warden.run, "call", "proxy_http", "preset_name=api", "method=GET", "path=/ok", code=None)}
    while_calling(calls[server], [partial(warden.run, "preset", "deny", "api", f"/ok/{number}") for number in range(40)])
    assert set(warden.decisions()) == {"auto"} and len(desktop.shown) == 1 and agent.http("/ok/39").failed


@pytest.mark.parametrize("server", ["running", "starting"])
def test_a_row_of_denials_never_unseals_a_server(warden, server):
    client = Scripted(warden).connect()
    client.tools()
    calls = {"running": client.use, "starting": lambda: warden.run("run", "wiki") and "done"}
    results = while_calling(calls[server], [partial(warden.run, "server", "deny", "wiki", f"tool_{number}") for number in range(40)])
    assert set(results) == {"done"}


def test_denials_at_the_same_time_all_hold_and_keep_the_seal(warden, agent):
    denials = [warden.spawn("preset", "deny", "api", f"/ok/{number}") for number in range(8)]
    assert [denial.wait() for denial in denials] == [0] * 8 and warden.status()["unconfirmed_presets"] == []
    assert agent.http()["status"] == 200 and all(agent.http(f"/ok/{number}").failed for number in range(8))


@pytest.mark.parametrize("edit", ["DELETE FROM records WHERE action = 'revoke'", "UPDATE records SET detail = NULL, action = 'backup' WHERE action = 'revoke'"])
def test_deleting_a_narrowings_record_and_restoring_the_files_brings_nothing_back(warden, upstream, edit):
    warden.set_up(http_preset(upstream.url))
    saved = {file: file.read_bytes() for file in [warden.config, warden.state / "seals.json"]}
    warden.run("preset", "revoke", "api"), warden.serve().http()
    sql(warden, edit)
    for file, contents in saved.items():
        file.write_bytes(contents)
    assert "does not verify" in warden.serve().http().error and upstream.requests == []


def test_deny_beside_an_unconfirmed_edit_narrows_the_confirmed_rules(warden, desktop, upstream):
    agent = warden.set_up(http_preset(upstream.url)).serve()
    warden.config.write_text(warden.config.read_text().replace("/ok.*", "/.*"))
    assert "waits for" in warden.run("preset", "deny", "api", "/ok/private").stderr
    assert [agent.http(path).failed for path in ("/ok", "/ok/private", "/new")] == [False, True, True]
    assert len(desktop.shown) == 1


@pytest.mark.parametrize("by_hand, command", [
    (dict(denied_paths=["/ok"]), ["preset", "deny", "api", "/ok"]),
    (dict(denied_paths=["/ok"], allowed_paths=["/.*"]), ["preset", "deny", "api", "/ok"]),
    (dict(allowed_methods=["POST"]), ["preset", "set", "api", "allowed_methods", '["POST"]']),
])
def test_a_narrowing_holds_though_the_file_already_had_it(warden, desktop, upstream, by_hand, command):
    agent = warden.set_up(http_preset(upstream.url)).serve()
    warden.config.write_text(http_preset(upstream.url, **by_hand))
    warden.run(*command)
    assert agent.http().failed and agent.http("/ok/1", "POST")["status"] == 200 and len(desktop.shown) == 1


def test_what_narrows_only_an_unconfirmed_edit_asks_and_takes_nothing_away(warden, desktop, upstream):
    agent = warden.set_up(http_preset(upstream.url, rate_limit="10/min")).serve()
    warden.config.write_text(http_preset(upstream.url, rate_limit="100/min"))
    desktop.presses = "Deny"
    warden.run("preset", "set", "api", "rate_limit", "50/min", code=1)
    assert "was 10/min, and is 50/min" in desktop.shown[-1].body and agent.http()["status"] == 200


def test_a_field_that_is_hidden_during_a_call_does_not_come_back(warden, agent, upstream):
    released = []
    upstream.respond = lambda request: eventually(lambda: released) and reply({"token": "private"})
    ident = agent.start_http()
    eventually(lambda: upstream.requests)
    warden.run("preset", "set", "api", "hidden_fields", '["token"]')
    released.append(True)
    assert "private" not in agent.result(ident).text + agent.http().text


def test_a_window_does_not_come_back_with_its_preset(warden, desktop, upstream):
    agent = warden.set_up(http_preset(upstream.url, approval="prompt", approval_window_seconds=300)).serve()
    desktop.presses = "Approve for 5m"
    agent.http()
    desktop.presses = "Approve"
    warden.run("preset", "revoke", "api"), warden.run("preset", "grant", "api", "--permanent")
    agent.http()
    assert warden.decisions() == ["approved", "approved"]


def test_confirm_follows_a_narrowing_or_a_removal_by_hand_and_asks_nobody(warden, desktop, upstream):
    agent = warden.set_up(http_preset(upstream.url) + http_preset(upstream.url, "gone") + http_preset(upstream.url, "off")).serve()
    warden.config.write_text(http_preset(upstream.url, allowed_methods=["GET"]) + http_preset(upstream.url, "off", approval="deny"))
    warden.run("preset", "confirm")
    assert agent.http()["status"] == 200
    assert all(call.failed for call in [agent.http(method="POST"), agent.http(preset="gone"), agent.http(preset="off")])
    assert len(desktop.shown) == 1 and "Nothing to confirm" in warden.run("preset", "confirm").stderr


def test_a_call_in_flight_goes_on_unless_the_change_forbids_it(warden, agent, upstream):
    released = []
    upstream.respond = lambda request: eventually(lambda: released) and reply({})
    allowed, forbidden = agent.start_http("/ok/a"), agent.start_http("/ok/b")
    eventually(lambda: len(upstream.requests) == 2)
    warden.run("preset", "deny", "api", "/ok/b")
    assert "no longer allows" in agent.result(forbidden).error
    released.append(True)
    assert agent.result(allowed)["status"] == 200


def test_a_call_at_a_prompt_is_refused_once_it_is_denied(warden, desktop, upstream):
    agent = warden.set_up(http_preset(upstream.url, approval="prompt")).serve()
    desktop.presses = None
    ident = agent.start_http()
    prompt = desktop.next_open()
    warden.run("preset", "deny", "api", "GET", "/ok")
    desktop.press(prompt, "Approve")
    assert agent.result(ident).failed and upstream.requests == []


def test_a_revoked_preset_comes_back_with_a_grant(warden, agent):
    warden.run("preset", "revoke", "api")
    assert agent.http().failed
    warden.run("preset", "grant", "api", "--for", "1h")
    assert agent.http()["status"] == 200


def test_a_new_destination_gets_no_old_connection(warden, agent, upstream, https):
    agent.http()
    warden.config.write_text(http_preset(https.url, ca_file=https.ca_file))
    warden.run("preset", "confirm")
    assert agent.http()["status"] == 200 and (len(upstream.requests), len(https.requests)) == (1, 1)


def test_what_goes_through_a_bastion_follows_it(warden, desktop, sshd):
    agent = warden.set_up(sshd.preset(allowed_commands=["true"]) + sshd.preset("inner", jump="box"), ssh_key=sshd.key).serve()
    for command in [("deny", "box", "reboot"), ("allow", "box", "uptime")]:
        warden.run("preset", *command)
        assert agent.call("ssh_exec", preset_name="inner", command="true")["exit_code"] == 0
    assert warden.decisions() == ["auto", "auto"] and len(desktop.shown) == 2
    assert "Nothing to confirm" in warden.run("preset", "confirm").stderr


def test_a_removed_query_leaves_the_tools(warden, connect, redis):
    query = connect(redis, {"ping": "PING", "size": "DBSIZE"}, expose_as_tools=True)

    def tools():
        return {tool["name"] for tool in query.agent.request("tools/list")["result"]["tools"]}
    before = tools()
    assert "It has: ping, size" in warden.run("preset", "remove-query", "db", "nope", code=1).stderr
    warden.run("preset", "remove-query", "db", "size")
    assert query("size").failed and not query("ping").failed and before - tools() == {"db_db_size"}
    eventually(lambda: CHANGED in [message["method"] for message in query.agent.notifications])


@pytest.mark.parametrize("path", ["/a b/$(touch x)/`touch x`", "/it's/\"so\"", "/a.b+c(d)[e]{2}|*", "/caf%C3%A9/%E2%80%AE", "/a%2Fb", "/a!b&c"])
def test_the_line_in_a_refusal_is_safe_to_paste_and_allows_that_call_alone(warden, agent, path):
    paste(warden, agent.http(path, "PUT").error)
    assert agent.http(path, "PUT")["status"] == 200 and not (warden.home / "x").exists()
    assert all(call.failed for call in [agent.http(path), agent.http(path + "z", "PUT"), agent.http("/ok", "PUT")])


def test_a_refusal_gives_the_line_for_a_header_and_for_a_command(warden, upstream, sshd):
    config = http_preset(upstream.url, "-odd name") + sshd.preset(allowed_commands=[])
    agent = warden.set_up(config, key=KEY, ssh_key=sshd.key).serve()
    for call in [lambda: agent.http(preset="-odd name", headers={"X-Team": "a"}), lambda: agent.call("ssh_exec", preset_name="box", command="ls -d a.b")]:
        paste(warden, call().error)
        assert not call().failed
    assert agent.call("ssh_exec", preset_name="box", command="ls -d a-b").failed


def test_an_unlisted_call_asks_each_time_and_opens_no_window(warden, desktop, upstream):
    config = http_preset(upstream.url, approval="prompt", approval_window_seconds=300, unlisted="prompt", denied_paths=["/keys.*"])
    agent = warden.set_up(config).serve()
    desktop.presses = "Approve for 5m"
    agent.http()
    desktop.presses = "Approve"
    for _ in range(2):
        assert agent.http("/new", "DELETE")["status"] == 200
        assert "Unlisted" in desktop.shown[-1].body and list(desktop.shown[-1].buttons) == ["Approve", "Deny"]
    assert agent.http("/new", headers={"X-A": "a"}).error.endswith("preset allow --header=x-a api")
    assert agent.http("/keys/1").failed and agent.http("/new", "TRACE").failed
    assert warden.decisions() == ["approved"] * 3 + ["refused"] * 3 and len(desktop.shown) == 4


def test_an_unlisted_command_asks_even_where_the_preset_is_auto(warden, desktop, sshd):
    config = sshd.preset(allowed_commands=["true"], denied_commands=["rm .*"], unlisted="prompt")
    agent = warden.set_up(config, ssh_key=sshd.key).serve()
    for command in ["true", "echo hi", "rm x", "/bin/rm x", "echo hi; rm x"]:
        agent.call("ssh_exec", preset_name="box", command=command)
    assert warden.decisions() == ["auto", "approved", "refused", "refused", "refused"] and len(desktop.shown) == 2


def test_unlisted_prompts_are_limited_in_rate(warden, desktop, upstream):
    agent = warden.set_up(http_preset(upstream.url, unlisted="prompt")).serve()
    desktop.presses = "Deny"
    assert all(agent.http(f"/new/{number}").failed for number in range(15))
    assert len(desktop.shown) == 1 + 10 and agent.http()["status"] == 200
