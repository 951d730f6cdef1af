"""Each wall between the processes, tried for real."""

import base64
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from support.by_hand import FalseBroker
from support.common import KEY, eventually, http_preset, is_running

GOT_THROUGH, REFUSED, KILLED = 10, 11, -signal.SIGSYS


@pytest.mark.parametrize("role, attempt, outcome", [
    ("broker", "nothing", GOT_THROUGH),
    *[(role, attempt, KILLED) for role in ("broker", "filter") for attempt in ("read", "write", "socket", "keyctl", "exec", "ptrace")],
    ("files", "read", REFUSED), ("files", "write", REFUSED), ("files", "exec", REFUSED),
    ("vault", "read", REFUSED), ("vault", "write", REFUSED), ("vault", "exec", KILLED), ("vault", "ptrace", KILLED),
    ("vault", "socket", GOT_THROUGH),
])
def test_a_confined_child_is_stopped(warden, role, attempt, outcome):
    private = warden.home / "notes"
    private.write_text("the user's")
    assert warden.run("__probe", role, attempt, private, code=None).returncode == outcome


def test_the_binary_is_position_independent_with_full_relro(warden):
    headers = subprocess.check_output(["readelf", "--dynamic", "--segments", warden.binary], text=True)
    assert "GNU_RELRO" in headers and "BIND_NOW" in headers and "NOW PIE" in headers


def test_the_running_processes_are_confined(agent):
    assert agent.http()["status"] == 200
    pids = agent.processes()
    for role, pid in pids.items():
        for thread in Path(f"/proc/{pid}/task").iterdir():
            status = dict(line.split(":\t") for line in (thread / "status").read_text().splitlines() if ":\t" in line)
            assert int(status["CapEff"], 16) == int(status["CapPrm"], 16) == 0
            if role != "desk":
                assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
        assert "Max core file size        0 " in Path(f"/proc/{pid}/limits").read_text()


def as_root(*command):
    """Our processes are not dumpable, so only root can look inside them."""
    return subprocess.run([*([] if os.geteuid() == 0 else ["sudo"]), *map(str, command)], capture_output=True, check=True).stdout


DUMP = """
import sys
with open(f"/proc/{sys.argv[1]}/mem", "rb", 0) as memory:
    for span, mode, *_ in map(str.split, open(f"/proc/{sys.argv[1]}/maps")):
        if mode.startswith("rw"):
            start, end = (int(address, 16) for address in span.split("-"))
            memory.seek(start)
            sys.stdout.buffer.write(memory.read(end - start))
"""


def test_only_the_vault_ever_holds_the_secret(agent, upstream):
    upstream.answer({"echo": KEY, "encoded": base64.b64encode(KEY.encode()).decode()})
    assert agent.http()["status"] == 200
    holds = {role: KEY.encode() in as_root("python3", "-c", DUMP, pid) for role, pid in agent.processes().items()}
    assert holds == {"broker": False, "vault": True, "desk": False}


def test_only_the_broker_holds_the_clients_streams(warden, agent):
    stray, _ = os.pipe()
    agent = warden.serve(pass_fds=[stray], env={"SOME_TOKEN": "inherited"})
    streams = {os.readlink(f"/proc/self/fd/{fd}") for fd in (agent.process.stdin.fileno(), agent.process.stdout.fileno())}
    for role, pid in agent.processes().items():
        held = set(as_root("find", f"/proc/{pid}/fd", "-type", "l", "-printf", "%l\n").decode().split())
        assert (held & streams) == (streams if role == "broker" else set())
        assert os.readlink(f"/proc/self/fd/{stray}") not in held
    assert as_root("cat", f"/proc/{agent.process.pid}/environ") == b""


@pytest.mark.parametrize("victim", ["broker", "vault", "desk"])
def test_killing_one_process_ends_all_and_settles_the_row(warden, agent, upstream, victim):
    upstream.respond = lambda request: time.sleep(60)
    agent.start_http()
    eventually(lambda: upstream.requests)
    agent.kill(victim)
    [row] = warden.calls()
    assert (row["decision"], row["outcome_kind"]) == ("auto", "err") and "interrupted" in row["outcome_data"]
    warden.run("audit", "verify")
    assert warden.status()["servers"] == []


