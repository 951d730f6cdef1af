"""The audit log."""

import re
import sqlite3
import urllib.parse

import pytest

from support.common import KEY, MARK


def sql(warden, script):
    with sqlite3.connect(warden.state / "audit.db") as log:
        log.executescript(script)
    log.close()


def test_a_row_says_who_did_what(warden, agent, upstream):
    upstream.answer({}, 404)
    agent.http("/ok/1?private=1", "POST", body={"private": 2})
    agent.http("/no")
    done, refused = warden.calls()
    assert re.fullmatch("[0-9a-f]{12}", done["session"]) and re.fullmatch(r"\d{4}-.*Z", done["created_at"])
    assert {**done, "id": 0, "session": 0, "created_at": 0} == {
        "id": 0, "session": 0, "created_at": 0, "preset": "api", "action": "proxy_http", "summary": f"POST {upstream.url}/ok/1",
        "decision": "auto", "outcome_kind": "ok", "outcome_data": "404", "client": "tester 1.2", "via_event": None, "uid": None}
    assert (refused["outcome_kind"], refused["session"]) == ("err", done["session"]) and "allowed_paths" in refused["outcome_data"]


def test_filters(warden, agent):
    assert warden.run("audit", "--decision", "refused").stdout == "(no events)\n" and warden.audit("--decision", "refused") == []
    for n in range(25):
        agent.http(f"/ok/{n}" if n % 5 else "/no")
    assert len(warden.audit()) == 20 and warden.audit("--last", 1)[0]["summary"].endswith("/ok/24")
    assert len(warden.audit("--decision", "refused", "--decision", "denied")) == 5
    assert len(warden.audit("--since", "2001-01-01T01:00:00+01:00", "--last", 1, "--preset", "api")) == 25
    assert warden.audit("--since", "2999-01-01T00:00:00Z") == warden.audit("--session", "none") == []
    assert "secret_add" in {row["action"] for row in warden.audit("--all", "--last", 99)}
    warden.run("audit", "--decision", "maybe", code=2)


def test_agent_text_cannot_forge_a_line_or_carry_a_secret(warden, agent):
    session = warden.serve(client=f"a\n\x1b[2J {KEY}")
    session.http("/no\n  99 forged \u202e")
    session.http(f"/no/{urllib.parse.quote(KEY, safe='')}")
    shown = warden.run("audit", "--preset", "api").stdout
    assert len(shown.splitlines()) == 3 and "\x1b" not in shown and "\u202e" not in shown
    assert warden.calls()[1]["summary"].endswith(f"/no/{MARK}") and warden.files_holding(KEY) == []


@pytest.mark.parametrize("tampering, finding", [
    ("UPDATE records SET summary = 'GET /harmless' WHERE seq = 6", "record 6 was edited"),
    ("UPDATE records SET outcome_data = '500' WHERE seq = 7", "record 7 was edited"),
    ("DELETE FROM records WHERE seq = 6", "record 6 was removed"),
    ("DELETE FROM records WHERE seq = 1", "record 1 was removed"),
    ("UPDATE records SET seq = -seq WHERE seq IN (4, 6); UPDATE records SET seq = 10 + seq WHERE seq < 0", "record 4 was edited or moved"),
    ("DELETE FROM records WHERE seq > 7", "record 9, the newest with a MAC"),
    ("DELETE FROM records WHERE seq > 7; UPDATE head SET seq = 7", "record 7, the newest with a MAC"),
    ("UPDATE records SET mac = NULL; DELETE FROM head", "no head"),
    ("UPDATE records SET mac = hash WHERE seq = 5", "forged"),
], ids=range(9))
def test_verify_finds_tampering(warden, agent, tampering, finding):
    for n in range(3):
        agent.http(f"/ok/{n}")
    assert warden.run("audit", "verify").stdout.startswith("OK: 9 records")
    sql(warden, tampering)
    agent.http()
    assert finding in warden.run("audit", "verify", code=1).stdout
    assert '"ok":false' in warden.run("audit", "verify", "--format", "json", code=1).stdout


def test_a_tail_with_no_mac_is_reported_until_it_is_covered(warden, agent):
    warden.run("lock")
    assert "Uncovered tail: the last 1 " in warden.run("audit", "verify").stdout
    agent.http()
    assert "Uncovered" not in warden.run("audit", "verify").stdout


def test_many_servers_share_one_log(warden, agent, upstream):
    sessions = [warden.serve() for _ in range(4)]
    started = [(session, session.start_http()) for _ in range(25) for session in sessions]
    assert all(session.result(ident)["status"] == 200 for session, ident in started)
    rows = warden.calls()
    assert len(rows) == len(upstream.requests) == 100 and len({row["session"] for row in rows}) == 4
    assert {row["outcome_data"] for row in rows} == {"200"}
    warden.run("audit", "verify")


def test_the_start_is_on_record_before_the_request_leaves(warden, agent, upstream):
    from_upstream = []
    respond = upstream.respond
    upstream.respond = lambda request: from_upstream.extend(warden.calls()) or respond(request)
    agent.http()
    assert [(row["decision"], row["outcome_kind"]) for row in from_upstream] == [("auto", None)]


def test_since_takes_a_time_a_date_or_a_length(warden, agent):
    agent.http()
    assert warden.audit("--since", "1h") == warden.audit("--since", "2020-01-01") != warden.audit("--since", "2999-01-01") == []
    assert "such as 2h" in warden.run("audit", "--since", "yesterday", code=2).stderr
