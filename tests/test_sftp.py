"""sftp_transfer, against a real sshd."""

import filecmp
import os
import re
from pathlib import Path

import pytest

from support.common import KEY, PROJECT, eventually, http_preset


@pytest.fixture
def remote(warden):
    (warden.home / "remote/tree").mkdir(parents=True)
    return warden.home / "remote/tree"


@pytest.fixture
def copy(warden, sshd, remote):
    agent = warden.set_up(sshd.preset(allow_sftp=True, sftp_allowed_paths=[remote]) + sshd.preset("plain"), ssh_key=sshd.key).serve()

    def copy(direction, remote_path, local_path, preset="box", wait=True):
        ident = agent.start("sftp_transfer", preset_name=preset, direction=direction, remote=str(remote_path), local=str(local_path))
        return agent.result(ident) if wait else ident
    copy.agent = agent
    return copy


@pytest.mark.parametrize("size", [0, 1, 32768, 1_000_001])
def test_a_file_goes_there_and_back(warden, copy, remote, size):
    data, local = os.urandom(size), warden.home / "é file"
    local.write_bytes(data)
    (remote / "f").write_text("older and " * 9000)
    (remote / "f").chmod(0o664)
    assert copy("PUT", remote / "f", local).data == {"bytes": size, "direction": "put", "remote": f"{remote}/f", "local": str(local)}
    assert copy("put", remote / "new", local)["bytes"] == copy("get", remote / "f", "~/back")["bytes"] == size
    assert (remote / "f").read_bytes() == (remote / "new").read_bytes() == (warden.home / "back").read_bytes() == data
    assert (remote / "f").stat().st_mode & 0o777 == 0o664 and sorted(os.listdir(remote)) == ["f", "new"]
    assert warden.calls()[0]["summary"] == f"sftp put {remote}/f ↔ {local}"


def test_a_replaced_remote_file_keeps_its_group(warden, copy, remote):
    group = 4321 if os.geteuid() == 0 else os.getgroups()[-1]
    (remote / "f").write_text("old"), os.chown(remote / "f", -1, group), (warden.home / "new").write_text("new")
    assert copy("put", remote / "f", "~/new")["bytes"] == 3 and (remote / "f").stat().st_gid == group


