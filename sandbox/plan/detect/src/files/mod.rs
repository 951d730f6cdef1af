//! Where the keys are in a file's text. Only positions are given, so whoever replaces a key leaves the rest as it was.
//!
//! No format is parsed whole, since a file with a syntax error or a key in a comment must give up its keys too.

mod assignments;
mod format;
mod logins;
mod pem;
mod place;
mod xml;

use std::ops::Range;

pub use format::Format;
pub use pem::private_keys_in;
pub use place::KeyPlace;

use crate::named_value::is_placeholder;
use crate::random::is_made_up;
use crate::shapes;

/// Private keys, and keys whose form tells their kind and that nobody seems to have made up. For any text, source code too.
pub fn unmistakable_keys_in(text: &str) -> Vec<Range<usize>> {
    let mut keys = shaped_keys_in(text);
    keys.retain(|key| !is_made_up(&text[key.clone()]));
    keys.extend(private_keys_in(text));
    keys
}

/// All that seems to be a key in a file of settings. `is_known_name` tells further names under which any value is a key.
pub fn likely_keys_in<'a>(text: &'a str, format: Format, is_known_name: &dyn Fn(&str) -> bool) -> Vec<KeyPlace<'a>> {
    let mut keys = assignments::keys_in(text, format, is_known_name);
    keys.extend(xml::keys_in(text));
    let unnamed =
        [shaped_keys_in(text), private_keys_in(text), logins::in_urls(text), logins::by_position(text, format)];
    keys.extend(unnamed.into_iter().flatten().map(KeyPlace::unnamed));
    keys
}

fn shaped_keys_in(text: &str) -> Vec<Range<usize>> {
    shapes::tokens_in(text).filter(|key| !is_placeholder(&text[key.clone()])).collect()
}
