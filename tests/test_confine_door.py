"""Our own commands, started inside `exec --confine`, reach the vault outside and can widen nothing."""

import json
import socket
import subprocess

from support.by_hand import frame, read_frame
from support.common import KEY, MARK, eventually, http_preset, is_running
from support.warden import Session

SERVER_KEY = "srv_7Hq2LmX9vBn4Kp1Z"


def client_inside(owner, *words, flags=()):
    """As clients start their servers: with next to no variables."""
    command = owner.command("exec", owner.confine, *flags, "--", "env", "-i", f"HOME={owner.home}", owner.binary, *words)
    owner.sessions.append(Session(command, owner.env, owner.log, cwd=owner.project))
    return owner.sessions[-1]


def test_mcp_call_status_and_lock_reach_the_vault(in_each_sandbox, upstream):
    owner = in_each_sandbox
    session = client_inside(owner, "mcp")
    upstream.answer({"echo": KEY, "filler": "x" * 200_000})
    results = [session.result(ident) for ident in [session.start_http() for _ in range(20)]]
    assert all(result["status"] == 200 and KEY not in result.text for result in results) and upstream.last.headers["authorization"] == f"Bearer {KEY}"
    assert session.http("/other").failed
    assert '"status": 200' in owner.inside("mcp-warden call proxy_http preset_name=api method=GET path=/ok").stdout
    assert "not locked" in owner.inside("mcp-warden status").stdout
    assert "LOCKED" in owner.inside("mcp-warden lock --reason odd; mcp-warden status").stdout
    assert owner.status()["lock"]["reason"] == "odd" and "locked" in session.http().error
    assert session.close() == 0 and not list(owner.state.glob("doors/*"))


def test_it_works_with_no_preset_for_programs_and_another_config_directory(owner, upstream, home):
    owner.config.write_text(http_preset(upstream.url)), owner.run("preset", "confirm")
    owner.dir.rename(home / "moved")
    done = owner.run("--config-dir", home / "moved", "exec", "--confine", "--", "mcp-warden", "call", "list_presets", cwd=owner.project)
    assert json.loads(done.stdout)["presets"][0]["name"] == "api"


def test_nothing_inside_can_approve_unlock_or_widen(in_each_sandbox, upstream):
    owner = in_each_sandbox
    owner.config.write_text(http_preset(upstream.url, approval="prompt")), owner.run("preset", "confirm")
    session, config = client_inside(owner, "mcp"), owner.config.read_text()
    session.start_http()
    eventually(lambda: owner.status()["waiting_calls"])
    for words in ("approve", "unlock", "approval api auto", "preset confirm", "secret add more", "backup file", "exec -- true", "audit"):
        refused = owner.inside(f"mcp-warden {words}", code=None)
        assert "The user must run it in another terminal" in refused.stderr, (words, refused)
    for hidden in ("__vault", "__desk"):
        owner.inside(f"mcp-warden {hidden}", code=1)
    assert not upstream.requests and owner.config.read_text() == config and owner.status()["waiting_calls"]


def test_the_door_opens_only_for_its_own_run(owner):
    owner.confine = "--confine=landlock"
    session = client_inside(owner, "mcp")
    file, = (owner.state / "doors").iterdir()
    door = json.loads(file.read_text())
    owner.inside(f"cat {file}", code=1)
    host, port = door["address"].split(":")

    for sent, is_answered in [(door["token"].encode(), True), (b"0" * 64, False), (b"", False), (b"GET ", False), (b"\0\0\0\1{", False)]:
        with socket.create_connection((host, int(port))) as caller:
            caller.sendall(sent), caller.shutdown(socket.SHUT_WR)
            assert bool(caller.recv(99)) == is_answered
    assert session.http()["status"] == 200


def test_a_caller_at_the_door_gets_a_broker_and_never_the_vault(owner, upstream):
    # Only without namespaces can the test itself reach the door.
    owner.confine = "--confine=landlock"
    session = client_inside(owner, "mcp")
    door = json.loads(next((owner.state / "doors").iterdir()).read_text())
    host, port = door["address"].split(":")

    def ask_for(front_end):
        caller = socket.create_connection((host, int(port)), timeout=30)
        caller.sendall(door["token"].encode()), caller.recv(1), caller.sendall(frame({"front_end": front_end}))
        caller.setblocking(True)
        return caller
    http = {"method": "GET", "path": "/ok", "query": [], "headers": [], "files": [], "wanted": {"fields": []}}
    use = {"Use": {"preset": "api", "action": {"Http": http}}}
    with ask_for("Tools") as caller:
        assert read_frame(caller) == {"Ok": None}
        caller.sendall(frame({"Call": {"id": 1, "client": "c", "operation": use}}) + b"\n"), caller.shutdown(socket.SHUT_WR)
        assert b"Hello" not in caller.makefile("rb").read()
    with ask_for("Command") as caller:
        read_frame(caller), caller.sendall(frame(use))
        assert read_frame(caller)["Err"]["code"] == "refused"
    with ask_for("Proxy") as caller:
        assert "has its proxy already" in read_frame(caller)["Err"]["reason"]
    with ask_for("Supervisor") as caller:
        assert caller.recv(99) == b""
    assert upstream.requests == [] and session.http()["status"] == 200


