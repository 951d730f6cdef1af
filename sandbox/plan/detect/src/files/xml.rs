//! Keys in XML: `<password>…</password>` as Maven has it, and `<add key="Password" value="…"/>` as NuGet has it.

use super::assignments::{is_key, without_scheme};
use super::place::{KeyPlace, range_of};
use crate::named_value::is_placeholder;
use crate::names::{Purpose, is_key_name};

pub(super) fn keys_in(text: &str) -> Vec<KeyPlace<'_>> {
    let mut keys = Vec::new();
    // As in `<name>Private-Token</name><value>…</value>`.
    let mut announced = "";
    for (at, _) in text.match_indices('<') {
        let Some(tag) = text[at + 1..].split('<').next().and_then(|rest| Some(rest.split_once('>')?.0)) else {
            continue;
        };
        let element = tag.split_whitespace().next().unwrap_or_default();
        let content = content_of(&text[range_of(tag, text).end + 1..]);
        let (name, value) = match (attribute(tag, "key").or(attribute(tag, "name")), attribute(tag, "value")) {
            (Some(name), Some(value)) => (name, value),
            _ if element.starts_with('/') => continue,
            (Some(name), None) => (name, content),
            _ if element == "value" => (announced, content),
            _ => (element, content),
        };
        if matches!(element, "name" | "key") {
            announced = content;
            continue;
        }
        let value = without_scheme(value);
        // Maven's encrypted passwords are in braces, which elsewhere mark a reference.
        let is_in_braces = value.starts_with('{') && is_key_name(name, Purpose::Withhold) && !is_placeholder(value);
        if is_in_braces || is_key(name, value) {
            keys.push(KeyPlace { range: range_of(value, text), name });
        }
    }
    keys
}

/// The text of an element that has no other in it. `rest` starts after its tag.
fn content_of(rest: &str) -> &str {
    const START: &str = "<![CDATA[";
    let data = rest.trim_start().strip_prefix(START).and_then(|data| data.split(START).next());
    let in_cdata = data.and_then(|data| Some(data.split_once("]]>")?.0));
    let plain = || rest.split_once('<').filter(|(_, next)| next.starts_with('/')).map(|(content, _)| content.trim());
    in_cdata.or_else(plain).unwrap_or(&rest[..0])
}

fn attribute<'a>(tag: &'a str, name: &str) -> Option<&'a str> {
    ['"', '\''].into_iter().find_map(|quote| tag.split_once(&format!(" {name}={quote}"))?.1.split(quote).next())
}
