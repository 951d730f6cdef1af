//! Removing parts of a text by position, which leaves the comments around them.

use std::ops::Range;

use anyhow::Result;
use toml_edit::{Document, DocumentMut, Item, Table};

/// Takes the whole line too, if nothing else is on it.
pub fn remove_span(text: &mut String, span: Range<usize>) {
    let lines = whole_lines(text, span.clone());
    let is_alone = text[lines.start..span.start].trim().is_empty() && text[span.end..lines.end].trim().is_empty();
    text.replace_range(if is_alone { lines } else { span }, "");
}

/// Removes the key or the table at `path`, if there is one.
pub fn remove_toml(text: &str, path: &[&str]) -> Result<String> {
    let Some((key, parents)) = path.split_last() else { return Ok(text.to_owned()) };
    let (document, mut text) = (Document::parse(text.to_owned())?, text.to_owned());
    let parent = parents.iter().try_fold(document.as_item(), |item, name| item.get(name));
    match parent.and_then(Item::as_table).filter(|table| !table.is_dotted()).and_then(|table| table.get_key_value(key))
    {
        Some((_, Item::Table(table))) if !table.is_dotted() => remove_tables(&mut text, [table]),
        Some((key, Item::Value(value))) => key
            .span()
            .zip(value.span())
            .into_iter()
            .for_each(|(key, value)| remove_span(&mut text, key.start..value.end)),
        _ if parent.is_some_and(|parent| parent.get(key).is_some()) => {
            let mut document: DocumentMut = text.parse()?;
            parents
                .iter()
                .try_fold(document.as_item_mut(), |item, name| item.get_mut(name))
                .and_then(Item::as_table_like_mut)
                .map(|table| table.remove(key));
            text = document.to_string();
        }
        _ => {}
    }
    Ok(text)
}

/// `tables` were parsed from `text`. Comments above one stay: they may speak of more than it.
pub fn remove_tables<'a>(text: &mut String, tables: impl IntoIterator<Item = &'a Table>) {
    let mut places = Vec::new();
    tables.into_iter().for_each(|table| collect_places(table, &mut places));
    places.sort_by_key(|place| std::cmp::Reverse(place.start));
    for place in places {
        let mut lines = whole_lines(text, place);
        if text[..lines.start].ends_with("\n\n") && text[lines.end..].chars().next().is_none_or(|next| next == '\n') {
            lines.start -= 1;
        }
        text.replace_range(lines, "");
    }
}

/// From the header to the last value, for `table` and each table below it.
fn collect_places(table: &Table, places: &mut Vec<Range<usize>>) {
    if let Some(header) = table.span().filter(|_| !table.is_dotted() && !table.is_implicit()) {
        let end = table.get_values().iter().filter_map(|(_, value)| value.span()).map(|span| span.end).max();
        places.push(header.start..end.unwrap_or(header.end));
    }
    for (_, item) in table {
        item.as_table()
            .into_iter()
            .chain(item.as_array_of_tables().into_iter().flatten())
            .for_each(|below| collect_places(below, places));
    }
}

fn whole_lines(text: &str, place: Range<usize>) -> Range<usize> {
    let start = text[..place.start].rfind('\n').map_or(0, |at| at + 1);
    start..text[place.end..].find('\n').map_or(text.len(), |at| place.end + at + 1)
}
