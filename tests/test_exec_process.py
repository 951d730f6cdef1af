"""exec: the terminal, signals and exit status are the command's own, and nothing of ours stays."""

import os
import signal
import subprocess
from pathlib import Path

import pexpect
import pytest

from support.common import KEY, eventually, is_running
from support.programs import Run, program_preset, shell


@pytest.fixture(autouse=True)
def set_up(warden, https):
    warden.set_up(program_preset(https))


def test_streams_arguments_and_exit_status_are_the_commands(warden):
    done = warden.run("exec", "sh", "-c", 'cat; echo "$1 $PGHOST" >&2; ls /proc/$$/fd; exit 7', "-", "--preset", input="in\n", code=7, env={"PGHOST": "db"})
    assert (done.stdout.split(), done.stderr) == (["in", "0", "1", "2"], "--preset db\n")
    shell(warden, "kill -TERM $$", code=-signal.SIGTERM), shell(warden, "kill -PIPE $$", code=-signal.SIGPIPE)
    assert "cannot run nothing-here" in warden.run("exec", "nothing-here", code=127).stderr
    warden.run("exec", warden.config, code=126)


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
def test_a_signal_to_exec_reaches_the_command(warden, name):
    process = warden.spawn("exec", "sh", "-c", f"trap 'exit 42' {name}; sleep 0.3; echo ready; while :; do sleep 0.05; done")
    process.stdout.readline(), process.send_signal(signal.Signals[f"SIG{name}"])
    assert process.wait(30) == 42


def test_ctrl_c_and_ctrl_z_act_on_the_command_and_the_proxy_goes_on(warden, https):
    (warden.home / "job").write_text(f"""
        trap 'echo caught' INT; test -t 0 && echo ready
        until read word; do :; done
        curl -fsS -H "Authorization: Bearer $API_KEY" {https.url}/ok; exit 5""")
    terminal = pexpect.spawn("bash", ["--norc"], env={**warden.env, "PS1": "prompt>"}, cwd=warden.home, encoding="utf-8")
    terminal.sendline(f"{warden.binary} exec sh job"), terminal.expect_exact("ready")
    terminal.sendintr(), terminal.expect_exact("caught")
    terminal.sendcontrol("z"), terminal.expect_exact("Stopped")
    terminal.sendline("fg; echo status $?"), terminal.expect_exact("exec sh job"), terminal.sendline("go"), terminal.expect_exact("status 5")
    assert '{"ok": true}' in terminal.before and "caught" not in terminal.before
    terminal.close()


def test_a_command_that_is_stopped_and_continued_by_itself_ends_the_run(warden):
    run = Run(warden)
    command = run.processes()["command"]
    os.kill(command, signal.SIGSTOP), eventually(lambda: ") T " in Path(f"/proc/{command}/stat").read_text())
    os.kill(command, signal.SIGCONT)
    assert run.close() == 0


def test_nothing_stays_after_the_command_or_after_a_kill(warden):
    scratch = warden.home / "tmp"
    scratch.mkdir()
    run = Run(warden, env={"TMPDIR": str(scratch)})
    pids, files = run.processes(), set(scratch.iterdir())
    assert files == {Path(run.env[name]) for name in ["SSL_CERT_FILE", "WGETRC"]}
    assert not any("PRIVATE" in file.read_text() for file in files) and run.close() == 0 and list(scratch.iterdir()) == []
    eventually(lambda: not any(map(is_running, pids.values())))

    run = Run(warden, env={"TMPDIR": str(scratch)})
    pids = run.processes()
    run.process.kill()
    eventually(lambda: not any(map(is_running, pids.values())))


def test_the_broker_is_confined_and_has_no_environment(warden):
    broker = Run(warden, env={"SOME_TOKEN": KEY}).processes()["broker"]
    status = Path(f"/proc/{broker}/status").read_text()
    assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status and "CapEff:\t0000000000000000" in status
    assert os.geteuid() or Path(f"/proc/{broker}/environ").read_bytes() == b""
    for attempt in ["read", "write", "socket", "exec", "ptrace"]:
        warden.run("__probe", "proxy", attempt, warden.config, code=-signal.SIGSYS)


def test_without_its_vault_a_request_fails_and_says_so(warden, https):
    run = Run(warden)
    subprocess.run(["kill", "-KILL", str(run.processes()["vault"])], check=True)
    assert run.request(f"{https.url}/ok").status == 502 and https.requests == []
    assert run.request(f"{https.url}/public", headers={}).status == 200 and run.close() == 0


def test_a_run_inside_a_run_works(warden, https):
    script = f'curl -fsS -H "Authorization: Bearer $API_KEY" {https.url}/ok; curl -fsS {https.url}/public; git config a.b'
    inherited = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "a.b", "GIT_CONFIG_VALUE_0": "kept"}
    assert warden.run("exec", warden.binary, "exec", "sh", "-ec", script, env=inherited).stdout.endswith("kept\n")
    assert [seen.headers.get("authorization") for seen in https.requests] == [f"Bearer {KEY}", None]
