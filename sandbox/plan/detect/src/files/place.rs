//! Positions in a text.

use std::ops::Range;

/// A key in a text. Keys may overlap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyPlace<'a> {
    pub range: Range<usize>,
    /// The name that the key is kept under, or nothing.
    pub name: &'a str,
}

impl KeyPlace<'_> {
    pub fn unnamed(range: Range<usize>) -> Self {
        Self { range, name: "" }
    }
}

/// Where `part`, which is a slice of `text`, lies in it.
pub(super) fn range_of(part: &str, text: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}
