//! A host's entries in `known_hosts`, and judging the key that it shows. There is no trust on first use.

use policy::{Login, matches_wildcards};
use protocol::failure::{Code, Failure};
use protocol::text::shell_word;
use ring::hmac;
use russh::keys::ssh_key::known_hosts::{Entry, HostPatterns, Marker};
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKeyOrCertificate};

#[derive(Clone, Default)]
pub(crate) struct HostKeys {
    host: String,
    trusted: Vec<KeyData>,
    authorities: Vec<KeyData>,
    revoked: Vec<KeyData>,
    /// Another key is then unknown, and not changed: the other port may lead to another machine.
    are_of_default_port: bool,
    fix: String,
}

impl HostKeys {
    /// Lines that cannot be read are passed over, as OpenSSH does.
    pub fn recorded(known_hosts: &str, path: &str, login: &Login) -> Self {
        let host = login.host.to_ascii_lowercase();
        let name = if login.port == 22 { host.clone() } else { format!("[{host}]:{}", login.port) };
        let fix = format!(
            "Check that with the host's administrator, add the key with `ssh-keyscan -p {} {host} >> {}`, \
             and run `mcp-warden preset confirm`",
            login.port,
            shell_word(path)
        );
        let mut keys = Self { host: host.clone(), fix, ..Self::default() };
        keys.add_entries(known_hosts, &name);
        // As OpenSSH does, for a port that has no entry of its own.
        if keys.trusted.is_empty() && keys.authorities.is_empty() && name != host {
            keys.add_entries(known_hosts, &host);
            keys.are_of_default_port = true;
        }
        keys
    }

    fn add_entries(&mut self, known_hosts: &str, name: &str) {
        for line in known_hosts.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
            let fields: Vec<&str> = line.split_whitespace().take(if line.starts_with('@') { 4 } else { 3 }).collect();
            let Some(entry) = fields.join(" ").parse::<Entry>().ok().filter(|entry| names(entry.host_patterns(), name))
            else {
                continue;
            };
            let list = match entry.marker() {
                None => &mut self.trusted,
                Some(Marker::CertAuthority) => &mut self.authorities,
                Some(Marker::Revoked) => &mut self.revoked,
            };
            list.push(entry.public_key().key_data().clone());
        }
    }

    /// For the seal. The file's order and its other hosts do not matter.
    pub fn fingerprints(&self) -> String {
        let lists = [("key", &self.trusted), ("authority", &self.authorities), ("revoked", &self.revoked)];
        let mut lines = std::collections::BTreeSet::new();
        for (kind, keys) in lists {
            lines.extend(keys.iter().map(|key| format!("{kind} {}\n", fingerprint(key))));
        }
        lines.into_iter().collect()
    }

    /// The recorded kinds of key come first, or the host might show one that we cannot judge. SHA-1 is never offered.
    pub fn preferences(&self) -> russh::Preferred {
        let mut kinds: Vec<Algorithm> = russh::Preferred::DEFAULT
            .key
            .iter()
            .filter(|kind| **kind != Algorithm::Rsa { hash: None })
            .cloned()
            .collect();
        kinds.sort_by_key(|kind| {
            !self.trusted.iter().any(|key| key.algorithm() == *kind || (key.is_rsa() && kind.clone().is_rsa()))
        });
        let certified = if self.authorities.is_empty() { Vec::new() } else { kinds.clone() };
        russh::Preferred { key: kinds.into(), host_key_certificates: certified.into(), ..russh::Preferred::DEFAULT }
    }

    pub fn verify(&self, shown: &PublicKeyOrCertificate) -> Result<(), Failure> {
        let (key, certificate) = match shown {
            PublicKeyOrCertificate::PublicKey { key, .. } => (key.key_data(), None),
            PublicKeyOrCertificate::Certificate(certificate) => (certificate.public_key(), Some(certificate)),
        };
        let host = &self.host;
        let shown = format!("{} {}", key.algorithm(), fingerprint(key));
        let is_revoked = self.revoked.contains(key)
            || certificate.is_some_and(|certificate| self.revoked.contains(certificate.signature_key()));
        let is_trusted =
            self.trusted.contains(key) || certificate.is_some_and(|certificate| self.accepts_certificate(certificate));
        let fix = &self.fix;
        let reason = if is_revoked {
            format!(
                "the host key of {host} ({shown}) or its authority is marked @revoked in known_hosts. The host needs a new key"
            )
        } else if is_trusted {
            return Ok(());
        } else if certificate.is_some() {
            format!(
                "the host certificate of {host} has expired, names no host, or is for another name or authority. Its key is {shown}. {fix}"
            )
        } else if self.trusted.is_empty() || self.are_of_default_port {
            format!("the host key of {host} is unknown. It shows {shown}. {fix}")
        } else {
            format!("the host key of {host} has CHANGED, which may be an attack. It now shows {shown}. {fix}")
        };
        Err(Failure::new(Code::UntrustedHost, reason))
    }

    fn accepts_certificate(&self, certificate: &Certificate) -> bool {
        let authorities: Vec<_> = self.authorities.iter().map(fingerprint).collect();
        let principals = certificate.valid_principals();
        certificate.validate_at(jiff::Timestamp::now().as_second().unsigned_abs(), &authorities).is_ok()
            && certificate.signature().algorithm() != Algorithm::Rsa { hash: None }
            && certificate.cert_type().is_host()
            && certificate.critical_options().is_empty()
            && principals.iter().any(|principal| matches_wildcards(principal, &self.host))
    }
}

impl russh::client::Handler for HostKeys {
    type Error = anyhow::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> anyhow::Result<bool> {
        self.verify(shown)?;
        Ok(true)
    }
}

fn fingerprint(key: &KeyData) -> russh::keys::ssh_key::Fingerprint {
    key.fingerprint(HashAlg::Sha256)
}

fn names(patterns: &HostPatterns, name: &str) -> bool {
    match patterns {
        HostPatterns::HashedName { salt, hash } => {
            hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes(), hash).is_ok()
        }
        HostPatterns::Patterns(patterns) => {
            let excludes =
                |pattern: &String| pattern.strip_prefix('!').is_some_and(|pattern| matches_wildcards(pattern, name));
            patterns.iter().any(|pattern| matches_wildcards(pattern, name)) && !patterns.iter().any(excludes)
        }
    }
}
