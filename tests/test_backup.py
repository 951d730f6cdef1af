"""`backup`, `restore` and `store passphrase`."""

import json
import os
import re
import shutil
import subprocess

import pexpect
import pytest

from support.common import BINARY, KEY, http_preset, table
from support.telegram import TOKEN
from support.warden import Warden
from test_import_remote import listed_by, stand_in
from test_store import NEW_STORE, PASSPHRASE, PROVE
from test_walls import as_root

OTHER_UID = 61004
LINES = "first line\\n\nsecond line é"
TYPED = "a passphrase for the backup"
AT_TERMINAL = [("Approve?", "y"), ("New passphrase for the backup:", TYPED), ("Repeat", TYPED)]


def passphrase_in(text):
    return re.search(r"Passphrase: (\S+)", text)[1]


def opened_by_age(file, passphrase):
    child = pexpect.spawn("age", ["--decrypt", "--output", f"{file}.json", str(file)])
    child.expect("passphrase"), child.sendline(passphrase), child.read(), child.close()
    return json.loads(file.with_name(f"{file.name}.json").read_text())


@pytest.fixture
def other_user(home):
    home.chmod(0o755), shutil.copy(BINARY, home), (home / "other").mkdir(0o755)
    user = Warden(home / "other")
    user.binary, user.log = home / BINARY.name, home / "other.log"
    user.prefix = ["/usr/bin/setpriv", f"--reuid={OTHER_UID}", f"--regid={OTHER_UID}", "--clear-groups"]
    if os.geteuid():
        user.prefix = ["/usr/bin/sudo", "--preserve-env=HOME,DBUS_SESSION_BUS_ADDRESS", *user.prefix]
    as_root("chown", OTHER_UID, user.home)
    yield user
    user.close()
    as_root("chown", "-R", os.geteuid(), home)


def test_a_keychain_is_restored_to_another_users_file_store(warden, desktop, https, other_user):
    warden.run("init"), shutil.copy(https.ca_file, warden.dir / "ca.pem")
    warden.set_up("# Mine\n" + http_preset(https.url, ca_file="ca.pem"), key=KEY, lines=LINES)
    warden.run("secret", "add", "fetched", "--from-command", "--", "echo", "a value from elsewhere")
    file = warden.home / "all.age"
    done = warden.run("backup", file)
    passphrase = passphrase_in(desktop.shown[-1].body)
    assert passphrase not in done.stdout + done.stderr and warden.files_holding(passphrase) == warden.files_holding(KEY) == []
    assert file.stat().st_mode & 0o777 == 0o600 and warden.audit()[0]["action"] == "backup"

    file.chmod(0o644)
    assert "not the backup's passphrase" in other_user.run("restore", file, input="a guess", code=1).stderr
    assert "secret add fetched --from-command" in other_user.run("restore", file, input=passphrase + "\n").stderr
    assert other_user.run("secret", "list").stdout.split() == ["key", "lines"]
    assert other_user.serve().call("list_presets")["presets"][0]["approval"] == "prompt"
    other_user.run("preset", "confirm")
    assert other_user.serve().http()["status"] == 200 and https.last.headers["authorization"] == f"Bearer {KEY}"
    assert opened_by_age(file, passphrase)["secrets"] == {"key": KEY, "lines": LINES}


def test_a_file_store_is_restored_to_a_keychain(warden, desktop, upstream):
    (warden.home / "old").mkdir()
    old, file = Warden(warden.home / "old").set_up(http_preset(upstream.url)), warden.home / "all.age"
    assert "terminal" in old.run("backup", file, code=1).stderr and not file.exists()
    old.on_terminal("backup", file, dialogue=AT_TERMINAL)
    assert "the system keychain" in warden.on_terminal("restore", file, dialogue=[("passphrase:", TYPED)])
    warden.run("preset", "confirm")
    assert warden.serve().http()["status"] == 200 and upstream.last.headers["authorization"] == f"Bearer {KEY}"


def test_a_guarded_server_is_restored_whole_and_unconfirmed(warden, https):
    (warden.home / "old").mkdir()
    old, file = Warden(warden.home / "old"), warden.home / "all.age"
    old.run("init"), shutil.copy(https.ca_file, old.dir / "ca.pem")
    server = table("[[server]]", name="far", url=stand_in(https), auth={"type": "bearer", "secret": "server/far/token"}, ca_file="ca.pem", approval="auto")
    old.set_up(server, **{"server/far/token": KEY}).run("server", "confirm", "far")
    old.on_terminal("backup", file, dialogue=AT_TERMINAL)
    assert "`mcp-warden server confirm far`" in warden.run("restore", file, input=TYPED).stderr
    warden.run("preset", "confirm")
    assert "server confirm far" in warden.run("run", "far", code=1).stderr and https.requests == []
    warden.run("server", "confirm", "far")
    assert listed_by(warden, "far") == ["headers"] and https.last.headers["authorization"] == f"Bearer {KEY}"


def test_a_backup_needs_the_owner_and_no_lock_and_overwrites_nothing(warden, desktop, upstream):
    warden.set_up(http_preset(upstream.url))
    folder = warden.home / "backups"
    folder.mkdir()
    assert "left alone" in warden.run("backup", warden.config, code=1).stderr
    desktop.presses = "Deny"
    assert "denied" in warden.run("backup", folder / "a", code=1).stderr
    desktop.presses = None
    backing_up = warden.spawn("backup", folder / "a")
    prompt = desktop.next_open()
    assert warden.files_holding(passphrase_in(prompt.body)) == []
    warden.run("lock")
    desktop.press(prompt, "Approve")
    assert "locked" in backing_up.communicate()[1] and "locked" in warden.run("backup", folder / "a", code=1).stderr
    assert list(folder.iterdir()) == []


