//! Facts that earlier releases stored only inside a record's summary.
//!
//! The hash chain keeps those records from being rewritten, so they are migrated as they are read. No other Rust code
//! parses a summary. The view in `events.sql` has one such clause of its own, since other programs query it.

use jiff::Timestamp;
use policy::Origin;
use policy::call_place::{Place, split_url};

/// 0.7.0 stored no facts of a call. The `writes` of its rows is left to `events.sql`.
pub(super) fn place(tool: &str, summary: &str) -> Option<Place> {
    match tool {
        "proxy_http" | "exec" => http_place(summary),
        "db_query" => query_place(summary),
        _ => ssh_place(tool, summary),
    }
}

/// From `METHOD URL`, which may be followed by `← FILE` and `→ FILE`.
fn http_place(summary: &str) -> Option<Place> {
    let (method, rest) = summary.split_once(' ')?;
    let (origin, path) = split_url(rest.split(" ← ").next()?.split(" → ").next()?);
    Some(Place {
        method: method.to_owned(),
        host: Some(Origin::of(origin).ok()?.host_and_port()),
        path: (!path.is_empty()).then(|| path.to_owned()),
        ..Place::default()
    })
}

/// From `db KIND HOST → NAME (N param)`.
fn query_place(summary: &str) -> Option<Place> {
    let (database, query) = summary.strip_prefix("db ")?.split_once(" → ")?;
    let (_kind, host) = database.split_once(' ')?;
    let (name, _count) = query.rsplit_once(" (")?;
    let (host, path) = (Some(host.to_owned()), Some(name.to_owned()));
    Some(Place { method: "query".to_owned(), host, path, ..Place::default() })
}

/// From `ssh HOST -- LINE`. 0.8.0 stored the other facts of such a call, but not its line.
pub(super) fn ssh_place(tool: &str, summary: &str) -> Option<Place> {
    if tool != "ssh_exec" {
        return None;
    }
    let (host, line) = summary.strip_prefix("ssh ")?.split_once(" -- ")?;
    let (host, command) = (Some(host.to_owned()), Some(line.to_owned()));
    Some(Place { method: "exec".to_owned(), host, command, ..Place::default() })
}

/// From `from TIME`, in the record that says that the clock was set back.
pub(super) fn time_reached(summary: &str) -> Option<Timestamp> {
    summary.strip_prefix("from ")?.parse().ok()
}
