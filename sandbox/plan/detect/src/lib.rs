//! Telling a key from other text, by its form and by the name that it is kept under. No I/O.
//!
//! Three files hold what is known: `shapes.rs` the kinds of key, `names.rs` the words in a key's name, and `random.rs`
//! what looks random. The other files apply that to a kind of text: a named value, a line of a settings file, a
//! whole file, the config's own URLs and arguments, and the inside of a stored secret.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

mod embedded;
mod files;
mod inline;
mod lines;
mod named_value;
mod names;
mod random;
mod shapes;

pub use embedded::secrets_in;
pub use files::{Format, KeyPlace, likely_keys_in, private_keys_in, unmistakable_keys_in};
pub use inline::{InlineKeys, NOT_SHOWN};
pub use lines::{holds_key, is_secret};
pub use named_value::{Confidence, Detected, detect, is_placeholder, known_key, stored_key};
pub use names::{Purpose, is_key_name, key_words};
pub use random::{could_only_be_a_key, is_guessable, is_token, looks_like_a_key};
pub use shapes::start_of_its_kind;