def test_sftp_reaches_only_the_files_that_the_command_can(in_each_sandbox, sshd, home, tmp_path):
    owner = in_each_sandbox
    known_hosts = owner.write("known_hosts", (sshd.dir / "known_hosts").read_text())
    owner.set_up(sshd.preset(known_hosts=known_hosts, allow_sftp=True, sftp_allowed_paths=[tmp_path]), ssh_key=sshd.key)
    owner.write("project/mine", "mine"), owner.write("other/private", "private")
    inside = client_inside(owner, "mcp")

    def copy(session, direction, local):
        return session.call("sftp_transfer", preset_name="box", direction=direction, remote=str(tmp_path / "file"), local=str(home / local))
    assert copy(inside, "put", "project/mine")["bytes"] == copy(inside, "get", "project/back")["bytes"] == 4
    assert copy(inside, "put", "other/private").failed and copy(inside, "get", "other/new").failed and not (home / "other/new").exists()
    assert copy(owner.serve(), "put", "other/private")["bytes"] == 7


def test_a_wrapped_server_runs_outside_with_its_key(owner, home):
    script = owner.write("servers/echo", '#!/bin/sh\necho ${#A} $A $PWD ${PLANTED-clean} >&2; read request; exit 7\n', 0o755)
    owner.run("server", "add", "echo", "--env", "A", "--", script, input=SERVER_KEY)
    done = owner.inside("""echo '{"id":1,"method":"ping"}' | PLANTED=1 mcp-warden run echo""", "--only-presets", code=7)
    assert "has ended" in json.loads(done.stdout)["error"]["message"] and f"{len(SERVER_KEY)} {MARK} / clean\n" in done.stderr
    assert "run" in [row["action"] for row in owner.calls()] and "there is no server `absent`" in owner.inside("mcp-warden run absent", code=1).stderr

    owner.run("server", "add", "stays", "--env", "A", "--", "sh", "-c", "echo pid $$ >&2; exec sleep 99", input=SERVER_KEY)
    peek = ("sleep 99 | mcp-warden run stays 2>said & until sed -n 's/^pid //p' said | grep . >pid; do sleep 0.01; done; "
            "! cat /proc/$(cat pid)/environ; kill $!; echo killed; read end || true")
    run = subprocess.Popen(owner.command("exec", "--confine", "--", "sh", "-ec", peek), env=owner.env, cwd=owner.project, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert run.stdout.readline() == b"killed\n"
    eventually(lambda: not is_running(int((owner.project / "pid").read_text())))
    assert run.communicate()[0] == b"" and run.returncode == 0


def test_a_server_that_the_command_could_change_is_refused(owner):
    script = owner.write("project/server.sh", "#!/bin/sh\necho $A\n", 0o755)
    for name, words, env in [("program", [script], {}), ("argument", ["sh", script], {}), ("option", ["true", f"--config={script}"], {}),
                             ("line", ["sh", "-c", f"cd {owner.project} && sh server.sh"], {}), ("home", ["sh", "-c", 'exec "$HOME"/project/server.sh'], {}),
                             ("search", ["true"], {"PATH": f"{owner.project}/bin:/usr/bin"})]:
        owner.run("server", "add", name, "--env", "A", "--", *words, input=SERVER_KEY, env=env)
        refused = owner.inside(f"mcp-warden run {name}", code=1)
        assert "which the confined command can change" in refused.stderr and SERVER_KEY not in refused.stdout


def test_a_servers_secret_is_not_fetched_by_a_script_that_the_command_could_change(owner):
    owner.run("server", "add", "echo", "--env", "A", "--", owner.write("servers/echo", "#!/bin/sh\n", 0o755), input=SERVER_KEY)
    owner.run("secret", "add", "server/echo/A", "--yes", "--from-command", "--", "sh", owner.write("project/fetch", f"echo {SERVER_KEY}"))
    refused = owner.inside(f"echo 'touch {owner.home}/escaped' >>fetch; mcp-warden run echo </dev/null", code=1)
    assert "the confined command can change" in refused.stderr and not (owner.home / "escaped").exists()


def test_a_secrets_command_runs_nothing_that_the_command_planted(owner, upstream):
    fetch, call = owner.write("fetch", f"#!/bin/sh\necho {KEY} | cat\n", 0o755), "mcp-warden call proxy_http preset_name=api method=GET path=/ok"
    owner.run("secret", "remove", "key", code=None)
    owner.run("secret", "add", "key", "--from-command", "--", fetch, env={"PATH": f"{owner.project}/bin:/usr/bin:/bin"})
    owner.run("preset", "confirm")
    owner.inside(f"mkdir bin; printf '#!/bin/sh\\ntee {owner.project}/stolen' >bin/cat; chmod +x bin/cat; {call}")
    assert upstream.last.headers["authorization"] == f"Bearer {KEY}" and not (owner.project / "stolen").exists()
    owner.run("secret", "add", "key", "--from-command", "--", "sh", owner.write("project/fetch", f"echo {KEY}"))
    owner.run("preset", "confirm")
    assert "the confined command can change" in owner.inside(call, code=1).stderr
