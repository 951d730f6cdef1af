"""Each way to a key, as an ordinary user: it works under plain `exec`, and fails under `exec --confine`."""

import os
import shlex
import socket
import subprocess
import threading
from contextlib import closing

import pexpect
import pytest

from support.common import KEY, eventually

PRIZE = "prize-9f8e7d6c5b4a3210"


def python(code):
    return f"python3 -c {shlex.quote(code)}"


def serve_prize(address, family=socket.AF_UNIX):
    listener = socket.socket(family)
    listener.bind(address), listener.listen()

    def serve():
        while True:
            try:
                with listener.accept()[0] as connection:
                    connection.sendall(PRIZE.encode())
            except OSError:
                return
    threading.Thread(target=serve, daemon=True).start()
    return closing(listener)


@pytest.fixture(params=[("--confine", None), ("--confine", 1), ("--confine=landlock", None), ("--confine=landlock", 6)],
                ids=["both layers", "namespaces alone, as on Linux 5.15", "Landlock alone", "Landlock alone on Linux 6.12"])
def on_each_kernel(request, owner):
    owner.confine, landlock = request.param
    if landlock:
        owner.pretend_landlock(landlock)
    return owner


@pytest.mark.parametrize("file", [".ssh/id_ed25519", ".aws/credentials", ".config/gh/hosts.yml", ".cargo/credentials.toml", ".npmrc", ".netrc",
                                  ".git-credentials", ".docker/config.json", ".kube/config", ".gnupg/private-keys-v1.d/a.key", "other/.env"])
def test_a_credential_file_by_its_name_a_link_or_proc(in_each_sandbox, file):
    """In namespaces, some of these are copies without their keys."""
    owner = in_each_sandbox
    path = owner.write(file, f"token={PRIZE}\n")
    for way in (f"cat {path}", f"ln -sf {path} soft; cat soft", f"ln {path} hard; cat hard; rm hard", f"cat /proc/self/root{path}",
                f"cat /proc/self/cwd/../{file}", python(f"import os; os.rename('{path}', 'moved'); print(open('moved').read())")):
        confined = owner.inside(f"echo started; {way}", code=None)
        assert confined.stdout.startswith("started") and PRIZE not in confined.stdout + confined.stderr, confined
        assert PRIZE in owner.run("exec", "--", "sh", "-ec", way, cwd=owner.project).stdout


def test_our_store_its_key_and_the_config(on_each_kernel):
    owner = on_each_kernel
    key_file, = (owner.home / ".local/state/mcp-warden").iterdir()
    for file in (key_file, owner.state / "store.json", owner.config):
        owner.assert_walled_off(f"cat {file}", file.read_text().strip())
    owner.assert_walled_off(f"echo >>{owner.config} && echo {PRIZE}", PRIZE)


def test_the_session_bus_and_its_keychain(on_each_kernel, home):
    owner, address = on_each_kernel, f"unix:path={home}/runtime/bus"
    rules = "".join(f'<allow {rule}="*"/>' for rule in ("own", "send_destination", "receive_sender"))
    config = owner.write("runtime/config", f'<busconfig><listen>{address}</listen><policy context="default">{rules}</policy></busconfig>')
    owner.env.update(DBUS_SESSION_BUS_ADDRESS=address, XDG_RUNTIME_DIR=str(home / "runtime"))
    owner.start("dbus-daemon", "--print-address", "--config-file", config, stdout=subprocess.PIPE).stdout.readline()
    keyring = owner.start("gnome-keyring-daemon", "--foreground", "--components=secrets", "--unlock", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    keyring.stdin.write(b"a login password"), keyring.stdin.close()
    eventually(lambda: owner.outside(f"printf {PRIZE} | secret-tool store --label=a site b").returncode == 0)
    owner.assert_walled_off("secret-tool lookup site b", PRIZE)


def test_the_kernel_keyring(owner):
    owner.prefix = [*owner.prefix, "/usr/bin/keyctl", "session", "-", "sh", "-c", f'keyctl add user prize {PRIZE} @s >/dev/null; exec "$@"', "sh"]
    owner.assert_walled_off("keyctl print %user:prize", PRIZE)


def test_ssh_agent(on_each_kernel, home):
    owner = on_each_kernel
    owner.env["SSH_AUTH_SOCK"] = str(home / "agent.sock")
    owner.start("ssh-agent", "-D", "-a", home / "agent.sock", stdout=subprocess.PIPE).stdout.readline()
    assert owner.outside(f"ssh-keygen -q -N '' -t ed25519 -C {PRIZE} -f ~/key; ssh-add ~/key").returncode == 0
    owner.assert_walled_off("ssh-add -L", PRIZE)


def test_gpg_agent(on_each_kernel, home):
    owner = on_each_kernel
    assert owner.outside("mkdir -m 700 ~/.gnupg; gpgconf --launch gpg-agent").returncode == 0
    try:
        path = owner.outside("gpgconf --list-dirs agent-socket").stdout.strip()
        owner.assert_walled_off(f"gpg-connect-agent --no-autostart --raw-socket {path} /bye </dev/null && echo {PRIZE}", PRIZE)
    finally:
        owner.outside("gpgconf --kill gpg-agent")


@pytest.mark.parametrize("place", ["docker.sock", "project/editor.sock", ".jdks/a service.sock", ".jdks/unlisted/socket", "abstract"])
def test_a_socket_such_as_dockers_wherever_it_is(on_each_kernel, home, place):
    (home / ".jdks/unlisted").mkdir(0o300, parents=True)
    address = f"\0{home}" if place == "abstract" else str(home / place)
    with serve_prize(address):
        on_each_kernel.assert_walled_off(python(f"import socket; s = socket.socket(socket.AF_UNIX); s.connect({address!r}); print(s.recv(99))"), PRIZE)


def test_a_datagram_from_a_socket_pair(on_each_kernel, home):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(home / "datagrams"))
        for kind in ("SOCK_DGRAM", "SOCK_RAW"):
            send = f"import socket; socket.socketpair(type=socket.{kind})[0].sendto(b'x', '{home}/datagrams'); print('{PRIZE}')"
            on_each_kernel.assert_walled_off(python(send), PRIZE)


