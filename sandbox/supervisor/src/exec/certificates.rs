//! The run's certificate authority, and the file that makes programs trust it.

use std::collections::{BTreeSet, HashSet};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use pem::{EncodeConfig, LineEnding, Pem};
use protocol::exec::{Identity, ServedPreset};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, date_time_ymd,
};
use tempfile::NamedTempFile;

use super::placeholders::random_hex;
use plan::Environment;

const BUNDLE_PREFIX: &str = "mcp-warden-trust-";
const LABEL: &str = "CERTIFICATE";

/// The authority of one run. It signs one certificate, and its key is then dropped.
pub struct Authority {
    certificate: Vec<u8>,
    pub identity: Identity,
}

impl Authority {
    /// `None` if no preset has an https:// URL.
    pub fn for_hosts_of(presets: &[ServedPreset]) -> Result<Option<Self>> {
        let endpoints = presets.iter().map(|preset| &preset.endpoint).filter(|endpoint| endpoint.https);
        let hosts: BTreeSet<String> = endpoints.map(|endpoint| endpoint.host.clone()).collect();
        if hosts.is_empty() {
            return Ok(None);
        }
        // A run inside another trusts both authorities, and tells them apart by name.
        let mut authority = parameters(Vec::new(), &format!("mcp-warden exec {}", random_hex(8)))?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let mut server = parameters(hosts.into_iter().collect(), "mcp-warden exec")?;
        server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python refuses a certificate without it.
        server.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let certificate = server.signed_by(&key, &issuer)?.der().to_vec();
        let identity = Identity { certificate, key: key.serialize_der().into() };
        Ok(Some(Self { certificate: issuer.der().to_vec(), identity }))
    }
}

/// Valid for at least eleven months. macOS refuses a certificate that lasts much over two years.
fn parameters(hosts: Vec<String>, name: &str) -> Result<CertificateParams> {
    let yesterday = TimeZone::UTC.to_datetime(Timestamp::now()).date().yesterday()?;
    let (year, month) = (i32::from(yesterday.year()), yesterday.month().try_into()?);
    let mut parameters = CertificateParams::new(hosts)?;
    parameters.not_before = date_time_ymd(year, month, 1);
    parameters.not_after = date_time_ymd(year + 1, month, 1);
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, name);
    Ok(parameters)
}

/// Most trust variables replace the system's certificates, so the file has those too, and the user's own.
/// The file holds nothing secret, and is deleted when it is dropped.
pub fn write_bundle(authority: Option<&Authority>, environment: &Environment) -> Result<NamedTempFile> {
    let mut files: BTreeSet<PathBuf> = environment.trusted_files().into_iter().map(Into::into).collect();
    files.extend(openssl_probe::probe().cert_file);
    let texts: Vec<String> = files.iter().filter_map(|file| textfile::read(file).ok().flatten()).collect();

    let mut bundle = authority.map(|authority| as_pem(&authority.certificate)).unwrap_or_default();
    // Every program parses the whole file at its start, so nothing is in it twice.
    let mut seen = HashSet::new();
    for certificate in texts.iter().flat_map(|text| certificates_in(text)) {
        if seen.insert(certificate.clone()) {
            bundle.push_str(&as_pem(&certificate));
        }
    }
    let file = tempfile::Builder::new().prefix(BUNDLE_PREFIX).suffix(".pem").tempfile();
    let mut file = file.context("cannot write a temporary file. Set TMPDIR to a directory that takes one")?;
    file.write_all(bundle.as_bytes())?;
    Ok(file)
}

/// The authority of an `exec` around this one, which comes first in that run's bundle.
pub fn of_enclosing_run(user: &Environment) -> Option<String> {
    let bundle = PathBuf::from(user.text("SSL_CERT_FILE")?);
    bundle.file_name()?.to_str()?.strip_prefix(BUNDLE_PREFIX)?;
    let text = textfile::read(&bundle).ok()??;
    certificates_in(&text).next().map(|authority| as_pem(&authority))
}

/// The certificates in a PEM file, as DER. A private key in the file is left out.
fn certificates_in(text: &str) -> impl Iterator<Item = Vec<u8>> {
    // The parser gives up at a damaged block, which must not cost the file's other certificates.
    let parts = text.split_inclusive("-----END CERTIFICATE-----");
    let blocks = parts.flat_map(|part| pem::parse_many(part).unwrap_or_default());
    blocks.filter(|block| block.tag() == LABEL).map(Pem::into_contents)
}

fn as_pem(certificate: &[u8]) -> String {
    pem::encode_config(&Pem::new(LABEL, certificate), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_gives_its_certificates_however_it_was_saved() {
        let (first, second) = (as_pem(&[1; 100]), as_pem(&[2; 100]));
        let key = pem::encode(&Pem::new("PRIVATE KEY", [3; 100]));
        let damaged = first.replace("AQ", "*");
        for text in [
            format!("{first}{second}"),
            format!("{first}{second}").replace('\n', "\r\n"),
            format!("\u{feff}{first}\u{feff}{second}"),
            format!("# Issuer: first\n{first}\nsubject=second\n{second}The end"),
            format!("{}{second}", first.trim_end()),
            format!("{key}{first}{key}{second}"),
            format!("{first}{damaged}{second}"),
        ] {
            assert_eq!(certificates_in(&text).collect::<Vec<_>>(), [[1; 100], [2; 100]], "{text}");
        }
    }
}
