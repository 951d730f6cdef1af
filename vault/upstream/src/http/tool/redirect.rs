//! Following a redirect to a host in `redirect_hosts`. The request that follows has no credential of any kind.

use anyhow::{Context, Result};
use http::header::{ACCEPT, ACCEPT_ENCODING, LOCATION, RANGE, USER_AGENT};
use http::{Request, Response};
use hyper::body::Incoming;
use policy::HttpDestination;
use url::Url;

use crate::call::Call;
use crate::http::client::{Client, whole_body};
use crate::http::outgoing::Outgoing;

const MOST_REDIRECTS: usize = 5;

/// The last reply, and why it was not followed if it is a redirect to another host.
pub(in crate::http) async fn follow(
    call: &Call<'_>,
    destination: &HttpDestination,
    outgoing: &Outgoing<'_>,
    mut response: Response<Incoming>,
) -> Result<(Response<Incoming>, Option<String>)> {
    if !response.status().is_redirection() {
        return Ok((response, None));
    }
    let mut current = Url::parse(&outgoing.head.url(&destination.base_url)).ok();
    for followed in 0..MOST_REDIRECTS {
        let only_reads = followed > 0 || matches!(outgoing.head.method.as_str(), "GET" | "HEAD");
        let Some(url) = current.as_ref().and_then(|current| location(&response, current, only_reads)) else {
            return Ok((response, None));
        };
        let Some(origin) = destination.redirect_origin(url.as_str()) else {
            let is_elsewhere = url.host_str().is_some_and(|host| !host.eq_ignore_ascii_case(&destination.origin.host));
            let notice = "The redirect was not followed: its host is not in the preset's `redirect_hosts`.";
            return Ok((response, is_elsewhere.then(|| notice.to_owned())));
        };
        if !call.secrets.redactor().places_in(url.as_str().as_bytes()).is_empty() {
            return Ok((response, Some("The redirect was not followed: its link holds the preset's key.".to_owned())));
        }
        let keyless = HttpDestination { client_certificate: None, ..destination.clone() };
        let client = Client::new(call, &keyless, &origin)?;
        let first = outgoing.build(&destination.base_url, ())?;
        let method = if first.method() == "HEAD" { "HEAD" } else { "GET" };
        let mut request = Request::builder().method(method).uri(url.as_str()).body(whole_body(&[]))?;
        for name in [ACCEPT, ACCEPT_ENCODING, RANGE, USER_AGENT] {
            request.headers_mut().extend(first.headers().get(&name).map(|value| (name, value.clone())));
        }
        let sent = client.send(request).await.map_err(anyhow::Error::from);
        response = sent.with_context(|| format!("redirected to {}", origin.host))?;
        current = Some(url);
    }
    let goes_on = response.status().is_redirection();
    Ok((response, goes_on.then(|| format!("The redirect was not followed: there were {MOST_REDIRECTS} before it."))))
}

/// Where the reply says to look, unless that would mean sending a write again.
fn location<B>(response: &Response<B>, current: &Url, only_reads: bool) -> Option<Url> {
    let status = response.status().as_u16();
    if !(status == 303 || (only_reads && matches!(status, 301 | 302 | 307 | 308))) {
        return None;
    }
    let mut url = current.join(str::from_utf8(response.headers().get(LOCATION)?.as_bytes()).ok()?).ok()?;
    url.set_fragment(None);
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_follows_only_see_other() {
        let current = Url::parse("https://api.test/a/b?c").unwrap();
        for (status, header, after_read, after_write) in [
            (303, "https://files.test/x?y#z", Some("https://files.test/x?y"), Some("https://files.test/x?y")),
            (301, "/x", Some("https://api.test/x"), None),
            (302, "x", Some("https://api.test/a/x"), None),
            (307, "//files.test/x", Some("https://files.test/x"), None),
            (308, "../x", Some("https://api.test/x"), None),
            (300, "/x", None, None),
            (304, "/x", None, None),
            (201, "/x", None, None),
            (303, "https://[", None, None),
        ] {
            let response = Response::builder().status(status).header(LOCATION, header).body(()).unwrap();
            for (only_reads, expected) in [(true, after_read), (false, after_write)] {
                let found = location(&response, &current, only_reads);
                assert_eq!(found.as_ref().map(Url::as_str), expected, "{status} {header}");
            }
        }
    }
}