def test_the_passphrase_does_not_stay_in_the_chat(warden, telegram):
    warden.set_up(telegram.settings(), bot=TOKEN)
    backing_up = warden.spawn("backup", warden.home / "all.age")
    message = telegram.next_open()
    passphrase = passphrase_in(message["text"])
    telegram.press(message, "Approve")
    assert backing_up.wait() == 0 and passphrase not in message["text"]
    warden.run("restore", warden.home / "all.age", input=passphrase)


def test_a_restore_overwrites_only_what_the_owner_agrees_to(warden, upstream):
    file, config = warden.home / "all.age", http_preset(upstream.url)
    warden.set_up(config, key=KEY, spare="a spare secret").on_terminal("backup", file, dialogue=AT_TERMINAL)
    warden.set_up("# newer\n" + config, key="a newer key, long enough").run("secret", "remove", "spare", "--yes")

    def key_in_use():
        warden.serve().http()
        return upstream.last.headers["authorization"].removeprefix("Bearer ")
    assert "were not restored" in warden.run("restore", file, input=TYPED, code=1).stderr
    assert key_in_use() != KEY and "newer" in warden.config.read_text() and "spare" in warden.run("secret", "list").stdout
    warden.on_terminal("restore", file, dialogue=[("passphrase:", TYPED), ("the secret `key`", "y"), ("config.toml with", "")])
    assert key_in_use() == KEY and "newer" in warden.config.read_text()
    warden.on_terminal("restore", file, dialogue=[("passphrase:", TYPED), ("config.toml with", "y")])
    [copy] = warden.dir.glob("config.toml.before-*")
    assert warden.config.read_text() == config and copy.read_text() == "# newer\n" + config

    for damaged in [file.read_bytes()[:-9], b"", b"not a backup"]:
        file.write_bytes(damaged)
        assert "nothing was restored" in warden.run("restore", file, input=TYPED, code=1).stderr


def changing_to(new, old=PASSPHRASE):
    return [("Store passphrase:", old), ("New store passphrase:", new), ("Repeat the passphrase:", new)]


@pytest.fixture
def with_passphrase(warden, kernel_keyring, upstream):
    warden.on_terminal("init", dialogue=NEW_STORE)
    warden.run("secret", "add", "key", input=KEY)
    warden.config.write_text(http_preset(upstream.url))
    warden.on_terminal("preset", "confirm", dialogue=[("Approve?", "y"), *PROVE])
    return warden.serve()


def test_the_passphrase_changes_under_a_running_server(warden, with_passphrase):
    warden.on_terminal("store", "passphrase", dialogue=[("Store passphrase:", "a guess")], code=1)
    warden.on_terminal("store", "passphrase", dialogue=changing_to("the new passphrase"))
    assert with_passphrase.http()["status"] == 200
    warden.run("store", "close")
    warden.on_terminal("store", "open", dialogue=PROVE, code=1)
    warden.on_terminal("store", "open", dialogue=[("Store passphrase:", "the new passphrase")])
    assert with_passphrase.http()["status"] == 200 and warden.run("audit", "verify").returncode == 0


def test_a_secret_add_that_overlaps_a_change_of_the_passphrase_is_stored(warden, with_passphrase, upstream):
    program, *arguments = warden.command("secret", "add", "other")
    adding = pexpect.spawn(program, arguments, env=warden.env, encoding="utf-8")
    adding.expect_exact("Value of other:")
    warden.on_terminal("store", "passphrase", dialogue=changing_to("the new passphrase"))
    adding.sendline("a value that is typed slowly")
    assert "Stored `other`" in adding.read() and warden.run("secret", "list").stdout == "key\nother\n"


@pytest.mark.parametrize("call, number", [("flock", 1), ("keyctl", 3), ("fsync", 1), ("renameat", 1), ("fsync", 2), ("add_key", 1)])
def test_a_kill_while_the_passphrase_changes_loses_nothing(warden, with_passphrase, call, number):
    prefix, calls = warden.prefix, call if call != "renameat" else "?rename,?renameat,renameat2"
    warden.prefix = [*prefix, "strace", "-o", "/dev/null", "-e", f"inject={calls}:signal=KILL:when={number}"]
    warden.on_terminal("store", "passphrase", dialogue=changing_to("the new passphrase"), code=None)
    warden.prefix = prefix
    is_replaced = (call, number) in [("fsync", 2), ("add_key", 1)]
    warden.on_terminal("store", "open", dialogue=[("Store passphrase:", "the new passphrase" if is_replaced else PASSPHRASE)])
    assert with_passphrase.http()["status"] == 200


def test_a_store_with_no_passphrase_says_so(warden):
    warden.run("init")
    assert "has no passphrase" in warden.run("store", "passphrase", code=1).stderr


def test_git_leaves_the_state_alone(warden, upstream):
    warden.set_up(http_preset(upstream.url))
    git = ["git", "-C", warden.dir.parent]
    subprocess.run([*git, "init", "--quiet"], env=warden.env, check=True)
    listed = subprocess.check_output([*git, "ls-files", "--others", "--exclude-standard"], env=warden.env, text=True)
    assert listed.split() == ["mcp-warden/config.toml"]
