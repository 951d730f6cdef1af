//! `redirect_hosts`: where a redirect to a signed link is followed, with no credential.

use crate::origin::Origin;
use crate::pattern::matches_wildcards;

/// This domain is a public suffix because its hosts show what strangers have written. GitHub runs them all, so a link
/// stays with GitHub.
const GITHUB_CONTENT: &str = "githubusercontent.com";
/// Anybody can open an Azure account whose name starts so. The entry stands for those that GitHub lists at /meta.
const GITHUB_STORAGE: &str = "productionresultssa*.blob.core.windows.net";
const GITHUB_STORAGE_ACCOUNTS: usize = 20;

/// Reads the entries of `redirect_hosts`, and refuses a wildcard that could match a stranger's host.
pub fn parse_redirect_hosts(hosts: &[String]) -> Result<Vec<Origin>, &'static str> {
    let mut entries = Vec::new();
    for entry in hosts {
        match entry.trim() {
            GITHUB_STORAGE => {
                entries.extend(
                    (0..GITHUB_STORAGE_ACCOUNTS).map(|number| GITHUB_STORAGE.replace('*', &number.to_string())),
                );
            }
            other => entries.push(other.to_owned()),
        }
    }
    entries.iter().map(|entry| parse(entry)).collect()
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
    if !has_one_owner(&origin.host, &origin.host.replace('*', "x")) {
        return Err(
            "has `*` before a public suffix, such as co.uk or github.io, under which anybody can have a host. \
                    Name the hosts themselves, or a domain below the suffix",
        );
    }
    Ok(origin)
}

/// Whether `host`, which `pattern` matches, is in a registered domain that the pattern spells out. Under `*.amazonaws.com`,
/// for example, lies every stranger's bucket.
fn has_one_owner(pattern: &str, host: &str) -> bool {
    let Some((_, after_wildcard)) = pattern.rsplit_once('*') else { return true };
    let spelled_out = after_wildcard.split_once('.').map_or("", |(_, domain)| domain);
    spelled_out == GITHUB_CONTENT || psl::domain_str(host).is_some_and(|domain| domain.len() <= spelled_out.len())
}

pub(super) fn origin_if_named(named: &[Origin], url: &str) -> Option<Origin> {
    let origin = Origin::of(url.split('?').next()?).ok()?;
    let port_of = |origin: &Origin| origin.port.unwrap_or(if origin.https { 443 } else { 80 });
    let is_named = named.iter().any(|named| {
        named.https == origin.https
            && port_of(named) == port_of(&origin)
            && matches_wildcards(&named.host, &origin.host)
            && has_one_owner(&named.host, &origin.host)
    });
    is_named.then_some(origin)
}
