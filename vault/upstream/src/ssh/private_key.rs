//! Reading a private key. The libraries' own errors are not passed on, as they may quote it.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, KeyIvInit};
use aes::{Aes128, Aes192, Aes256};
use anyhow::{Context, Result, anyhow, bail};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest, Md5};
use redact::Secret;
use russh::keys::{Error, PrivateKey, decode_secret_key};
use zeroize::Zeroizing;

const NEEDS_PASSPHRASE: &str =
    "the key is encrypted. Store its passphrase as a secret, and name that in `passphrase_secret`";
const WRONG_PASSPHRASE: &str = "it is not a private key that `passphrase_secret` opens";
const NO_KEY: &str = "it is not a private key in OpenSSH or PEM form. Store the whole file: mcp-warden secret add NAME < FILE. \
    A password is named in `password_secret` instead";
/// The header of OpenSSL's older form, which `ssh-keygen -m PEM` writes.
const OLDER_ENCRYPTION: &str = "DEK-Info:";

pub(super) fn decode(text: &Secret, passphrase: Option<&Secret>) -> Result<PrivateKey> {
    let (text, passphrase) = (text.expose().trim(), passphrase.map(Secret::expose));
    if let Some(header) = text.lines().find_map(|line| line.strip_prefix(OLDER_ENCRYPTION)) {
        let plain = decrypt_older_form(text, header.trim(), passphrase.context(NEEDS_PASSPHRASE)?)?;
        return decode_secret_key(&plain, None).map_err(|_| anyhow!(WRONG_PASSPHRASE));
    }
    match (decode_secret_key(text, None), passphrase) {
        (Ok(key), _) => Ok(key),
        (Err(_), Some(_)) if text.contains("PRIVATE KEY") || text.starts_with("PuTTY") => {
            decode_secret_key(text, passphrase).map_err(|_| anyhow!(WRONG_PASSPHRASE))
        }
        (Err(error), None) if matches!(error, Error::KeyIsEncrypted) || text.contains("ENCRYPTED") => {
            bail!(NEEDS_PASSPHRASE)
        }
        (Err(_), _) => bail!(NO_KEY),
    }
}

/// The same key in PEM form, unencrypted. The SSH library reads this form only for RSA under AES-128.
fn decrypt_older_form(text: &str, header: &str, passphrase: &str) -> Result<Zeroizing<String>> {
    let (cipher, iv) = header.split_once(',').context(NO_KEY)?;
    let iv = hex::decode(iv).ok().filter(|iv| iv.len() >= 8).context(NO_KEY)?;
    let (marks, body): (Vec<&str>, Vec<&str>) =
        text.lines().map(str::trim).filter(|line| !line.contains(':')).partition(|line| line.starts_with("-----"));
    let [.., begin, end] = marks[..] else { bail!(NO_KEY) };
    let mut bytes = Zeroizing::new(STANDARD.decode(body.concat()).ok().context(NO_KEY)?);

    // The format's key: MD5 of the passphrase and the start of the IV, and then of that hash with both again.
    let hash_after =
        |earlier: &[u8]| Md5::new().chain_update(earlier).chain_update(passphrase).chain_update(&iv[..8]).finalize();
    let first = hash_after(&[]);
    let key = Zeroizing::new([first, hash_after(&first)].concat());
    let plain = match cipher {
        "AES-128-CBC" => decrypt::<cbc::Decryptor<Aes128>>(&key[..16], &iv, &mut bytes),
        "AES-192-CBC" => decrypt::<cbc::Decryptor<Aes192>>(&key[..24], &iv, &mut bytes),
        "AES-256-CBC" => decrypt::<cbc::Decryptor<Aes256>>(&key, &iv, &mut bytes),
        _ => bail!(
            "the key is encrypted with another cipher than AES. Rewrite it with `ssh-keygen -p -f FILE`, and store it again"
        ),
    };
    let encoded = Zeroizing::new(STANDARD.encode(plain.context(WRONG_PASSPHRASE)?));
    Ok(Zeroizing::new([begin, &encoded, end].join("\n")))
}

fn decrypt<'a, Mode: KeyIvInit + BlockModeDecrypt>(key: &[u8], iv: &[u8], bytes: &'a mut [u8]) -> Option<&'a [u8]> {
    Mode::new_from_slices(key, iv).ok()?.decrypt_padded::<Pkcs7>(bytes).ok()
}
