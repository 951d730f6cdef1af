//! Pointers to a list's next page. One that stood beside a cut list would lead past the rest of this page.

use protocol::json::{Json, members, push_member};

/// Not `null`, which would say that there is no next page.
const IN_ITS_PLACE: &str = "\"(see notice)\"";
const WORDS: [&str; 6] = ["next", "cursor", "continuation", "pagetoken", "page_token", "marker"];

/// For the name of a field or a header.
pub fn names_next_page(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    WORDS.iter().any(|word| name.contains(word)) || ["link", "after", "last_id"].contains(&name.as_str())
}

/// Lists are left as they are, since what their elements hold is data.
pub(crate) fn without_next_page(json: Json) -> Json {
    if json.text().starts_with('{') { Json::from_edited(in_object(json.text())) } else { json }
}

fn in_object(object: &str) -> String {
    let mut text = String::from("{");
    for member in members(object) {
        let may_point = member.value.starts_with(|first: char| first == '"' || first.is_ascii_digit());
        if member.value.starts_with('{') {
            push_member(&mut text, member.key, &in_object(member.value));
        } else if may_point && member.value != "\"\"" && names_next_page(&member.name()) {
            push_member(&mut text, member.key, IN_ITS_PLACE);
        } else {
            push_member(&mut text, member.key, member.value);
        }
    }
    text + "}"
}
