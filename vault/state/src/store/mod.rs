//! Where secrets rest: the keychain, or an encrypted file.

mod backend;
mod encrypted;
mod file;
pub mod kernel;
pub mod key;
pub mod keychain;
mod one_line;
mod open;
pub mod original;
mod root;
mod store_file;

pub use backend::Backend;
pub use encrypted::Encrypted;
pub use file::{change_passphrase, open_with_passphrase};
pub use open::Store;
pub use root::Root;
pub use store_file::{StoreFile, StoreKind, store_kind};
