"""`audit prune`."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

from support.common import eventually, http_preset
from support.upstream import reply
from test_audit import sql


def prune(warden, *more, code=0):
    return warden.run("audit", "prune", "--before", "0s", *more, code=code)


def verdict(warden):
    return json.loads(warden.run("audit", "verify", "--format", "json", code=None).stdout)


@pytest.fixture
def agent(desktop, warden, upstream):
    config = http_preset(upstream.url) + http_preset(upstream.url, "few", rate_limit="2/hour") + http_preset(upstream.url, "gone")
    return warden.set_up(config).serve()


def test_it_needs_the_owner_and_archives_exactly_what_it_drops(warden, agent, desktop, home):
    agent.http("/ok/private-name"), agent.http("/no"), agent.http(preset="few")
    before, desktop.presses = warden.calls(), "Deny"
    prune(warden, "--archive", home / "old.jsonl", code=1)
    assert "Calls: 2 from before" in desktop.shown[-1].body and warden.calls() == before and not (home / "old.jsonl").exists()
    desktop.presses = "Approve"
    assert "nothing to prune" in warden.run("audit", "prune", "--before", "90d").stderr
    assert "nothing was pruned" in prune(warden, "--archive", home / "missing/old.jsonl", code=1).stderr and warden.calls() == before
    prune(warden, "--archive", home / "old.jsonl")
    archived = [json.loads(line) for line in (home / "old.jsonl").read_text().splitlines()]
    assert archived[:2] == before[:2] and archived[2]["decision"] == "denied" and warden.calls() == before[2:] and (home / "old.jsonl").stat().st_mode & 0o777 == 0o600
    assert warden.files_holding("private-name") == [home / "old.jsonl"] and warden.audit()[0]["action"] == "prune" and verdict(warden)["ok"]
    assert "already there" in prune(warden, "--archive", home / "old.jsonl", code=1).stderr
    assert "pruned" in warden.run("audit", "--after", before[0]["id"]).stderr


def test_with_nobody_there_nothing_is_pruned(warden, upstream):
    warden.set_up(http_preset(upstream.url)).serve().http()
    assert "needs the owner" in prune(warden, code=1).stderr and len(warden.calls()) == 1


def test_seals_revocations_rate_limits_and_the_lock_are_as_they_were(warden, agent, desktop, upstream):
    saved = {file: file.read_bytes() for file in [warden.config, warden.state / "seals.json"]}
    agent.http(), warden.run("preset", "revoke", "gone"), agent.http(preset="few"), agent.http(preset="few"), agent.http()
    later = warden.serve()
    upstream.respond = lambda request: b"" if "slow" in request.target else reply({})
    slow = later.start_http("/ok/slow")
    eventually(lambda: upstream.last.target == "/ok/slow"), prune(warden)
    upstream.last.connection.sendall(reply({}))
    assert later.result(slow)["status"] == 200 and warden.calls()[-1]["status"] == 200
    asked = len(desktop.shown)
    for session in [agent, later, warden.serve()]:
        assert session.http()["status"] == 200 and "rate limit" in session.http(preset="few").error and session.http(preset="gone").failed
    assert len(desktop.shown) == asked and verdict(warden)["ok"]
    for file, contents in saved.items():
        file.write_bytes(contents)
    assert warden.status()["unconfirmed_presets"] == ["gone"]
    warden.run("lock", "--reason", "odd"), agent.http(), prune(warden)
    assert warden.status()["lock"]["reason"] == "odd" and "locked" in warden.serve().http().error and verdict(warden)["ok"]
    warden.run("unlock")
    assert warden.serve().http()["status"] == 200 and verdict(warden)["ok"]


def test_the_log_verifies_after_any_run_of_prunes(warden, agent):
    chance = random.Random(3)
    steps = [agent.http, agent.http, lambda: agent.http("/no"), lambda: agent.http(preset="few"), lambda: warden.run("secret", "add", "other", input="a-long-value-9876")]
    for _ in range(6):
        for _ in range(chance.randint(0, 5)):
            chance.choice(steps)()
        rows = warden.calls()
        warden.run("audit", "prune", "--before", chance.choice(rows)["created_at"] if rows and chance.random() < 0.5 else "0s")
        assert verdict(warden)["ok"]
    assert verdict(warden)["pruned"] > 5


@pytest.mark.parametrize("edit", [
    "DELETE FROM gaps", "DELETE FROM records WHERE action = 'revoke'", "UPDATE records SET summary = 'other' WHERE action = 'lock'", "DELETE FROM records WHERE action = 'prune'",
    # The newest call is passed off as pruned.
    """INSERT INTO gaps SELECT seq + 2, seq, (SELECT hash FROM records WHERE seq = r.seq - 1), (SELECT hash FROM records WHERE seq = r.seq + 1) FROM records r WHERE summary LIKE '%hide-me';
       DELETE FROM records WHERE seq - (SELECT max(first) FROM gaps) IN (0, 1)""",
])
def test_a_gap_hides_no_edit_and_a_broken_log_is_not_pruned(warden, agent, edit):
    agent.http(), warden.run("preset", "revoke", "gone"), warden.run("lock"), agent.http(), warden.run("unlock"), prune(warden)
    again = warden.serve()
    again.http("/ok/hide-me"), again.http()
    sql(warden, edit)
    with closing(sqlite3.connect(warden.state / "audit.db")) as log:
        count = log.execute("SELECT count(*) FROM records").fetchone()
        assert not verdict(warden)["ok"] and "does not verify" in prune(warden, code=1).stderr and log.execute("SELECT count(*) FROM records").fetchone() == count
