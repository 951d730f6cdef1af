//! Adding to and removing from a TOML array, so that its layout and its comments stay.
//!
//! The parser keeps a comment with the item that follows it, even a comment at the end of the previous item's line.

use toml_edit::{Array, RawString, Value};

/// Appends the item, on a line of its own if the last item is on a line of its own.
pub fn push(array: &mut Array, mut item: Value) {
    let before_last = array.iter().last().map(|last| text_of(last.decor().prefix())).unwrap_or_default();
    let after_last = take_end(array);
    let indent = match before_last.rsplit_once('\n') {
        Some((_, indent)) => indent,
        None if after_last.contains('\n') => "  ",
        None => {
            item.decor_mut().set_prefix(if array.is_empty() { "" } else { " " });
            array.push_formatted(item);
            return array.set_trailing(after_last);
        }
    };
    let (comments, end) = match after_last.rsplit_once('\n') {
        Some((comments, before_bracket)) => (comments, format!("\n{before_bracket}")),
        None => ("", after_last.clone()),
    };
    item.decor_mut().set_prefix(format!("{comments}\n{indent}"));
    array.push_formatted(item);
    array.set_trailing(end);
}

pub fn remove(array: &mut Array, index: usize) {
    if index >= array.len() {
        return;
    }
    let end = take_end(array);
    array.set_trailing(end);
    let removed = array.remove(index);
    let before = text_of(removed.decor().prefix());
    let after = text_of(removed.decor().suffix());
    let following = match array.get(index) {
        Some(next) => text_of(next.decor().prefix()),
        None => text_of(Some(array.trailing())),
    };
    let gap = join_gaps(&before, &format!("{after}{following}"), index < array.len());
    match array.get_mut(index) {
        Some(next) => next.decor_mut().set_prefix(gap),
        None => array.set_trailing(gap),
    }
}

/// What stands between two neighbours once the item between them is gone.
fn join_gaps(before: &str, after: &str, has_next: bool) -> String {
    let is_only_a_line_end = after.trim_start_matches([' ', '\t']).starts_with('\n');
    match before.rsplit_once('\n') {
        Some((earlier_lines, _indent)) if is_only_a_line_end => {
            format!("{earlier_lines}{}", after.trim_start_matches([' ', '\t']))
        }
        Some(_) => format!("{before}{}", after.trim_start_matches([' ', '\t'])),
        None if after.contains('\n') || !has_next => after.to_owned(),
        None => before.to_owned(),
    }
}

/// Takes out the text between the last item and the closing bracket, except for a comma.
fn take_end(array: &mut Array) -> String {
    let mut end = String::new();
    if let Some(last) = array.iter_mut().last() {
        end = text_of(last.decor().suffix());
        last.decor_mut().set_suffix("");
    }
    end + &text_of(Some(array.trailing()))
}

fn text_of(raw: Option<&RawString>) -> String {
    raw.and_then(RawString::as_str).unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(array: &str, edit: impl FnOnce(&mut Array)) -> String {
        let mut document: toml_edit::DocumentMut = format!("a = {array}\n").parse().unwrap();
        edit(document["a"].as_array_mut().unwrap());
        document.to_string().trim_start_matches("a = ").trim_end().to_owned()
    }

    #[test]
    fn a_new_item_follows_the_layout_and_takes_no_comment() {
        for (before, after) in [
            ("[]", "[9]"),
            ("[1, 2] # all", "[1, 2, 9] # all"),
            ("[\n    1, # one\n    2, # two\n]", "[\n    1, # one\n    2, # two\n    9,\n]"),
            ("[\n  1 # one\n]", "[\n  1, # one\n  9\n]"),
            ("[\n  # none yet\n]", "[\n  # none yet\n  9\n]"),
        ] {
            assert_eq!(edited(before, |array| push(array, 9.into())), after);
        }
    }

    #[test]
    fn a_removed_item_leaves_every_comment() {
        for (before, index, after) in [
            ("[1, 2, 3]", 0, "[2, 3]"),
            ("[1, 2, 3]", 2, "[1, 2]"),
            ("[\n  1, # one\n  2,\n  3,\n]", 1, "[\n  1, # one\n  3,\n]"),
            ("[\n  # above\n  1, # one\n  2,\n]", 0, "[\n  # above\n  # one\n  2,\n]"),
            ("[\n  1, # one\n  2 # two\n]", 1, "[\n  1 # one\n  # two\n]"),
        ] {
            assert_eq!(edited(before, |array| remove(array, index)), after);
        }
    }
}
