"""Reading a long audit log."""

import json
import sqlite3
from contextlib import closing

import pytest

ROWS = 3000


@pytest.fixture
def log(warden, agent):
    """A connection to a log with ROWS more calls, all inside the window of the first call."""
    agent.http()
    agent.close()
    [first] = warden.calls()
    with closing(sqlite3.connect(warden.state / "audit.db", isolation_level=None, timeout=1)) as log:
        log.row_factory = sqlite3.Row
        row = dict(log.execute("SELECT * FROM records WHERE seq = ?", [first["id"]]).fetchone())
        row.update(seq=None, via_event=first["id"], outcome_kind="ok", outcome_data="200")
        log.execute("BEGIN")
        log.executemany(f"INSERT INTO records ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [list(row.values())] * ROWS)
        log.execute("COMMIT")
        yield log


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_pager_that_waits_holds_no_read_open(warden, log, form):
    with warden.spawn("audit", "--last", 100_000, "--preset", "api", "--format", form) as audit:
        shown = audit.stdout.readline()
        # The rest is more than a pipe holds, so the command now waits.
        is_busy, *_ = log.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        assert not is_busy and audit.poll() is None
        shown += audit.stdout.read()
    assert len(json.loads(shown) if form == "json" else shown.splitlines()) > ROWS


def test_no_row_is_lost_or_repeated_between_pages(warden, log):
    ids = [row["id"] for row in log.execute("SELECT id FROM events WHERE session IS NOT NULL ORDER BY id")]
    assert len(ids) == ROWS + 1
    for count in (0, 499, 500, 501, 1000, 1234):
        assert [row["id"] for row in warden.audit("--last", count)] == ids[::-1][:count]
    assert [row["id"] for row in warden.audit("--window", ids[0])] == ids
    assert [row["id"] for row in warden.audit("--since", "1h") if row["session"]] == ids[::-1]