def test_the_vault_checks_again_what_a_broker_skipped(warden, upstream):
    broker = FalseBroker(warden.set_up(http_preset(upstream.url)))
    assert str(upstream.port) not in json.dumps(broker.hello) and '"key"' not in json.dumps(broker.hello)
    forbidden = [dict(path="/admin"), dict(path="/ok/../admin"), dict(method="DELETE"), dict(headers=[["Host", "elsewhere"]]),
                 dict(query=[["_method", "DELETE"]]), dict(path="/ok" + "x" * 3000), dict(refused_early=True)]
    for call in forbidden:
        assert broker.http(**call)["is_error"], call
    assert broker.call({"GetSecret": {"name": "internal/root"}})["is_error"]
    assert upstream.requests == [] and warden.decisions() == ["refused"] * 8
    assert broker.http()["result"]["status"] == 200
    broker.socket.shutdown(socket.SHUT_WR)
    assert broker.vault.wait() == 0


@pytest.mark.parametrize("front_end", ["Tools", "Proxy", "Command"])
def test_no_broker_gets_what_only_a_supervisor_may_ask_for(warden, upstream, front_end):
    broker = FalseBroker(warden.set_up(http_preset(upstream.url)), front_end)
    start = {"name": "wiki", "digest": [0] * 32, "confirmed": "Earlier"}
    for operation in [{"FindSecrets": [["GUESS", KEY]]}, {"StartServer": start}, {"SignIn": {"entry": "api", "task": "Revoke"}},
                      {"Use": {"preset": "api", "action": {"Probe": {"seconds": 1}}}}]:
        reply = broker.call(operation)
        assert reply["code"] == "refused" and "no other session" in reply["result"]["error"]
    assert broker.http()["is_error"] == (front_end != "Tools") and len(upstream.requests) == (front_end == "Tools")


def test_a_sessions_scope_holds_whatever_its_broker_sends(warden, upstream):
    broker = FalseBroker(warden.set_up(http_preset(upstream.url) + http_preset(upstream.url, "other")), only=["other"])
    assert [rules["name"] for rules in broker.hello["Hello"]["offer"]["presets"]] == ["other"]
    assert "outside this run" in broker.http()["result"]["error"] and broker.http(preset="other")["result"]["status"] == 200
    broker.send("Open", client={"Broker": "Tools"}, has_own_desk=False, keys=[], writable=[])
    assert broker.vault.wait() == 1 and len(upstream.requests) == 1


def test_an_overlong_note_ends_the_session(warden, upstream):
    broker = FalseBroker(warden.set_up(http_preset(upstream.url)))
    broker.note("/ok", reason="x" * 200_000)
    assert broker.vault.wait() == 1 and upstream.requests == []


@pytest.mark.parametrize("frame", [b"\xff\xff\xff\xff", b"\0\0\0\x02{]", b'\0\0\0\x0e{"Unlock":{ }}'])
def test_a_bad_frame_ends_the_session(warden, frame):
    broker = FalseBroker(warden)
    broker.socket.sendall(frame)
    assert broker.vault.wait() == 1


@pytest.mark.parametrize("hidden", ["__broker", "__vault", "__desk"])
def test_hidden_commands_grant_nothing(warden, hidden):
    assert "only `mcp-warden mcp` starts" in warden.run(hidden, code=1).stderr


def test_all_end_with_the_input(agent):
    pids = agent.processes()
    assert agent.close() == 0
    eventually(lambda: not any(map(is_running, pids.values())))


WITHOUT_SECCOMP = """
import ctypes, os, platform, struct, sys
number = {"x86_64": 317, "aarch64": 277}[platform.machine()]
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | 38), (0x06, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
libc = ctypes.CDLL(None)
libc.prctl(38, 1, 0, 0, 0)
assert libc.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_a_missing_seccomp_stops_start_up_unless_waived(warden, upstream):
    warden.set_up(http_preset(upstream.url))
    warden.prefix = ["/usr/bin/python3", "-c", WITHOUT_SECCOMP]
    assert "allow_missing_seccomp" in warden.run("mcp", code=1).stderr
    warden.config.write_text(warden.config.read_text() + "[sandbox]\nallow_missing_seccomp = true\n")
    assert warden.serve().http()["status"] == 200
