"""Secrets, in both stores."""

import base64
import json
import shutil
import subprocess
from contextlib import closing

import pytest

from support.common import KEY, http_preset, table
from support.desktop import Bus, Notifications

PASSPHRASE = "correct horse battery"
NEW_STORE = [("New store passphrase:", PASSPHRASE), ("Repeat the passphrase:", PASSPHRASE)]
PROVE = [("Store passphrase:", PASSPHRASE)]


def in_keychain(warden, name):
    lookup = ["secret-tool", "lookup", "service", "mcp-warden", "username", name]
    stored = subprocess.run(lookup, env=warden.env, capture_output=True).stdout.decode()
    return base64.b64decode(stored.split(":")[2]).decode() if stored.startswith("mcp-warden-base64:") else stored


@pytest.fixture(params=["keychain", "file"])
def either(request, warden):
    if request.param == "keychain":
        request.getfixturevalue("desktop")
    return warden


def test_add_list_and_remove(either):
    assert either.run("secret", "list").stdout == "(no secrets)\n"
    assert "Store: " in either.run("secret", "add", "b", input=KEY).stderr
    either.run("secret", "add", "a b/c", input=KEY)
    assert either.run("secret", "list").stdout == "a b/c\nb\n"
    either.run("secret", "remove", "b", "--yes")
    either.run("secret", "remove", "never there")
    assert either.run("secret", "list").stdout == "a b/c\n"
    assert either.files_holding(KEY) == []
    for name in ["internal/root", "stamp/key", "Internal/x", "", "a\nb", "n" * 257]:
        either.run("secret", "add", name, input=KEY, code=1)
    either.run("secret", "remove", "internal/root", code=1)
    for value in [b"", b"\n", b"\xff\x00binary", b"x" * 70_000]:
        assert "Error: " in either.run("secret", "add", "bad", input=value, code=1).stderr
    assert either.run("secret", "list").stdout == "a b/c\n"


@pytest.mark.parametrize("piped, stored", [
    (b"value\n", "value"), (b"value\r\n", "value"), (b"value", "value"), (b"one\ntwo\n\n", "one\ntwo\n"), (b" padded \n", " padded "),
    (b"\xef\xbb\xbfvalue\r\n", "value"), ("välue\r\n".encode("utf-16"), "välue"),
])
def test_a_pipe_gives_all_but_one_line_end(warden, desktop, piped, stored):
    warden.run("secret", "add", "name", input=piped)
    assert in_keychain(warden, "name") == stored


def test_a_terminal_shows_no_value(warden, desktop):
    assert KEY not in warden.on_terminal("secret", "add", "key", dialogue=[("Value of key:", KEY)])
    assert in_keychain(warden, "key") == KEY
    pasted = "-----BEGIN KEY-----\nAAAA\n-----END KEY-----"
    warden.on_terminal("secret", "add", "pem", dialogue=[("Value of pem:", pasted)])
    assert in_keychain(warden, "pem") == pasted


def test_a_running_server_follows_the_store(either, upstream):
    agent = either.set_up(http_preset(upstream.url)).serve()
    agent.http()
    either.run("secret", "add", "key", input="the replacement")
    agent.http()
    assert [seen.headers["authorization"] for seen in upstream.requests] == [f"Bearer {KEY}", "Bearer the replacement"]
    assert upstream.connections == 2
    either.run("secret", "remove", "key", "--yes")
    assert "mcp-warden secret add key" in agent.http().error
    assert "`key`" in agent.call("list_presets")["presets"][0]["unavailable"]


def test_init_is_private_repeatable_and_never_changes_the_store(warden, bus):
    assert "a program that runs as you" in warden.run("init").stderr
    [key_file] = (warden.home / ".local/state/mcp-warden").iterdir()
    modes = [path.stat().st_mode & 0o777 for path in (warden.dir, warden.state, warden.config, key_file, warden.state / "store.json")]
    assert modes == [0o700, 0o700, 0o600, 0o600, 0o600]
    warden.config.write_text("# mine\n")
    bus.start_keyring()
    assert "an encrypted file" in warden.run("init").stderr and warden.config.read_text() == "# mine\n"
    assert "keeps it" in warden.run("init", "--store", "keychain", code=1).stderr


