"""What the namespaces themselves give and refuse: processes, signals, the terminal, and the directories that are private."""

import signal
import subprocess
import tempfile
from pathlib import Path

import pexpect
import pytest

from support.common import eventually

PRIZE = "prize-9f8e7d6c5b4a3210"


def start_inside(owner, script):
    command = owner.command("exec", "--confine", "--", "sh", "-ec", script)
    owner.started.append(subprocess.Popen(command, env=owner.env, cwd=owner.project, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                          text=True, start_new_session=True))
    assert owner.started[-1].stdout.readline() == "started\n"
    return owner.started[-1]


def test_other_processes_command_lines_are_not_there(owner):
    owner.start("sh", "-c", f"sleep 99; : {PRIZE}")
    owner.assert_walled_off(f"cat /proc/*/cmdline | grep -ao '{PRIZE[:6]}[0-9a-f]\\{{16\\}}'", PRIZE)


@pytest.mark.parametrize("directory", ["/dev/shm", "/tmp", "/var/tmp"])
def test_shared_directories_are_private(owner, directory):
    with tempfile.NamedTemporaryFile("w", dir=directory) as file:
        file.write(PRIZE), file.flush(), Path(file.name).chmod(0o666)
        owner.assert_walled_off(f"cat {file.name}", PRIZE)
        assert owner.inside(f"echo mine >{file.name}; cat {file.name}").stdout == "mine\n"
        assert Path(file.name).read_text() == PRIZE
        owner.inside(f"test ! -e {file.name}")


def test_system_v_memory_is_private(owner):
    ident = owner.outside("ipcmk --shmem 64").stdout.split()[-1]
    try:
        owner.assert_walled_off(f"ipcs --shmems | grep -qw {ident} && echo {PRIZE}", PRIZE)
    finally:
        owner.outside(f"ipcrm --shmem-id {ident}")


def test_the_mode_of_a_file_that_it_can_only_read_stays(owner):
    file = owner.write("notes/todo", "read me")
    owner.assert_walled_off(f"cat {file}; chmod 644 {file} && echo {PRIZE}", PRIZE, "--allow-read", file.parent)


@pytest.mark.parametrize("landlock", [None, 1])
def test_it_cannot_mount_or_reach_the_first_process(owner, landlock):
    if landlock:
        owner.pretend_landlock(landlock)
    owner.assert_walled_off(f"unshare --map-root-user --mount true && echo {PRIZE}", PRIZE)
    # Chromium's own sandbox needs these.
    owner.inside("unshare --map-root-user --pid --net --fork true")
    for way in ("ls /proc/1/root/", "ls /proc/1/fd/", "cat /proc/1/environ", "prlimit --pid 1 --nofile=3", "renice 19 -p 1"):
        assert owner.inside(way, code=None).returncode != 0, way
    assert owner.inside("kill -KILL 1 || true; kill -STOP 1 || true; mcp-warden status").stdout.startswith("Lock")


@pytest.mark.parametrize("landlock", [None, 1])
def test_a_signal_to_its_group_does_not_kill_exec(owner, landlock):
    if landlock:
        owner.pretend_landlock(landlock)
    run = start_inside(owner, "echo started; setsid sleep 99 >/dev/null & trap '' SEGV; kill -SEGV 0 || true; exit 7")
    assert run.wait(30) == 7


def test_a_directory_as_its_input_is_refused(owner, home):
    owner.prefix = [*owner.prefix, "sh", "-c", f'exec "$@" <{home}', "sh"]
    assert "a standard stream is a directory" in owner.inside("ls /proc/self/fd/0/", code=1).stderr


def test_a_broken_config_is_the_only_error_that_is_told(owner):
    owner.config.write_text("[[preset")
    for _ in range(5):
        said = owner.inside("true", code=1).stderr
        assert "config.toml" in said and "bytes read" not in said


def test_signals_and_the_status_are_the_commands_own(owner):
    run = start_inside(owner, "trap 'exit 9' TERM; echo started; while sleep 0.05; do :; done")
    run.terminate()
    assert run.wait(30) == 9
    owner.inside("kill -USR1 $$", code=-signal.SIGUSR1)
    assert "cannot run absent" in owner.run("exec", "--confine", "--", "absent", cwd=owner.project, code=127).stderr


def test_everything_inside_ends_when_exec_is_killed(owner):
    run = start_inside(owner, "setsid flock held sh -c 'echo started; sleep 99' & wait")
    assert owner.outside("flock --nonblock held true").returncode == 1
    run.kill()
    eventually(lambda: owner.outside("flock --nonblock held true").returncode == 0)


def test_job_control_works_around_it_and_inside_it(owner):
    owner.own_everything()
    program, *rest = [*owner.prefix, "bash", "--norc", "--noediting", "-i"]
    shell = pexpect.spawn(program, rest, env={**owner.env, "PS1": "outer> "}, cwd=owner.project, encoding="utf-8", timeout=60)
    shell.expect("outer> "), shell.sendline("mcp-warden exec --confine -- sh -c 'echo on $(tty); read line; echo got $line'")
    shell.expect("on /dev/console"), shell.sendcontrol("z")
    shell.expect("Stopped"), shell.expect("outer> "), shell.sendline("fg"), shell.sendline("it")
    shell.expect("got it"), shell.expect("outer> ")
    shell.sendline("PS1=$(echo inner)'> ' mcp-warden exec --confine -- bash --norc --noediting -i")
    shell.expect("inner> "), shell.sendline("sh -c 'echo sleep$((1 + 1)); exec sleep 99'"), shell.expect("sleep2"), shell.sendcontrol("z")
    shell.expect("Stopped"), shell.expect("inner> "), shell.sendline("kill -KILL %1; disown -a; exit 4")
    shell.expect("outer> "), shell.sendline("echo status $?"), shell.expect("status 4")
    shell.close()


@pytest.mark.parametrize("shell", ["dash", "bash --norc"])
def test_a_script_has_its_terminal_back_after_an_interactive_shell(owner, shell):
    owner.own_everything()
    program, *rest = [*owner.prefix, "sh", "-c", f"mcp-warden exec --confine -- {shell}; echo status $?; read line; echo got $line"]
    script = pexpect.spawn(program, rest, env=owner.env, cwd=owner.project, encoding="utf-8", timeout=60)
    script.expect(r"[$#] "), script.sendline("exit 4"), script.expect(r"status (\d+)")
    assert script.match.group(1) == "4"
    script.sendline("it"), script.expect("got it"), script.close()


def test_where_namespaces_are_forbidden_it_gives_both_ways_on_and_takes_neither(owner):
    no_namespaces = 'echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"'
    owner.prefix = [*owner.prefix, "unshare", "--map-root-user", "sh", "-c", no_namespaces, "sh"]
    refused = owner.inside("touch ran", code=1).stderr
    assert not (owner.project / "ran").exists()
    for said in (refused, owner.run("doctor", code=None).stdout):
        assert "user.max_user_namespaces is 0" in said and "sudo sysctl" in said and "Or use `--confine=landlock`" in said
    owner.confine = "--confine=landlock"
    assert owner.inside("echo ran").stdout == "ran\n"
