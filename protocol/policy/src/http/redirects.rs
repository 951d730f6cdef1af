//! `redirect_hosts`: where a redirect to a signed link is followed, with no credential.

use protocol::text::all_of;

use crate::origin::Origin;
use crate::pattern::matches_wildcards;
use crate::table::TableReader;

const KEY: &str = "redirect_hosts";

pub(super) fn read(table: &mut TableReader) -> Result<Vec<Origin>, String> {
    let entries: Vec<String> = table.or_default(KEY)?;
    entries.iter().map(|entry| parse(entry.trim()).map_err(|problem| table.problem(KEY, problem))).collect()
}

fn parse(entry: &str) -> Result<Origin, &'static str> {
    let url = if entry.contains("://") { entry.to_owned() } else { format!("https://{entry}") };
    if url.trim_end_matches('/').matches('/').count() > 2 {
        return Err("may hold only hosts, such as files.example.com, and no paths");
    }
    let origin = Origin::of(&url)?;
    // Otherwise `*example.com` would match a stranger's `badexample.com`.
    let is_open_ended = origin.host.rsplit('.').take(2).any(|label| label.is_empty() || label.contains('*'));
    if is_open_ended || (origin.host.contains('*') && origin.host.ends_with(|last: char| last.is_ascii_digit())) {
        return Err("may have `*` only before a whole domain, as in *.example.com");
    }
    Ok(origin)
}

pub(super) fn origin_if_named(named: &[Origin], url: &str) -> Option<Origin> {
    let origin = Origin::of(url.split('?').next()?).ok()?;
    let port_of = |origin: &Origin| origin.port.unwrap_or(if origin.https { 443 } else { 80 });
    let is_named = named.iter().any(|named| {
        named.https == origin.https
            && port_of(named) == port_of(&origin)
            && matches_wildcards(&named.host, &origin.host)
    });
    is_named.then_some(origin)
}

/// To follow the destination in a prompt.
pub(super) fn describe(named: &[Origin]) -> String {
    if named.is_empty() {
        return String::new();
    }
    let with_port = |origin: &Origin| origin.port.map_or(origin.host.clone(), |port| format!("{}:{port}", origin.host));
    format!(", and follows redirects without it to {}", all_of(named.iter().map(with_port)))
}