def test_a_keychain_with_no_collection_is_not_chosen(warden, bus):
    bus.start_keyring(unlocked=False)
    warden.run("init", "--store", "keychain", code=1)
    assert "an encrypted file" in warden.run("init").stderr


def test_a_passphrase_store_opens_and_closes(warden, kernel_keyring, upstream):
    assert PASSPHRASE not in warden.on_terminal("init", dialogue=NEW_STORE)
    warden.run("secret", "add", "key", input=KEY)
    warden.config.write_text(http_preset(upstream.url))
    assert "terminal" in warden.run("preset", "confirm", code=1).stderr
    warden.on_terminal("preset", "confirm", dialogue=[("Approve?", "y"), ("Store passphrase:", "a guess")], code=1)
    warden.on_terminal("preset", "confirm", dialogue=[("Approve?", "y"), *PROVE])
    agent = warden.serve()
    assert agent.http()["status"] == 200

    warden.run("store", "close")
    assert "mcp-warden store open" in agent.http().error and "allowed_paths" in agent.http(f"/no/{KEY}").error
    assert "mcp-warden store open" in warden.run("secret", "list", code=1).stderr
    assert "terminal" in warden.run("store", "open", code=1).stderr
    warden.on_terminal("store", "open", dialogue=[("Store passphrase:", "a guess")], code=1)
    warden.on_terminal("store", "open", dialogue=PROVE)
    assert agent.http()["status"] == 200

    warden.prefix = [*kernel_keyring.prefix, "/usr/bin/keyctl", "session", "-"]
    assert warden.run("secret", "list").stdout == "key\n", "another login finds the store open"
    warden.run("audit", "verify")
    assert warden.files_holding(KEY) == warden.files_holding(PASSPHRASE) == []


def test_a_damaged_store_or_key_fails_closed_and_loses_nothing(warden, upstream):
    key_file = warden.home / "keys/store.key"
    warden.run("init", "--key-file", key_file)
    warden.set_up(http_preset(upstream.url))
    store, good = warden.state / "store.json", (warden.state / "store.json").read_text()
    flipped = json.loads(good)
    flipped["file"]["ciphertext"] = flipped["file"]["ciphertext"][::-1]
    for text, problem in [(json.dumps(flipped), "damaged"), (good[:40], "damaged"), (good.replace('"version":1', '"version":9'), "newer")]:
        store.write_text(text)
        assert problem in warden.run("secret", "add", "other", input=KEY, code=1).stderr
        warden.run("init", code=1)
        assert store.read_text() == text
    store.write_text(good)
    key_file.chmod(0o644)
    agent = warden.serve()
    assert "chmod 600" in agent.http().error
    key_file.chmod(0o600)
    assert agent.http()["status"] == 200


def test_parallel_writers_lose_no_secret(either):
    either.run("init")
    writers = [either.spawn("secret", "add", f"name{n}") for n in range(8)]
    for writer in writers:
        writer.stdin.write(KEY), writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * 8
    assert either.run("secret", "list").stdout.split() == [f"name{n}" for n in range(8)]


def test_a_keychain_that_restarts_is_found_again(warden, bus, desktop, upstream):
    warden.set_up(http_preset(upstream.url))
    bus.stop_keyring()
    agent = warden.serve()
    assert "keychain" in agent.http().error
    bus.start_keyring()
    assert agent.http()["status"] == 200


def test_another_directory_needs_the_first_ones_owner(warden, desktop, upstream):
    warden.set_up(http_preset(upstream.url))
    copy = warden.home / "copy"
    shutil.copytree(warden.dir, copy)
    assert "another config directory" in warden.serve("--config-dir", copy).http().error
    fresh = {"MCP_WARDEN_CONFIG_DIR": str(warden.home / "fresh")}
    desktop.presses = "Deny"
    assert "belong to" in warden.run("init", env=fresh, code=1).stderr
    assert str(warden.dir) in desktop.shown[-1].body
    shutil.rmtree(warden.state)
    warden.run("preset", "confirm", code=1)
    desktop.presses = "Approve"
    warden.run("init", env=fresh)
    assert warden.run("secret", "list", env=fresh).stdout == "key\n"