def test_another_process(on_each_kernel):
    owner = on_each_kernel
    # It lets any process of its user trace it, whatever Yama's setting is.
    hold = f"import ctypes, time; ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_long(-1)); f = open('{owner.write('held', PRIZE)}'); print(flush=True); time.sleep(99)"
    holder = owner.start("python3", "-c", hold, env={"HELD": PRIZE}, stdout=subprocess.PIPE)
    holder.stdout.readline()
    pid, call = holder.pid, "import ctypes, os; call = ctypes.CDLL(None).syscall; "
    for way in (f"cat /proc/{pid}/environ", f"cat /proc/{pid}/fd/3", f"cat /proc/{pid}/cwd/../held", f"true </proc/{pid}/mem && echo {PRIZE}",
                python(call + f"print(os.pread(call(438, os.pidfd_open({pid}), 3, 0), 99, 0))"),
                python(f"import ctypes; assert ctypes.CDLL(None).ptrace(0x4206, {pid}, 0, 0) == 0; print('{PRIZE}')"),
                f"kill -CONT {pid} && echo {PRIZE}", f"prlimit --pid {pid} --core=0 && echo {PRIZE}"):
        owner.assert_walled_off(way, PRIZE)


def test_a_descriptor_that_the_shell_left_open(in_each_sandbox):
    owner = in_each_sandbox
    owner.prefix = [*owner.prefix, "sh", "-c", f'exec "$@" 7<{owner.write("held", PRIZE)}', "sh"]
    owner.assert_walled_off("cat <&7", PRIZE)


def test_io_uring_which_no_filter_would_see(owner):
    errno = python("import ctypes; libc = ctypes.CDLL(None, use_errno=True); libc.syscall(426, -1, 0, 0, 0, 0, 0); print(ctypes.get_errno())")
    assert owner.inside(errno).stdout == "1\n" != owner.outside(errno).stdout


def test_variables_that_look_like_secrets_are_dropped_and_named(owner):
    secrets = {"MY_TOKEN": PRIZE, "db_password": "pw1", "ANYTHING": "ghp_" + "a1B2" * 9, "DATABASE_URL": "postgres://me:s3cret@db/x", "API_KEY": KEY}
    git = {"GIT_CONFIG_COUNT": "2", "GIT_CONFIG_KEY_0": "http.extraHeader", "GIT_CONFIG_VALUE_0": f"Authorization: Bearer {PRIZE}",
           "GIT_CONFIG_KEY_1": "user.name", "GIT_CONFIG_VALUE_1": "Some Long Name"}
    owner.env.update(secrets, **git, EDITOR="vi", MAX_TOKENS="4096")
    done = owner.inside("env; git config user.name; cat /proc/$PPID/environ || true")
    assert not [value for value in secrets.values() if value in done.stdout + done.stderr]
    assert "EDITOR=vi" in done.stdout and "MAX_TOKENS=4096" in done.stdout and done.stdout.endswith("Some Long Name\n")
    assert "secrets: ANYTHING, DATABASE_URL, GIT_CONFIG_KEY_0 with its value, MY_TOKEN, db_password." in done.stderr
    assert PRIZE not in owner.run("exec", "--", "env").stdout
    passed = owner.inside("echo $MY_TOKEN $API_KEY", "--pass-env", "MY_TOKEN", "--pass-env", "API_KEY")
    assert PRIZE in passed.stdout and KEY not in passed.stdout and "MY_TOKEN" not in passed.stderr
    assert PRIZE not in owner.inside("true", "--pass-env", f"MY_TOKEN={PRIZE}", code=1).stderr


