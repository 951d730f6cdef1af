"""What each release wrote must open in every later one. Add a folder to fixtures/ for a new format, and change none."""

import json
import shutil

import pytest

from support.common import KEY, MARK, PROJECT, eventually
from support.guarded import Client
from test_store import PROVE, put_in_keychain


RELEASES = sorted(path.name for path in (PROJECT / "tests/fixtures").iterdir())


def restore(warden, release):
    shutil.copytree(PROJECT / "tests/fixtures" / release, warden.dir)
    for path in [warden.dir, *warden.dir.rglob("*")]:
        path.chmod(0o700)


@pytest.mark.parametrize("release", [name for name in RELEASES if name.endswith("-keychain")])
def test_a_releases_keychain_opens_whole_with_no_new_prompt(warden, desktop, release):
    restore(warden, release)
    for name, value in json.loads((warden.dir / "keychain.json").read_text()).items():
        put_in_keychain(warden, name, value.replace("CONFIG_DIR", str(warden.dir)))
    status = warden.run("status")
    assert "Unconfirmed presets: 0" in status.stdout and "not locked" in status.stdout and status.stderr == ""
    agent = warden.serve()
    assert "cannot connect" in agent.http().error and "expired" in agent.http(preset="revoked").error
    assert warden.decisions() == ["auto", "refused", "auto", "refused"] and desktop.shown == []
    assert agent.call("get_secret_for_env", name="lines")["value"] == "first line\nsecond \\ line"
    assert warden.run("audit", "verify").stdout.startswith("OK")


@pytest.mark.parametrize("release", [name for name in RELEASES if not name.endswith("-keychain")])
def test_a_releases_config_store_seals_and_log_open_whole(warden, kernel_keyring, release):
    restore(warden, release)
    warden.on_terminal("store", "open", dialogue=PROVE)
    assert warden.run("secret", "list").stdout.split() == ["fetched", "key", "server/wiki/TOKEN"]
    status = warden.run("status")
    assert "Unconfirmed presets: 0" in status.stdout and "not locked" in status.stdout and status.stderr == ""
    assert [line.split()[0] for line in warden.run("preset", "list").stdout.splitlines()] == ["api", "box", "shop"]
    assert warden.run("audit", "verify").stdout.startswith("OK")
    rows = [(row["decision"], row["status"], row["writes"], row["failed"], bool(row["run"])) for row in warden.calls() if row["preset"] == "api"]
    assert rows == [("auto", 200, False, False, True), ("refused", None, False, False, True)]

    agent = warden.serve()
    for name, value in [("key", KEY), ("fetched", "from a command")]:
        ident = agent.start("get_secret_for_env", name=name)
        eventually(lambda: warden.status()["waiting_calls"])
        warden.on_terminal("approve", dialogue=[("Approve?", "y"), *PROVE])
        assert agent.result(ident)["value"] == value
    # Its command is `env`. Only the stored value is redacted, so the mark shows that the server got it.
    assert "server `wiki` is new" not in warden.run("doctor", code=None).stdout
    warden.sessions.append(Client(warden.command("run", "wiki"), warden.env, warden.log, handshake=False))
    eventually(lambda: f"TOKEN={MARK}" in warden.log.read_text())
    assert "the wiki token" not in warden.log.read_text()


@pytest.mark.parametrize("release", [name for name in RELEASES if not name.startswith("0.7.")])
def test_a_releases_guarded_server_pins_and_pruned_log_open_whole(warden, kernel_keyring, release):
    restore(warden, release)
    warden.on_terminal("store", "open", dialogue=PROVE)
    assert "Pruned with the owner's approval: 2" in warden.run("audit", "verify").stdout
    call = next(row for row in warden.calls() if row["status"] == 200 and row["preset"] == "api")
    assert (call["method"], call["path"]) == ("GET", "/ok") and "page=1" in warden.run("audit", "show", call["id"]).stdout
    tools = json.loads(warden.run("server", "tools", "notes", "--format", "json").stdout)
    assert {tool["name"]: tool["state"] for tool in tools} == {"search": "pinned", "delete_page": "pinned"}
    assert "profile `mine` is new" not in warden.run("doctor", code=None).stdout

    warden.sessions.append(client := Client(warden.command("run", "notes"), warden.env, warden.log))
    assert client.tools() == ["search"] and client.use("search") == "done"
    assert [row["action"] for row in warden.audit("--all", "--last", 100)].count("pin_tools") == 2