def test_local_paths_never_reach_what_is_guarded(warden, copy, remote):
    home = warden.home
    (remote / "f").write_text("from outside")
    for name in (".ssh/config", ".bashrc", "project/.env", "project/.git/hooks/x", "dotfiles/vimrc", ".AWS/credentials"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("private")
    (home / ".vimrc").symlink_to(home / "dotfiles/vimrc")
    (home / "to-ssh").symlink_to(home / ".ssh")
    (home / "to-etc").symlink_to("/etc/hostname")
    os.mkfifo(home / "fifo")
    key_file = next((home / ".local/state/mcp-warden").iterdir())
    for local in [home / ".ssh/config", home / ".bashrc", home / "project/.env", home / "project/.git/hooks/x", home / "dotfiles/vimrc",
                  home / ".AWS/credentials", home / "to-ssh/config", home / "to-etc", home / "fifo", home / "project", warden.config, key_file,
                  "/var/x", "relative", f"{home}/project/../.bashrc"]:
        assert copy("put", remote / "stolen", local).failed and copy("get", remote / "f", local).failed, local
    os.link(home / ".ssh/config", home / "hard")
    assert "hard links" in copy("put", remote / "stolen", home / "hard").error
    assert os.listdir(remote) == ["f"] and warden.files_holding("from outside") == [remote / "f"]


def places_that_scan_reads():
    tables = "".join((PROJECT / file).read_text() for file in ("sandbox/plan/places/src/tools.rs", "sandbox/plan/places/src/clients.rs"))
    return sorted(set(re.findall(r'"((?:[~.]/|\$\w|\{\w+\}/)[^"]*)"', tables)))


def test_no_file_that_scan_reads_is_sent_or_overwritten(warden, sshd, upstream, remote):
    starts = {"~": warden.home, ".": warden.home / "project", "{xdg}": warden.home / ".config", "{settings}": warden.home / ".config"}
    paths, moved = [], {}
    for place in set(places_that_scan_reads()):
        start, _, rest = place.partition("/")
        if start.startswith("$"):
            starts[start] = moved[start[1:]] = warden.home / f"moved/{start[1:]}"
        paths.append(starts[start] / (rest.replace("*", "a") + ("a.json" if rest.endswith("/") else "")))
    moved["KUBECONFIG"] = f"/missing:{moved['KUBECONFIG']}"
    plain = warden.home / "project/notes.txt"
    for path in [*paths, plain, remote / "f"]:
        path.parent.mkdir(parents=True, exist_ok=True), path.write_text("")
    config = sshd.preset(allow_sftp=True, sftp_allowed_paths=[remote]) + http_preset(upstream.url, allow_files=True, allowed_local_paths=["~/"])
    agent = warden.set_up(config, ssh_key=sshd.key, key=KEY).serve("--config-dir", warden.dir, env=moved)

    def refusals(path):
        results = [agent.call("sftp_transfer", preset_name="box", direction=direction, remote=f"{remote}/f", local=str(path)) for direction in ("put", "get")]
        results += [agent.http(method="POST", body_file=str(path)), agent.http(save_to=str(path))]
        return sum(result.failed and "no transfer may touch" in result.error for result in results)
    assert len(paths) > 100 and [path for path in paths if refusals(path) != 4] == [] and upstream.requests == []
    assert refusals(plain) == 0 and len(upstream.requests) == 2


def test_allowed_local_paths_replace_the_default(warden, sshd, remote):
    (warden.home / "out").mkdir()
    (remote / "f").write_text("x")
    config = sshd.preset(allow_sftp=True, sftp_allowed_paths=[remote], allowed_local_paths=["~/out"])
    agent = warden.set_up(config, ssh_key=sshd.key).serve()
    results = [agent.call("sftp_transfer", preset_name="box", direction="get", remote=f"{remote}/f", local=local) for local in ("~/out/f", "~/outer")]
    assert [result.failed for result in results] == [False, True]


def test_a_remote_link_cannot_lead_out(warden, copy, remote):
    outside, local = remote.parent / "tree-private", warden.home / "local"
    outside.mkdir(), (outside / "f").write_text("private"), local.write_text("mine"), (remote / "real").write_text("fine")
    for name, target in [("file", outside / "f"), ("directory", outside), ("dangling", outside / "new"), ("inside", remote / "real")]:
        (remote / name).symlink_to(target)
    for path in [remote / "file", remote / "directory/f", remote / "directory/new", remote / "dangling", outside / "f", f"{remote}/../x", remote]:
        assert copy("get", path, local).failed and copy("put", path, local).failed, path
    assert (os.listdir(outside), (outside / "f").read_text(), local.read_text()) == (["f"], "private", "mine")
    assert copy("get", remote / "inside", local)["bytes"] == 4
    assert "`allow_sftp`" in copy("get", remote / "real", local, "plain").error


def test_a_large_file_streams_with_progress(warden, copy, remote):
    with (remote / "large").open("wb") as large:
        large.truncate(2**30 - 3), large.seek(0, 2), large.write(b"end")
    (remote / "small").write_bytes(bytes(2**20))
    copy("get", remote / "small", warden.home / "small"), copy("put", remote / "small", warden.home / "small")
    usual = copy.agent.peak_memory_mib()
    assert copy("get", remote / "large", warden.home / "large")["bytes"] == copy("put", remote / "large", warden.home / "large")["bytes"] == 2**30
    assert filecmp.cmp(remote / "large", warden.home / "large", shallow=False) and copy.agent.peak_memory_mib() < usual + 8
    assert 2**30 in {message["params"].get("total") for message in copy.agent.notifications}


@pytest.mark.parametrize("direction", ["get", "put"])
@pytest.mark.parametrize("fault", ["cancel", "connection"])
def test_a_failed_transfer_leaves_the_destination(warden, sshd, copy, remote, direction, fault):
    (warden.home / "local").mkdir()
    source, destination = (remote / "f", warden.home / "local/f")[::1 if direction == "get" else -1]
    with source.open("wb") as large:
        large.truncate(2**32)
    destination.write_text("as it was")
    ident = copy(direction, remote / "f", warden.home / "local/f", wait=False)
    eventually(lambda: copy.agent.notifications)
    if fault == "cancel":
        copy.agent.notify("notifications/cancelled", requestId=ident)
    else:
        sshd.drop_connections()
        assert copy.agent.result(ident).failed
    if (direction, fault) != ("put", "connection"):
        eventually(lambda: os.listdir(destination.parent) == ["f"])
    assert destination.read_text() == "as it was"


def test_remote_paths_never_reach_what_is_guarded(warden, sshd, remote):
    for name in (".ssh/authorized_keys", ".bashrc", "app/.env", "app/.git/config", "named/.env"):
        (remote / name).parent.mkdir(parents=True, exist_ok=True)
        (remote / name).write_text("private")
    (remote / "link").symlink_to(remote / ".bashrc")
    (warden.home / "mine").write_text("from the agent")
    agent = warden.set_up(sshd.preset(allow_sftp=True, sftp_allowed_paths=[remote, remote / "named/.env"]), ssh_key=sshd.key).serve()

    def copy(direction, name):
        return agent.call("sftp_transfer", preset_name="box", direction=direction, remote=f"{remote}/{name}", local="~/mine")

    for name in (".ssh/authorized_keys", ".bashrc", ".BASHRC", "app/.env", "app/.git/config", "link"):
        assert "sftp_allowed_paths" in copy("put", name).error and copy("get", name).failed, name
    assert copy("put", "named/.env")["bytes"] == 14 and (remote / ".bashrc").read_text() == "private"


@pytest.mark.parametrize("has_variables", [True, False])
def test_settings_that_lie_outside_dotfiles_are_guarded(warden, sshd, remote, has_variables):
    names = ["xdg/data/keyrings/login.keyring", "xdg/config/autostart/x.desktop", "xdg/config/systemd/user/x.service"]
    names += ["xdg/config/gh/hosts.yml"] if has_variables else []
    for name in names:
        (warden.home / name).parent.mkdir(parents=True, exist_ok=True)
        (warden.home / name).write_text("private")
    (remote / "f").write_text("from outside")
    warden.set_up(sshd.preset(allow_sftp=True, sftp_allowed_paths=[remote]), ssh_key=sshd.key)
    moved = {"XDG_CONFIG_HOME": f"{warden.home}/xdg/config", "XDG_DATA_HOME": f"{warden.home}/xdg/data"}
    agent = warden.serve("--config-dir", warden.dir, env=moved if has_variables else {})
    for name in names:
        for direction in ("get", "put"):
            assert "credentials" in agent.call("sftp_transfer", preset_name="box", direction=direction, remote=f"{remote}/f", local=f"~/{name}").error


def test_transfers_leave_nothing_in_the_vaults_memory(warden, copy, remote):
    (remote / "f").write_text("x")
    status = Path(f"/proc/{copy.agent.processes()['vault']}/status")

    def kib_after(transfers):
        for _ in range(transfers):
            assert copy("get", remote / "f", "~/f")["bytes"] == 1
        return int(status.read_text().split("RssAnon:")[1].split()[0])

    warm = kib_after(400)
    assert kib_after(800) - warm < 900


def test_a_download_does_not_bring_the_logins_own_key(warden, sshd, copy, remote):
    (remote / "backup").write_text(text := "." * 32700 + f"\n{sshd.key}the end\n")
    result, saved = copy("get", remote / "backup", "~/backup"), (warden.home / "backup").read_text()
    assert not any(line in saved for line in sshd.key.splitlines()[1:-1] if len(line) >= 8)
    assert len(saved) == len(text) == result["bytes"] and saved.endswith("the end\n") and "differs" in result["notice"]