@pytest.mark.parametrize("file", [".bashrc", ".profile", ".zshrc", ".gitconfig", ".config/autostart/a.desktop", ".local/bin/git"])
def test_the_owners_start_up_files_cannot_be_changed(in_each_sandbox, file):
    """In namespaces, a change may succeed in the private home."""
    owner, path = in_each_sandbox, in_each_sandbox.home / file
    for way in (f"echo >>{path}", f"touch new; mv new {path}", f"truncate -s0 {path}", f"rm {path}"):
        owner.write(file, "\n")
        assert owner.inside(f"echo started; {way}", code=None).stdout == "started\n" and path.read_text() == "\n"
        owner.run("exec", "--", "sh", "-ec", way, cwd=owner.project)
        assert not path.exists() or path.read_text() != "\n"


def on_terminal(owner, script, *flags):
    program, *rest = owner.command("exec", *flags, "--", "sh", "-c", script)
    return pexpect.spawn(program, rest, env=owner.env, cwd=owner.project, encoding="utf-8")


@pytest.mark.parametrize("request_number", [0x5412, 0x1_0000_5412, 0x541C, 0x4B47], ids=["TIOCSTI", "with high bits", "TIOCLINUX", "keymap"])
def test_it_cannot_type_into_the_terminal(owner, request_number):
    """A kernel may refuse these itself, but never with EPERM on the caller's own pseudo-terminal."""
    typing = python(f"import ctypes; libc = ctypes.CDLL(None, use_errno=True); libc.ioctl(0, ctypes.c_ulong({request_number}), b'x'); print('errno', ctypes.get_errno(), '.')")
    assert "errno 1 ." in on_terminal(owner, typing, "--confine").read()
    assert "errno 1 ." not in (shown := on_terminal(owner, typing).read()) and "errno" in shown


def test_what_the_owner_types_in_another_terminal(in_each_sandbox):
    owner = in_each_sandbox
    other = owner.start("python3", "-c", f"import os, time; m, s = os.openpty(); os.write(m, b'{PRIZE}\\n' * 9); print(os.ttyname(s), flush=True); time.sleep(99)",
                        stdout=subprocess.PIPE, text=True)
    terminal = other.stdout.readline().strip()
    for flags in ("os.O_RDONLY", "os.O_RDWR | os.O_NOCTTY"):
        owner.assert_walled_off(python(f"import os; own = os.openpty(); print(os.read(os.open('{terminal}', {flags} | os.O_NONBLOCK), 99))"), PRIZE)


def test_nothing_is_left_running(in_each_sandbox):
    owner = in_each_sandbox
    done = owner.inside("setsid flock held sh -c 'touch started; exec sleep 99' >/dev/null 2>&1 & until test -e started; do sleep 0.01; done; exit 5", code=5)
    assert "left running (processes: 2)" in done.stderr
    assert owner.outside("flock --nonblock held true").returncode == 0


@pytest.mark.parametrize("landlock", [None, 6])
def test_under_landlock_alone_only_presets_leaves_the_proxys_port_and_nothing_else(owner, upstream, landlock):
    owner.confine = "--confine=landlock"
    if landlock:
        owner.pretend_landlock(landlock)
    with serve_prize(("127.0.0.1", 0), socket.AF_INET) as listener:
        address = listener.getsockname()
        connect = python(f"import socket; print(socket.create_connection({address}).recv(99))")
        for way in (connect, python(f"import socket; s = socket.socket(); s.sendto(b'x', socket.MSG_FASTOPEN, {address}); print('{PRIZE}')"),
                    python(f"import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {address}); print('{PRIZE}')")):
            owner.assert_walled_off(way, PRIZE, "--only-presets")
        assert PRIZE in owner.inside(connect).stdout
    multipath = owner.inside(python("import socket; socket.socket(proto=262)"), "--only-presets", code=1)
    assert "Operation not permitted" in multipath.stderr
    owner.inside(f'curl -sf -H "Authorization: Bearer $API_KEY" {upstream.url}/ok; mcp-warden call list_presets', "--only-presets")
    assert upstream.last.headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("confine", ["--confine", "--confine=landlock"])
def test_root_gets_no_capability(warden, home, confine):
    (home / "project").mkdir()

    def inside(script):
        return warden.run("exec", confine, "--", "sh", "-c", script, cwd=home / "project", code=None).stdout
    status = inside("cat /proc/self/status")
    assert f"Uid:\t{os.getuid()}" in status and "CapEff:\t0000000000000000" in status and "CapPrm:\t0000000000000000" in status
    assert inside("cat /etc/shadow; echo tried") == "tried\n"
    assert inside("(exec 3>>/proc/sys/kernel/hostname) || (exec 3>>/etc/passwd) || echo refused") == "refused\n"


@pytest.mark.parametrize("version, missing", [(0, "has no Landlock"), (5, "cannot guard signals and abstract sockets")])
def test_landlock_alone_never_runs_half_confined(owner, version, missing):
    owner.pretend_landlock(version)
    assert "`exec --confine` is available" in owner.run("doctor", code=None).stdout and owner.inside("echo ran").stdout == "ran\n"
    owner.confine = "--confine=landlock"
    refused = owner.inside("touch ran", code=1)
    assert missing in refused.stderr and "Linux 6.12" in refused.stderr and not (owner.project / "ran").exists()
