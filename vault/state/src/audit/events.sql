-- A call and its outcome as one row. The log has this as its view `events`.
SELECT
    c.seq AS id, c.created_at, c.preset, c.action, c.summary,
    -- A call can be refused after its start is on record, as a push is when it proves to be forced.
    coalesce(o.decision, c.decision) AS decision,
    coalesce(o.outcome_kind, c.outcome_kind) AS outcome_kind,
    coalesce(o.outcome_data, c.outcome_data) AS outcome_data,
    c.client, c.session, c.via_event, c.uid,
    iif(json_valid(c.detail), json_extract(c.detail, '$.method'), NULL) AS method,
    iif(json_valid(c.detail), json_extract(c.detail, '$.host'), NULL) AS host,
    iif(json_valid(c.detail), json_extract(c.detail, '$.path'), NULL) AS path,
    CASE
        WHEN coalesce(o.outcome_kind, c.outcome_kind) = 'ok' THEN CAST(coalesce(o.outcome_data, c.outcome_data) AS INTEGER)
        WHEN json_valid(o.detail) THEN json_extract(o.detail, '$.status')
    END AS status,
    iif(json_valid(o.detail), json_extract(o.detail, '$.bytes_sent'), NULL) AS bytes_sent,
    iif(json_valid(o.detail), json_extract(o.detail, '$.bytes_received'), NULL) AS bytes_received,
    iif(json_valid(c.detail), json_extract(c.detail, '$.program'), NULL) AS program,
    -- The index `runs` has the same expression.
    coalesce(iif(json_valid(c.detail), json_extract(c.detail, '$.run'), NULL), c.session) AS run,
    -- A row of format 1 has no facts, and counts as a write unless its summary says otherwise. See earlier_rows.rs.
    CASE
        WHEN c.session IS NULL THEN 0
        WHEN json_valid(o.detail) AND json_extract(o.detail, '$.is_unsent') THEN 0
        WHEN json_valid(c.detail) THEN json_extract(c.detail, '$.writes') IS NOT 0
        WHEN c.action IN ('proxy_http', 'exec') THEN NOT (c.summary GLOB 'GET *' OR c.summary GLOB 'HEAD *' OR c.summary GLOB 'OPTIONS *')
        ELSE c.action IN ('ssh_exec', 'ssh_run', 'sftp_transfer', 'db_query', 'db_sql')
    END AS writes,
    -- It was let through and went wrong, or it could not be decided.
    CASE
        WHEN c.decision = 'failed' THEN 1
        WHEN o.seq IS NULL OR o.decision IS NOT NULL OR c.decision = 'pending' THEN 0
        WHEN o.outcome_kind = 'err' THEN 1
        WHEN c.action IN ('ssh_exec', 'ssh_run') THEN o.outcome_data <> '0'
        ELSE CAST(o.outcome_data AS INTEGER) >= 400
    END AS failed,
    iif(c.outcome_kind IS NULL, o.created_at, c.created_at) AS ended_at,
    iif(json_valid(c.detail), json_extract(c.detail, '$.approved_on'), NULL) AS approved_on,
    coalesce(
        iif(json_valid(c.detail), json_extract(c.detail, '$.cure'), NULL),
        iif(json_valid(o.detail), json_extract(o.detail, '$.cure'), NULL)
    ) AS cure,
    iif(json_valid(c.detail), json_extract(c.detail, '$.sent'), NULL) AS sent
FROM records c LEFT JOIN records o ON o.call = c.seq AND o.session = c.session
WHERE c.kind <> 'outcome'
