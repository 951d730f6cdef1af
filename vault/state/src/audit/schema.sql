-- Format 1, which to_format_2.sql then extends. Rows are never changed.
-- `hash` covers a row and the hash before it; `mac` is its tag under the store's key.
CREATE TABLE records (
    seq          INTEGER PRIMARY KEY,
    created_at   TEXT NOT NULL,
    kind         TEXT NOT NULL, -- call, outcome, or control: something that running servers must notice
    call         INTEGER,       -- of an outcome, the call's record
    preset       TEXT,
    action       TEXT,
    summary      TEXT,
    decision     TEXT,
    outcome_kind TEXT,
    outcome_data TEXT,
    client       TEXT,
    session      TEXT,
    via_event    INTEGER,
    uid          INTEGER,
    detail       TEXT,          -- of a change to a seal: its new nonce, if any, then a space and its name
    hash         BLOB NOT NULL,
    mac          BLOB
) STRICT;
CREATE INDEX outcomes ON records (call) WHERE call IS NOT NULL;
CREATE INDEX starts ON records (preset, seq) WHERE outcome_kind IS NULL;
CREATE INDEX controls ON records (seq) WHERE kind = 'control';

-- The newest record that has a MAC, and the lock in force at that record. Its tag shows a log cut short.
CREATE TABLE head (
    only INTEGER PRIMARY KEY CHECK (only = 1),
    seq  INTEGER NOT NULL,
    lock INTEGER,
    tag  BLOB NOT NULL
) STRICT;

PRAGMA user_version = 1;
