//! A JDK's `cacerts` with one more authority. The result is in the JKS format, which every JDK reads.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use yasna::models::ObjectIdentifier;
use yasna::{ASN1Result, BERReader, Tag};

/// The magic number and the version.
const JKS_START: [u8; 8] = [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2];
const TRUSTED_CERTIFICATE: [u8; 4] = [0, 0, 0, 2];
const DATE_BYTES: usize = 8;
/// A store ends in a checksum over its password, this phrase and its contents. `cacerts` has a well-known password.
const CHECKSUM_PHRASE: &[u8] = b"Mighty Aphrodite";
const PASSWORD: &str = "changeit";
/// The attribute of PKCS #12 that holds an entry's alias.
const FRIENDLY_NAME: [u64; 7] = [1, 2, 840, 113_549, 1, 9, 20];

#[derive(Debug, Clone, PartialEq, Eq)]
struct Entry {
    alias: Vec<u8>,
    certificate: Vec<u8>,
}

pub fn with_authority(store: &Path, certificate: &[u8]) -> Result<Vec<u8>> {
    ensure!(store.is_file(), "it is not a file");
    let mut entries = read(&std::fs::read(store)?).context(
        "it is encrypted, is damaged or holds a private key. \
         Convert its certificates with `keytool -importkeystore -deststoretype JKS`",
    )?;
    entries.push(Entry { alias: b"mcp-warden".into(), certificate: certificate.into() });
    write_jks(&entries)
}

/// JDKs come with JKS until version 17, and from then on with PKCS #12 that has no password.
fn read(store: &[u8]) -> Option<Vec<Entry>> {
    match store.strip_prefix(&JKS_START) {
        Some(rest) => read_jks(rest),
        None => read_pkcs12(store).ok(),
    }
}

fn read_jks(mut rest: &[u8]) -> Option<Vec<Entry>> {
    let count = take_number(&mut rest, 4)?;
    let mut entries = Vec::new();
    for _ in 0..count {
        rest = rest.strip_prefix(&TRUSTED_CERTIFICATE)?;
        let alias = take_field(&mut rest, 2)?;
        let _date = rest.split_off(..DATE_BYTES)?;
        let _kind = take_field(&mut rest, 2)?;
        entries.push(Entry { alias, certificate: take_field(&mut rest, 4)? });
    }
    Some(entries)
}

fn take_number(rest: &mut &[u8], bytes: usize) -> Option<usize> {
    Some(rest.split_off(..bytes)?.iter().fold(0, |number, byte| number << 8 | usize::from(*byte)))
}

/// A field that starts with its length.
fn take_field(rest: &mut &[u8], length_bytes: usize) -> Option<Vec<u8>> {
    let length = take_number(rest, length_bytes)?;
    rest.split_off(..length).map(<[u8]>::to_vec)
}

fn write_jks(entries: &[Entry]) -> Result<Vec<u8>> {
    let mut store = JKS_START.to_vec();
    store.extend(u32::try_from(entries.len())?.to_be_bytes());
    for Entry { alias, certificate } in entries {
        store.extend(TRUSTED_CERTIFICATE);
        store.extend(u16::try_from(alias.len())?.to_be_bytes());
        store.extend(alias);
        store.extend([0; DATE_BYTES]);
        store.extend(b"\0\x05X.509");
        store.extend(u32::try_from(certificate.len())?.to_be_bytes());
        store.extend(certificate);
    }
    let password: Vec<u8> = PASSWORD.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let checksum = digest(&SHA1_FOR_LEGACY_USE_ONLY, &[&password, CHECKSUM_PHRASE, &store].concat());
    store.extend(checksum.as_ref());
    Ok(store)
}

/// The structures are those of RFC 7292. An encrypted part or a private key has another shape, and is an error.
fn read_pkcs12(store: &[u8]) -> ASN1Result<Vec<Entry>> {
    let authenticated_safe = yasna::parse_ber(store, |pfx| {
        pfx.read_sequence(|fields| {
            let _version = fields.next().read_u8()?;
            let content = read_content(fields.next())?;
            let _mac = fields.read_optional(|mac| mac.read_der())?;
            Ok(content)
        })
    })?;
    let mut entries = Vec::new();
    for safe in yasna::parse_ber(&authenticated_safe, |safes| safes.collect_sequence_of(read_content))? {
        entries.extend(yasna::parse_ber(&safe, |bags| bags.collect_sequence_of(read_bag))?);
    }
    Ok(entries)
}

/// A `ContentInfo` or a `CertBag`: a type, and then bytes.
fn read_content(content: BERReader) -> ASN1Result<Vec<u8>> {
    content.read_sequence(|fields| {
        let _kind = fields.next().read_oid()?;
        fields.next().read_tagged(Tag::context(0), |bytes| bytes.read_bytes())
    })
}

fn read_bag(bag: BERReader) -> ASN1Result<Entry> {
    bag.read_sequence(|fields| {
        let _kind = fields.next().read_oid()?;
        let certificate = fields.next().read_tagged(Tag::context(0), read_content)?;
        let aliases = fields.next().collect_set_of(read_alias)?;
        Ok(Entry { alias: aliases.concat().concat().into(), certificate })
    })
}

/// Empty for any other attribute.
fn read_alias(attribute: BERReader) -> ASN1Result<Vec<String>> {
    attribute.read_sequence(|fields| {
        if fields.next().read_oid()? == ObjectIdentifier::from_slice(&FRIENDLY_NAME) {
            fields.next().collect_set_of(|name| name.read_bmp_string())
        } else {
            fields.next().read_der().map(|_| Vec::new())
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_that_is_cut_short_or_holds_a_key_is_not_read() {
        let entries = vec![Entry { alias: b"first [jdk]".into(), certificate: vec![7; 300] }; 2];
        let store = write_jks(&entries).unwrap();
        assert_eq!(read(&store), Some(entries));
        let checksum = store.len() - SHA1_FOR_LEGACY_USE_ONLY.output_len();
        assert!((0..checksum).all(|length| read(&store[..length]).is_none()));

        let mut with_key = store;
        with_key[JKS_START.len() + 7] = 1;
        assert_eq!(read(&with_key), None);
    }
}
