//! NSS's certificate database, `cert9.db`, from which Chromium takes the authorities that a user has added.
//!
//! It is one SQLite table, with a row for each PKCS #11 object. A column is named after its attribute's number.

use std::path::Path;

use anyhow::Result;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rusqlite::{Connection, params_from_iter};

use crate::exec::certificates::Authority;

/// NSS fails on an attribute that has no column.
const COLUMNS: &str = "\
    a0, a1, a2, a3, a10, a11, a12, a80, a81, a82, a83, a84, a85, a86, a87, a88, a89, a8a, a8b, a90, a100, a101, \
    a102, a103, a104, a105, a106, a107, a108, a109, a10a, a10b, a10c, a110, a111, a120, a121, a122, a123, a124, \
    a125, a126, a127, a128, a129, a130, a131, a132, a133, a134, a160, a161, a162, a163, a164, a165, a166, a170, \
    a180, a181, a200, a201, a202, a210, a300, a301, a302, a400, a401, a402, a403, a404, a405, a406, a480, a481, \
    a482, a500, a501, a502, a503, a40000211, a40000212, a80000001, ace534351, ace534352, ace534353, ace534354, \
    ace534355, ace534356, ace534357, ace534358, ace534364, ace534365, ace534366, ace534367, ace534368, ace534369, \
    ace534373, ace534374, ace536351, ace536352, ace536353, ace536354, ace536355, ace536356, ace536357, ace536358, \
    ace536359, ace53635a, ace53635b, ace53635c, ace53635d, ace53635e, ace53635f, ace536360, ace5363b4, ace5363b5, \
    ad5a0db00";

const CLASS: &str = "a0";
const IS_ON_TOKEN: &str = "a1";
const IS_PRIVATE: &str = "a2";
const LABEL: &str = "a3";
const VALUE: &str = "a11";
const CERTIFICATE_TYPE: &str = "a80";
const ISSUER: &str = "a81";
const SERIAL_NUMBER: &str = "a82";
const SUBJECT: &str = "a101";
const TRUST_FOR_SERVERS: &str = "ace536358";
const TRUST_FOR_CLIENTS: &str = "ace536359";
const TRUST_FOR_CODE: &str = "ace53635a";
const TRUST_FOR_MAIL: &str = "ace53635b";
const IS_STEP_UP_APPROVED: &str = "ace536360";
const CERTIFICATE_SHA1: &str = "ace5363b4";

const CLASS_CERTIFICATE: &[u8] = &1_u32.to_be_bytes();
const CLASS_TRUST: &[u8] = &0xce53_4353_u32.to_be_bytes();
const X509: &[u8] = &0_u32.to_be_bytes();
const TRUSTED_AUTHORITY: &[u8] = &0xce53_4352_u32.to_be_bytes();
const MUST_BE_VERIFIED: &[u8] = &0xce53_4353_u32.to_be_bytes();

/// `file` is a database of NSS, or is empty.
pub fn add_authority(file: &Path, authority: &Authority) -> Result<()> {
    let (name, serial_number) = (authority.subject(), authority.serial_number());
    let hash = digest(&SHA1_FOR_LEGACY_USE_ONLY, &authority.certificate);
    let common: [(&str, &[u8]); _] =
        [(IS_ON_TOKEN, &[1]), (IS_PRIVATE, &[0]), (ISSUER, &name), (SERIAL_NUMBER, &serial_number)];
    let certificate: [(&str, &[u8]); _] = [
        (CLASS, CLASS_CERTIFICATE),
        (LABEL, b"mcp-warden"),
        (CERTIFICATE_TYPE, X509),
        (SUBJECT, &name),
        (VALUE, &authority.certificate),
    ];
    let trust: [(&str, &[u8]); _] = [
        (CLASS, CLASS_TRUST),
        (CERTIFICATE_SHA1, hash.as_ref()),
        (TRUST_FOR_SERVERS, TRUSTED_AUTHORITY),
        (TRUST_FOR_CLIENTS, MUST_BE_VERIFIED),
        (TRUST_FOR_CODE, MUST_BE_VERIFIED),
        (TRUST_FOR_MAIL, MUST_BE_VERIFIED),
        (IS_STEP_UP_APPROVED, &[0]),
    ];

    let database = Connection::open(file)?;
    // The file lasts for one run, so nothing waits for the disk.
    database.execute_batch(&format!(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;
         CREATE TABLE IF NOT EXISTS nssPublic (id PRIMARY KEY UNIQUE ON CONFLICT ABORT, {COLUMNS})"
    ))?;
    for (id, attributes) in [(1, &certificate[..]), (2, &trust[..])] {
        let (columns, values): (Vec<&str>, Vec<&[u8]>) = common.iter().chain(attributes).copied().unzip();
        let (columns, marks) = (columns.join(", "), ", ?".repeat(values.len()));
        let insert = format!("INSERT OR REPLACE INTO nssPublic (id, {columns}) VALUES ({id}{marks})");
        database.execute(&insert, params_from_iter(values))?;
    }
    Ok(database.execute_batch("COMMIT")?)
}
