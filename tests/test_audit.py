"""The audit log."""

import hashlib
import json
import re
import sqlite3
import urllib.parse
from contextlib import closing

import pytest

from support.common import KEY, MARK, http_preset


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
    assert {**done, "id": 0, "session": 0, "created_at": 0, "ended_at": 0, "run": 0} == {
        "method": "POST", "host": f"127.0.0.1:{upstream.port}", "path": "/ok/1", "status": 404, "bytes_sent": 13, "bytes_received": 2, "program": None,
        "writes": True, "failed": True, "approved_on": None, "cure": None, "sent": None, "ended_at": 0, "run": 0,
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


def test_storing_a_secret_hides_nothing_from_the_owner(warden, desktop, upstream):
    presets = http_preset(upstream.url, approval="prompt") + http_preset(upstream.url, "limited-preset", rate_limit="1/hour")
    warden.set_up(presets + http_preset(upstream.url, "spare", auth={"type": "bearer", "secret": "spare"}), key=KEY, spare="another value")
    for name, value in [("unused", "/ok/delete-everything"), ("spare", "limited-preset")]:
        warden.run("secret", "add", name, input=value)
    agent = warden.serve()
    agent.http("/ok/delete-everything", "POST")
    assert "/ok/delete-everything" in desktop.shown[-1].body and warden.calls()[0]["summary"].endswith("/ok/delete-everything")
    assert [agent.http(preset="limited-preset").failed for _ in range(2)] == [False, True]
    warden.run("secret", "add", "spare", input="/ok/replace-everything")
    agent.http("/ok/replace-everything", "POST")
    assert desktop.shown[-1].body.startswith("Warning: part of what would run equals a stored secret")


def append_forged(warden, **fields):
    """Appends a record whose hash is right, as anyone who can write the file could."""
    columns = "seq created_at kind call preset action summary decision outcome_kind outcome_data client session via_event uid detail".split()
    with closing(sqlite3.connect(warden.state / "audit.db")) as log, log:
        seq, previous = log.execute("SELECT seq, hash FROM records ORDER BY seq DESC").fetchone()
        record = {**dict.fromkeys(columns), "seq": seq + 1, "created_at": "2030-01-01T00:00:00.000Z", "summary": "", "outcome_kind": "ok", **fields}
        parts = [previous, json.dumps(record, separators=(",", ":")).encode()]
        digest = hashlib.sha256(b"".join(len(part).to_bytes(8, "big") + part for part in parts)).digest()
        log.execute(f"INSERT INTO records VALUES ({'?,' * 16}NULL)", [*record.values(), digest])


def test_a_record_with_no_mac_cannot_bring_a_seal_back(warden, desktop, upstream):
    warden.set_up(http_preset(upstream.url))
    config, seals = warden.config.read_text(), (warden.state / "seals.json").read_text()
    warden.run("preset", "revoke", "api")
    warden.config.write_text(config), (warden.state / "seals.json").write_text(seals)
    nonce = json.loads(seals)["seals"]["preset/api"]["nonce"]
    append_forged(warden, kind="control", preset="mcp-warden", action="confirm_preset", detail=f"{nonce} preset/api")
    desktop.presses = "Deny"
    assert warden.serve().http().failed and warden.serve().http().failed and upstream.requests == []
    assert "was forged" in warden.run("audit", "verify", code=1).stdout


def test_a_forged_call_is_found_though_a_later_mac_covers_it(warden, agent):
    append_forged(warden, kind="call", preset="api", action="proxy_http", decision="approved")
    agent.http()
    assert "was forged" in warden.run("audit", "verify", code=1).stdout


def test_revoke_reaches_a_server_after_the_log_was_replaced(warden, desktop, upstream):
    agent = warden.set_up(http_preset(upstream.url)).serve()
    for _ in range(10):
        agent.http()
    idle = warden.serve()
    for path in warden.state.glob("audit.db*"):
        path.unlink()
    warden.run("unlock"), warden.run("preset", "revoke", "api")
    assert "revoked" in idle.http().error


def test_verify_reports_a_damaged_page_as_damage(warden, agent):
    for _ in range(150):
        agent.http()
    agent.close()
    with closing(sqlite3.connect(warden.state / "audit.db")) as log:
        [page] = log.execute("SELECT pageno FROM dbstat WHERE name = 'records' AND pagetype = 'leaf' LIMIT 1 OFFSET 3").fetchone()
    with (warden.state / "audit.db").open("r+b") as file:
        file.seek((page - 1) * 4096), file.write(b"\xff" * 4096)
    done = warden.run("audit", "verify", code=1)
    assert "BROKEN: the log's file is damaged" in done.stdout and "nothing runs" not in done.stderr


def test_no_text_of_the_agents_is_kept_while_the_store_is_closed(warden, upstream):
    warden.set_up(http_preset(upstream.url))
    [key_file] = (warden.home / ".local/state/mcp-warden").iterdir()
    key_file.unlink()
    agent = warden.serve(client=KEY)
    agent.http(preset=KEY), agent.http(f"/{KEY}"), agent.http(), agent.http(method="POST", **{KEY: 1})
    agent.request("tools/call", {"name": KEY, "arguments": {}})
    assert len(warden.calls()) == 5 and KEY not in str(warden.calls())
