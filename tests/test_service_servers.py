"""A service's wrapped servers, as its users start them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.common import KEY, PROJECT, eventually, is_running, table
from support.guarded import Client, tool
from support.programs import program_preset
from support.telegram import TOKEN
from test_service import UIDS, add_to_service, users  # noqa: F401
from test_walls import as_root


@pytest.fixture
def service(users):  # noqa: F811
    return users


def scripted_entry(service, **keys):
    directory = service.remote / "scripted"
    directory.mkdir(), directory.chmod(0o777)
    script, tools = shutil.copy(PROJECT / "tests/clients/scripted_server.py", directory), directory / "tools.json"
    tools.write_text(json.dumps([tool("search")]))
    return table("[[server]]", name="wiki", command="/usr/bin/python3", args=[script, tools, "--quiet"], approval="auto", confine=True, allow_write=[directory], **keys)


def connect(user, *arguments):
    user.sessions.append(Client(user.command("run", *arguments, "wiki"), user.env, user.log))
    assert user.sessions[-1].tools() == ["search"]
    return user.sessions[-1]


def add_unconfirmed(service, telegram, *names):
    add_to_service(service, telegram.settings(), bot=TOKEN)
    entries = "".join(table("[[server]]", name=name, command="/bin/cat") for name in names)
    service.owner.shell(f"cat >>{service.owner.config}", input=entries)


def test_callers_get_one_prompt_about_a_new_server_between_them(service, telegram):
    add_unconfirmed(service, telegram, "new")
    starts = [service.agent.spawn("run", "--connect", service.socket, "new") for _ in range(7)]
    eventually(lambda: sum(start.poll() is None for start in starts) == 1, 60)
    prompt, (waiting,) = telegram.next_open(), [start for start in starts if start.poll() is None]
    assert len(telegram.open) == 1
    assert all("a prompt about server `new` is already waiting" in start.communicate()[1] for start in starts if start is not waiting)
    telegram.press(prompt, "Deny")
    assert waiting.wait(30) == 1

    eventually(lambda: not telegram.open)
    again = service.agent.spawn("run", "--connect", service.socket, "new")
    telegram.press(telegram.next_open(), "Approve")
    assert "server `new` runs in" in again.communicate(timeout=30)[1]


def test_a_start_opens_no_prompt_beyond_the_shared_limit(service, telegram):
    add_unconfirmed(service, telegram, "new")
    session = service.connect()
    for number in range(5):
        session.start_http(f"/ok/{number}", preset="asks")
    telegram.next_open(5)
    assert "5 prompts are already waiting" in service.agent.run("run", "--connect", service.socket, "new", code=1).stderr
    assert len(telegram.open) == 5


def test_nobody_is_asked_about_a_server_outside_the_run(service, telegram):
    add_unconfirmed(service, telegram, "new")
    sent, start = len(telegram.messages), [service.agent.binary, "run", "--connect", service.socket, "new"]
    said = service.agent.run("exec", "--connect", service.socket, "--preset", "api", "--", *start, code=1).stderr
    assert "`server/new` is outside this run" in said and len(telegram.messages) == sent
    assert [(row["decision"], row["uid"]) for row in service.owner.calls()] == [("refused", UIDS["agent"])]


def test_each_user_has_a_directory_of_their_own(service, warden):
    add_to_service(service, scripted_entry(service))
    servers = service.owner.home / ".cache/mcp-warden/servers"
    theirs = servers / f"wiki.uid-{UIDS['agent']}"
    write = "echo private >note; pwd"
    assert connect(service.agent, "--connect", service.socket).use(run=write) == f"{theirs}\n"
    owners = connect(service.owner)
    assert owners.use(run=write) == f"{servers}/wiki.d\n" and owners.close() == 0

    other = connect(warden, "--connect", service.socket)
    assert other.use(run="pwd") == f"{servers}/wiki.uid-{os.geteuid()}\n"
    said = other.use(run=f"cat note {theirs}/note {servers}/wiki.d/note 2>&1")
    assert "private" not in said and said.count("Permission denied") == 2
    assert connect(service.agent, "--connect", service.socket).use(run="cat note") == "private\n"
    other.close()


def test_a_servers_requests_are_on_record_with_its_callers_uid(service, upstream):
    add_to_service(service, program_preset(upstream, "web") + scripted_entry(service, presets=["web"]))
    client = connect(service.agent, "--connect", service.socket)
    client.use(run=f'curl -sS -H "Authorization: Bearer $API_KEY" {upstream.url}/ok')
    assert upstream.last.headers["authorization"] == f"Bearer {KEY}" and client.close() == 0
    assert [row["uid"] for row in service.owner.calls() if row["client"] == "server wiki"] == [UIDS["agent"]]


def test_a_server_gets_no_preset_with_a_key_in_its_address(service, upstream):
    key = "T04XK9Q2M7B/B07HZ3N5R8C/q8Zr4Vn2Lk7Wd9Xs3Hf6Jt1Y"
    hook = program_preset(upstream, "hook", base_url=f"{upstream.url}/services/{key}", env=["HOOK_KEY"])
    add_to_service(service, hook + scripted_entry(service, presets=["hook"]))
    said = service.agent.run("run", "--connect", service.socket, "wiki", code=None).stderr
    assert "preset `hook` has a key in its `base_url`" in said and key not in said


def test_a_server_that_cannot_read_its_script_is_told_of_confinement(service):
    (script := service.remote / "server.py").write_text("")
    add_to_service(service, table("[[server]]", name="wiki", command="/usr/bin/python3", args=[script]))
    client = Client(service.agent.command("run", "--connect", service.socket, "wiki"), service.agent.env, service.agent.log, handshake=False)
    service.agent.sessions.append(client)
    client.send("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "tester", "version": "1"}})
    assert client.process.wait(30) == 2
    said = service.agent.log.read_text()
    assert "Permission denied" in said and "It ran confined" in said and "`cwd`" not in said
    assert "set `confine = true` in its [[server]] and name the path in `allow_read`" in said


def test_a_path_that_differs_from_the_confirmed_one_is_named(service):
    owner = service.owner
    # sudo would replace PATH.
    confirm = f"PATH={owner.home}/bin:/usr/bin:/bin {owner.binary} confirm"
    owner.shell(f"cat >>{owner.config}", input=table("[[server]]", name="wiki", command="/bin/cat"))
    assert subprocess.run([*owner.prefix, "sh", "-c", confirm], env=owner.env, cwd=owner.home, start_new_session=True).returncode == 0
    said = service.agent.run("run", "--connect", service.socket, "wiki", code=1).stderr
    assert "Its PATH differs from the one that was confirmed" in said and "`path` in its [[server]]" in said

    add_to_service(service, 'path = "/usr/bin:/bin"\n')
    assert "server `wiki` runs in" in service.agent.run("run", "--connect", service.socket, "wiki", code=None).stderr


def test_stopping_the_service_leaves_nothing_of_a_running_server(service):
    add_to_service(service, scripted_entry(service))
    client = connect(service.agent, "--connect", service.socket)
    helper, *files = client.use(run='trap "" TERM; sleep 60 >/dev/null 2>&1 </dev/null & echo $! "$TMPDIR" "$SSL_CERT_FILE"').split()
    assert len(files) == 2 and all(Path(file).exists() for file in files) and is_running(int(helper))
    as_root("kill", "-TERM", service.service.pid)
    eventually(lambda: not any(Path(file).exists() for file in files) and not is_running(int(helper)))
