"""Removing or replacing asks first when a key would be lost, or something else would break."""

import pytest

from support.common import KEY, eventually, http_preset, table
from support.guarded import Scripted
from support.upstream import reply
from test_import_dotenv import OPENAI

QUESTION = "Go ahead? [y/N]"


def secrets(warden):
    return warden.run("secret", "list").stdout.split()


def test_secret_remove_names_what_is_lost_and_needs_a_yes(warden, upstream):
    server = table("[[server]]", name="wiki", command="env", env=["TOKEN"])
    warden.set_up(http_preset(upstream.url) + server, **{"key": KEY, "server/wiki/TOKEN": "the server's own key"})
    refusal = warden.run("secret", "remove", "key", code=1).stderr
    assert "no other copy" in refusal and "Preset `api` uses it" in refusal and "--yes" in refusal and "wiki" not in refusal
    assert "Server `wiki` uses it" in warden.on_terminal("secret", "remove", "server/wiki/TOKEN", dialogue=[(QUESTION, "")], code=1)
    assert secrets(warden) == ["key", "server/wiki/TOKEN"]
    warden.on_terminal("secret", "remove", "key", dialogue=[(QUESTION, "y")])
    warden.run("secret", "remove", "server/wiki/TOKEN", "--yes")
    assert secrets(warden) == ["(no", "secrets)"]


def test_where_nothing_is_lost_nobody_is_asked(warden, upstream):
    warden.set_up(http_preset(upstream.url))
    warden.run("secret", "add", "fetched", "--from-command", "--", "echo", "a value from elsewhere")
    warden.run("secret", "remove", "fetched"), warden.run("preset", "remove", "api")
    assert QUESTION not in warden.on_terminal("secret", "add", "key", dialogue=[("Value of key:", KEY)]) and secrets(warden) == ["key"]


def test_preset_remove_names_what_depends_on_the_preset(warden, upstream, sshd):
    server = table("[[server]]", name="wiki", command="env", presets=["api"])
    config = sshd.preset() + sshd.preset("inner", jump="box") + http_preset(upstream.url, env=["API_KEY"]) + server
    warden.set_up(config, key=KEY, ssh_key=sshd.key)
    assert "Preset `inner` goes through `box`" in warden.run("preset", "remove", "box", code=1).stderr
    assert "Server `wiki` needs `api`" in warden.run("preset", "remove", "api", code=1).stderr
    assert warden.config.read_text() == config and warden.serve().http()["status"] == 200
    warden.run("preset", "remove", "api", "--yes")
    assert warden.serve().http().failed


def test_replacing_a_value_asks_on_a_terminal_and_a_script_may_rotate_its_own(warden, agent, upstream):
    warden.on_terminal("secret", "add", "key", dialogue=[("Value of key:", "a slip of the hand"), (QUESTION, "n")], code=1)
    assert agent.http()["status"] == 200 and upstream.last.headers["authorization"] == f"Bearer {KEY}"
    warden.run("secret", "add", "key", input="the rotated value")
    assert agent.http()["status"] == 200 and upstream.last.headers["authorization"] == "Bearer the rotated value"


@pytest.mark.parametrize("more", [[], ["--from-command", "--", "echo", "another value"]], ids=["value", "command"])
def test_an_imported_key_is_not_replaced_without_a_yes(warden, more):
    (warden.home / ".env").write_text(f"OPENAI_API_KEY={OPENAI}\n")
    warden.run("import", "--yes", "--dotenv")
    [name] = secrets(warden)
    assert "no other copy" in warden.run("secret", "add", name, *more, input="another value", code=1).stderr
    warden.run("secret", "add", name, "--yes", *more, input="another value")
    warden.run("secret", "add", name, input="a third value")


def test_import_leaves_a_secret_that_comes_from_a_command(warden):
    warden.run("secret", "add", "server/s/TOKEN", "--from-command", "--", "echo", "a value from elsewhere")
    (warden.home / ".mcp.json").write_text(f'{{"mcpServers": {{"s": {{"command": "env", "env": {{"TOKEN": "{OPENAI}"}}}}}}}}')
    warden.run("import", "--yes")
    assert secrets(warden) == ["server/s-2/TOKEN", "server/s/TOKEN"]


def test_removing_a_secret_ends_its_calls_under_way(warden, agent, upstream):
    released = []
    upstream.respond = lambda request: eventually(lambda: released) and reply({})
    ident = agent.start_http()
    eventually(lambda: upstream.requests)
    warden.run("secret", "remove", "key", "--yes"), released.append(True)
    assert "removed a secret" in agent.result(ident).error


def test_a_running_server_gets_no_call_once_its_key_is_removed(warden):
    client = Scripted(warden).connect()
    assert client.tools() and client.use() == "done"
    warden.run("secret", "remove", "server/wiki/TOKEN", "--yes")
    assert "removed a secret" in client.use()
