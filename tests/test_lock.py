"""The kill switch."""

import pytest

from support.common import eventually, http_preset
from test_audit import sql
from test_store import NEW_STORE


def test_lock_stops_every_server_and_unlock_needs_the_owner(warden, desktop, upstream):
    warden.set_up(http_preset(upstream.url))
    first, second, idle = warden.serve(), warden.serve(), warden.serve()
    assert first.http()["status"] == 200 and len(warden.status()["servers"]) == 3
    warden.run("lock", "--reason", "odd calls")
    for result in (first.http(), second.call("list_presets"), second.call("get_secret_for_env", name="key"), warden.serve().http()):
        assert "locked" in result.error and "odd calls" in result.error
    assert "LOCKED" in warden.run("status").stdout and warden.calls()[2]["action"] == "list_presets"
    desktop.presses = "Deny"
    warden.run("unlock", code=1)
    assert warden.status()["locked"] and "odd calls" in desktop.shown[-1].body
    desktop.presses = "Approve"
    warden.run("unlock")
    assert "restart" in first.http().error
    assert idle.http()["status"] == warden.serve().http()["status"] == 200
    assert "not locked" in warden.run("unlock").stderr
    warden.run("audit", "verify")


def test_lock_needs_no_store_and_no_valid_config(warden, kernel_keyring):
    warden.run("lock")
    warden.on_terminal("init", dialogue=NEW_STORE)
    assert warden.status()["locked"]
    warden.run("store", "close")
    warden.config.write_text("[[broken")
    warden.run("lock", "--reason", "again")
    assert warden.status()["lock"]["reason"] == "again"


@pytest.mark.parametrize("late", [False, True], ids=["waiting", "told to come back"])
def test_a_call_at_a_prompt_is_refused_even_if_approved(warden, desktop, upstream, late):
    warden.set_up(f"[approval]\nwait_seconds = {1 if late else 45}\n" + http_preset(upstream.url, approval="prompt"))
    agent, desktop.presses = warden.serve(), None
    ident = agent.start_http()
    prompt = desktop.next_open()
    if late:
        assert "pending" in agent.result(ident).error
        desktop.press(prompt, "Approve")
        eventually(lambda: not warden.status()["waiting_calls"])
    warden.run("lock")
    desktop.press(prompt, "Approve")
    desktop.presses = "Approve"
    warden.run("unlock")
    assert "locked" in agent.result(agent.start_http() if late else ident).error and upstream.requests == []


def test_a_lock_ends_windows(warden, desktop, upstream):
    agent = warden.set_up(http_preset(upstream.url, approval="prompt", approval_window_seconds=300)).serve()
    desktop.presses = "Approve for 5m"
    agent.http()
    desktop.presses = "Approve"
    warden.run("lock"), warden.run("unlock")
    agent.http()
    assert warden.decisions() == ["approved", "approved"]


@pytest.mark.parametrize("pattern", ["audit.db*", "audit.db", "audit.db-*", "*.lock", "seals.json"])
def test_deleting_a_file_unlocks_nothing(warden, agent, upstream, pattern):
    warden.run("lock")
    for path in warden.state.glob(pattern):
        path.unlink()
    assert "locked" in agent.http().error and "locked" in warden.serve().call("list_presets").error
    warden.run("init")
    assert "locked" in warden.serve().http().error and upstream.requests == []


def test_a_missing_log_means_locked_until_the_owner_unlocks(warden, agent):
    (warden.state / "audit.db").write_bytes(b"")
    assert "audit log went missing" in warden.serve().http().error
    assert "terminal" in warden.run("unlock", code=1).stderr
    warden.on_terminal("unlock", dialogue=[("Approve?", "y")])
    assert warden.serve().http()["status"] == 200
    warden.run("audit", "verify")


@pytest.mark.parametrize("tampering", [
    "INSERT INTO records (created_at, kind, preset, action, summary, hash, mac) VALUES ('', 'control', '', 'unlock', '', x'00', x'00')",
    "DELETE FROM records WHERE action = 'lock'",
    "DELETE FROM records WHERE action = 'lock'; UPDATE head SET lock = NULL",
    "DELETE FROM records; DELETE FROM head",
], ids=range(4))
def test_editing_the_log_unlocks_nothing(warden, agent, upstream, tampering):
    warden.run("lock")
    agent.http()
    sql(warden, tampering)
    assert warden.serve().http().failed and upstream.requests == []
