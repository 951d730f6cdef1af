-- From format 1, with every record left as it is. A call's `detail` now holds JSON: see facts.rs.
CREATE INDEX runs ON records (coalesce(iif(json_valid(detail), json_extract(detail, '$.run'), NULL), session))
    WHERE kind <> 'outcome';

-- Where `audit prune` has taken records out. The newest record of a prune has the digest of this table.
CREATE TABLE gaps (
    next        INTEGER PRIMARY KEY, -- the record after the gap
    first       INTEGER NOT NULL,    -- the first that is missing
    hash_before BLOB NOT NULL,       -- of the record before the gap, or empty
    last_hash   BLOB NOT NULL        -- of the last that is missing
) STRICT;