def test_a_directory_that_others_can_write_is_refused(warden):
    warden.run("init")
    warden.dir.chmod(0o770)
    assert "chmod go-w" in warden.run("mcp", code=1).stderr


AWKWARD = {"lines": "-----BEGIN KEY-----\nabc\n[group]\n-----END KEY-----", "backslash": "pa\\sword\\", "padded": "  both ends\t",
           "marked": "mcp-warden-base64:00:YQ==", "back\\slash = name": KEY}


@pytest.fixture
def unprotected_keyring(warden, bus):
    """As auto-login leaves it: a text file with no password, and another application's entry in it."""
    keyrings = warden.home / ".local/share/keyrings"
    keyrings.mkdir(parents=True)
    (keyrings / "login.keyring").write_text("[keyring]\ndisplay-name=login\nlock-on-idle=false\nlock-after=false\n")
    (keyrings / "default").write_text("login")
    bus.start_keyring(unlocked=False)
    put_in_keychain(warden, "someone", "theirs", service="browser")
    return Notifications(bus)


def put_in_keychain(warden, name, value, service="mcp-warden"):
    subprocess.run(["secret-tool", "store", "--label=x", "service", service, "username", name], env=warden.env, input=value.encode(), check=True)


def revealed(warden, values):
    warden.config.write_text("".join(http_preset("https://a.test", f"p{n}", auth={"type": "bearer", "secret": name}) for n, name in enumerate(values)))
    agent = warden.serve()
    return {name: agent.call("get_secret_for_env", name=name)["value"] for name in values}


def test_a_keyring_with_no_password_keeps_every_value_across_a_restart(warden, bus, unprotected_keyring, https):
    assert "keychain" in warden.run("init").stderr
    warden.set_up(table("[network]", ca_file=https.ca_file), **AWKWARD)
    bus.stop_keyring(), bus.start_keyring(unlocked=False)
    assert subprocess.run(["secret-tool", "lookup", "service", "browser"], env=warden.env, capture_output=True).stdout == b"theirs"
    assert revealed(warden, AWKWARD) == AWKWARD


def test_values_that_an_earlier_version_stored_are_read_and_mended(warden, bus, unprotected_keyring):
    warden.run("init")
    for name, value in AWKWARD.items():
        put_in_keychain(warden, name, value)
    assert revealed(warden, AWKWARD) == AWKWARD and "Run `mcp-warden init`" in warden.run("doctor").stdout
    assert "anew" in warden.run("init").stderr and "mcp-warden init" not in warden.run("doctor").stdout
    bus.stop_keyring(), bus.start_keyring(unlocked=False)
    assert revealed(warden, AWKWARD) == AWKWARD


def test_the_key_file_goes_where_xdg_state_home_says(warden, upstream):
    warden.env["XDG_STATE_HOME"] = str(warden.home / "state")
    warden.set_up(http_preset(upstream.url))
    del warden.env["XDG_STATE_HOME"]
    assert len(list(warden.home.glob("state/mcp-warden/*.key"))) == 1 and warden.serve().http()["status"] == 200


def test_a_session_bus_that_was_made_anew_is_not_taken_for_a_locked_keychain(warden, bus, desktop, upstream):
    agent = warden.set_up(http_preset(upstream.url)).serve()
    assert agent.http()["status"] == 200
    bus.close(), shutil.rmtree(warden.home / "runtime")
    with closing(Bus(warden.home)) as anew:
        anew.start_keyring()
        warden.run("secret", "add", "other", input="so that the server reads the store again")
        result = agent.http()
        # Before Linux 7.1, Landlock does not govern sockets, and the call works.
        assert not result.failed or "restart the server" in result.error
