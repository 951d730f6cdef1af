//! Pointers to a list's next page. A pointer beside a cut list would lead past the rest of this page.

use protocol::json::{Json, members, push_member};

/// What replaces a pointer. It is not `null`, which would say that there is no next page.
const POINTER_REPLACEMENT: &str = "\"(see notice)\"";
const LONGEST_POINTER_BYTES: usize = 8 << 10;
/// Compact JSON has no line end, so a line end can hold the place of a list's elements.
pub(crate) const ELEMENTS_GO_HERE: &str = "\n";
const WORDS: [&str; 6] = ["next", "cursor", "continuation", "pagetoken", "page_token", "marker"];

/// Whether the name of a field or a header is that of a pointer to the next page.
pub fn names_next_page(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    WORDS.iter().any(|word| name.contains(word))
        || ["link", "after", "last_id", "lastevaluatedkey"].contains(&name.as_str())
}

/// Looks into no list, since what a list's elements hold is data.
pub(crate) fn without_next_page(json: Json) -> Json {
    if json.text().starts_with('{') { Json::from_edited(in_object(json.text())) } else { json }
}

fn in_object(object: &str) -> String {
    let mut text = String::from("{");
    for member in members(object) {
        if points_to_next_page(&member.name(), member.value) {
            push_member(&mut text, member.key, POINTER_REPLACEMENT);
        } else if member.value.starts_with('{') {
            push_member(&mut text, member.key, &in_object(member.value));
        } else {
            push_member(&mut text, member.key, member.value);
        }
    }
    text + "}"
}

fn points_to_next_page(name: &str, value: &str) -> bool {
    let is_data = value.len() > LONGEST_POINTER_BYTES || value.contains(ELEMENTS_GO_HERE);
    match value.as_bytes() {
        _ if is_data => false,
        b"null" | b"true" | b"false" | b"\"\"" | b"{}" => false,
        [b'[', ..] => name.eq_ignore_ascii_case("links") && value.contains("\"next\""),
        // An `offset` that is a string is a cursor. As a number, it says where this page starts.
        [b'"', ..] if name == "offset" => true,
        _ => names_next_page(name),
    }
}
