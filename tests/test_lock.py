"""The kill switch."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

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


@pytest.mark.parametrize("command", [["lock"], ["preset", "revoke", "box"], ["approval", "box", "deny"], None], ids=["lock", "revoke", "deny", "expiry"])
def test_queued_commands_never_start(warden, sshd, command):
    started = warden.home / "started"
    expires_at = None if command else (datetime.now(UTC) + timedelta(seconds=6)).strftime("%FT%TZ")
    slow = [{"name": "slow", "template": f"echo >>{started}; sleep {2 if command else 7}"}]
    agent = warden.set_up(sshd.preset(commands=slow, expires_at=expires_at), ssh_key=sshd.key).serve()
    idents = [agent.start("ssh_run", preset_name="box", command="slow") for _ in range(32)]
    eventually(lambda: started.exists() and len(started.read_text()) >= 8)
    if command:
        assert "warning" not in warden.run(*command).stderr
    at_the_end = started.read_text()
    errors = [result.error for result in map(agent.result, idents) if result.failed]
    assert started.read_text() == at_the_end and len(errors) >= 32 - len(at_the_end) > 0
    assert all("this call was ended" in error for error in errors) and all(row["outcome_kind"] for row in warden.calls())


def test_a_lock_while_a_secrets_command_runs_reveals_and_starts_nothing(warden, upstream):
    script, running = warden.home / "script", warden.home / "running"
    script.write_text("echo a fetched value")
    warden.run("secret", "add", "server/s/A", "--from-command", "--", "sh", script)
    warden.run("server", "add", "s", "--env", "A", "--", "env"), warden.run("server", "confirm", "s")
    script.write_text(f"touch {running}; while [ -e {running} ]; do sleep 0.05; done; echo a fetched value")
    server = warden.spawn("run", "s")
    eventually(running.exists)
    warden.run("lock"), running.unlink()
    assert server.wait() == 1 and server.stdout.read() == ""


@pytest.mark.parametrize("command, refusal", [(["lock", "--reason", "odd calls"], "odd calls"), (["preset", "revoke", "api"], "revoked")])
def test_a_stopped_writer_does_not_keep_a_lock_from_holding(warden, agent, upstream, command, refusal):
    assert agent.http()["status"] == 200
    with closing(sqlite3.connect(warden.state / "audit.db", isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert "not yet on record" in warden.run(*command).stderr
        assert agent.http().failed and warden.status()["locked"]
    assert refusal in agent.http().error and warden.serve().http().failed and len(upstream.requests) == 1
    assert {"lock", "revoke"} & {row["action"] for row in warden.audit()}
    warden.run("audit", "verify")


def test_a_lock_that_cannot_hold_says_so(warden):
    warden.run("init")
    read_only = f'mount --bind {warden.state} {warden.state} && mount -o remount,bind,ro {warden.state} && exec "$@"'
    warden.prefix = ["/usr/bin/unshare", "--user", "--map-root-user", "--mount", "sh", "-c", read_only, "sh"]
    assert "NOT locked" in warden.run("lock", code=1).stderr and "NOT told" in warden.run("preset", "revoke", "api", code=1).stderr


def test_a_long_reader_does_not_keep_a_lock_from_being_recorded(warden, agent):
    with closing(sqlite3.connect(warden.state / "audit.db", isolation_level=None)) as reader:
        reader.execute("BEGIN"), reader.execute("SELECT count(*) FROM records").fetchall()
        agent.http()
        assert "warning" not in warden.run("lock").stderr and "locked" in agent.http().error
