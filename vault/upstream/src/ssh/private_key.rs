//! Reading a private key. The libraries' own errors are not passed on, since they may quote the key.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, KeyIvInit};
use aes::{Aes128, Aes192, Aes256};
use md5::{Digest, Md5};
use pem::Pem;
use protocol::failure::{Code, Failure};
use russh::keys::{Error, PrivateKey, decode_secret_key};
use zeroize::{Zeroize, Zeroizing};

/// Names the cipher and the IV in OpenSSL's legacy encrypted form, which `ssh-keygen -m PEM` writes.
const LEGACY_ENCRYPTION_HEADER: &str = "DEK-Info";
const ENCRYPTED_PKCS8_LABEL: &str = "ENCRYPTED PRIVATE KEY";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum KeyError {
    NotAKey,
    NeedsPassphrase,
    WrongPassphrase,
    UnsupportedCipher,
}

impl From<KeyError> for Failure {
    fn from(error: KeyError) -> Self {
        let reason = match error {
            KeyError::NotAKey => {
                "it is not a private key in OpenSSH or PEM form. Store the whole file: mcp-warden secret add NAME < FILE. \
                 A password is named in `password_secret` instead"
            }
            KeyError::NeedsPassphrase => {
                "the key is encrypted. Store its passphrase as a secret, and name that in `passphrase_secret`"
            }
            KeyError::WrongPassphrase => "it is not a private key that `passphrase_secret` opens",
            KeyError::UnsupportedCipher => {
                "the key is encrypted with another cipher than AES. Rewrite it with `ssh-keygen -p -f FILE`, and store it again"
            }
        };
        Self::new(Code::UnusableSecret, reason)
    }
}

pub(super) fn decode(text: &str, passphrase: Option<&str>) -> Result<PrivateKey, KeyError> {
    let text = text.trim();
    let error = match decode_secret_key(text, None) {
        Ok(key) => return Ok(key),
        Err(error) => error,
    };
    let blocks = pem::parse_many(text).unwrap_or_default();
    let legacy = blocks.iter().find_map(|block| Some((block, block.headers().get(LEGACY_ENCRYPTION_HEADER)?)));
    let Some(passphrase) = passphrase else {
        let is_encrypted = matches!(error, Error::KeyIsEncrypted)
            || legacy.is_some()
            || blocks.iter().any(|block| block.tag() == ENCRYPTED_PKCS8_LABEL);
        return Err(if is_encrypted { KeyError::NeedsPassphrase } else { KeyError::NotAKey });
    };
    if let Some((block, encryption)) = legacy {
        return decode_legacy(block, encryption, passphrase);
    }
    decode_secret_key(text, Some(passphrase)).map_err(|error| match error {
        Error::CouldNotReadKey => KeyError::NotAKey,
        _ => KeyError::WrongPassphrase,
    })
}

/// The SSH library reads the legacy form only for RSA under AES-128, so the block is decrypted here.
fn decode_legacy(block: &Pem, encryption: &str, passphrase: &str) -> Result<PrivateKey, KeyError> {
    let (cipher, iv) = encryption.split_once(',').ok_or(KeyError::NotAKey)?;
    let iv = hex::decode(iv).map_err(|_| KeyError::NotAKey)?;
    let salt = iv.get(..8).ok_or(KeyError::NotAKey)?;

    // The format's key: MD5 of the passphrase and the salt, and then of that hash with both again.
    let hash_after =
        |earlier: &[u8]| Md5::new().chain_update(earlier).chain_update(passphrase).chain_update(salt).finalize();
    let first = hash_after(&[]);
    let key = Zeroizing::new([first, hash_after(&first)].concat());
    let mut bytes = Zeroizing::new(block.contents().to_vec());
    let der = match cipher {
        "AES-128-CBC" => decrypt::<cbc::Decryptor<Aes128>>(&key[..16], &iv, &mut bytes),
        "AES-192-CBC" => decrypt::<cbc::Decryptor<Aes192>>(&key[..24], &iv, &mut bytes),
        "AES-256-CBC" => decrypt::<cbc::Decryptor<Aes256>>(&key, &iv, &mut bytes),
        _ => return Err(KeyError::UnsupportedCipher),
    };
    let decrypted = Pem::new(block.tag(), der.ok_or(KeyError::WrongPassphrase)?);
    let text = Zeroizing::new(pem::encode(&decrypted));
    decrypted.into_contents().zeroize();
    decode_secret_key(&text, None).map_err(|_| KeyError::WrongPassphrase)
}

fn decrypt<'a, Mode: KeyIvInit + BlockModeDecrypt>(key: &[u8], iv: &[u8], bytes: &'a mut [u8]) -> Option<&'a [u8]> {
    Mode::new_from_slices(key, iv).ok()?.decrypt_padded::<Pkcs7>(bytes).ok()
}
