//! Where a URL leads, and whether a secret may be sent there.

use std::net::IpAddr;

#[derive(Debug, Clone)]
pub struct Origin {
    pub https: bool,
    pub host: String,
    /// `None` for the scheme's default port.
    pub port: Option<u16>,
}

impl Origin {
    /// Accepts a URL that a secret may be sent to: https, or http on loopback.
    pub fn of(url: &str) -> Result<Self, &'static str> {
        let origin = Self::of_any(url)?;
        if !origin.https && !is_loopback(&origin.host) {
            return Err("must start with https:// (http:// is for loopback addresses only)");
        }
        Ok(origin)
    }

    /// Accepts a URL that the server at this origin has named. A remote server may not lead us to this machine.
    pub fn of_referral(&self, url: &str) -> Result<Self, &'static str> {
        let origin = Self::of(url.split_once('?').map_or(url, |(address, _)| address))?;
        if origin.is_loopback() && !self.is_loopback() {
            return Err("is on this machine, and the server is not");
        }
        Ok(origin)
    }

    /// Accepts plain http to any host too, so it is not for a URL that gets a secret.
    pub fn of_any(url: &str) -> Result<Self, &'static str> {
        const EXPECTED: &str = "must be a URL such as https://api.example.com/v1";
        let uri: http::Uri = url.parse().map_err(|_| EXPECTED)?;
        let authority = uri.authority().filter(|authority| !authority.host().is_empty()).ok_or(EXPECTED)?;
        if authority.as_str().contains('@') {
            return Err("must not hold a user name or password: store the password with `mcp-warden secret add`");
        }
        if url.contains(['?', '#']) || !url.is_ascii() {
            return Err("must be plain ASCII, with no query or fragment");
        }
        if authority.port_u16().is_none() && authority.as_str() != authority.host() {
            return Err("has a port that is not a number from 0 to 65535");
        }
        let https = match uri.scheme_str().map(str::to_ascii_lowercase).as_deref() {
            Some("https") => true,
            Some("http") => false,
            _ => return Err(EXPECTED),
        };
        Ok(Self {
            https,
            host: authority.host().trim_matches(['[', ']']).to_ascii_lowercase(),
            port: authority.port_u16(),
        })
    }

    /// The host, and the port if the URL states one.
    pub fn host_and_port(&self) -> String {
        self.port.map_or_else(|| self.host.clone(), |port| format!("{}:{port}", self.host))
    }

    pub fn is_loopback(&self) -> bool {
        is_loopback(&self.host)
    }
}

pub(crate) fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
