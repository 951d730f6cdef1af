//! Removing parts of a text by position, which leaves the comments around them.

use std::ops::Range;

use anyhow::Result;
use toml_edit::{Document, DocumentMut, Item, Key, Table};

/// Removes the span, and its whole line if nothing else is on that line.
pub fn remove_span(text: &mut String, span: Range<usize>) {
    let lines = whole_lines(text, span.clone());
    let is_alone = text[lines.start..span.start].trim().is_empty() && text[span.end..lines.end].trim().is_empty();
    text.replace_range(if is_alone { lines } else { span }, "");
}

/// Removes the key or the table at `path`, if there is one.
pub fn remove_toml(text: &str, path: &[&str]) -> Result<String> {
    let Some((key, parents)) = path.split_last() else { return Ok(text.to_owned()) };
    let document = Document::parse(text.to_owned())?;
    let mut text = text.to_owned();
    let mut parent = document.as_item();
    for name in parents {
        let Some(child) = parent.get(name) else { return Ok(text) };
        parent = child;
    }
    if parent.get(key).is_none() {
        return Ok(text);
    }
    let under_own_header = parent.as_table().filter(|table| !table.is_dotted());
    match under_own_header.and_then(|table| table.get_key_value(key)) {
        Some((_, Item::Table(table))) if !table.is_dotted() => remove_tables(&mut text, [table]),
        Some((key, value @ Item::Value(_))) => {
            if let Some(span) = span_of_pair(key, value) {
                remove_span(&mut text, span);
            }
        }
        _ => return remove_through_document(&text, parents, key),
    }
    Ok(text)
}

/// Removes a member of a table that is not inline: a value, dotted keys, or tables under headers.
pub fn remove_item_lines(text: &mut String, key: Option<&Key>, item: &Item) {
    match item {
        Item::Table(table) if table.is_dotted() => {
            let mut spans: Vec<Range<usize>> =
                table.get_values().iter().filter_map(|(_, value)| value.span()).collect();
            spans.sort_by_key(|span| std::cmp::Reverse(span.start));
            for span in spans {
                remove_pair(text, span);
            }
        }
        Item::Table(table) => remove_tables(text, [table]),
        Item::ArrayOfTables(tables) => remove_tables(text, tables),
        Item::Value(_) | Item::None => {
            if let Some(span) = key.and_then(|key| span_of_pair(key, item)) {
                remove_pair(text, span);
            }
        }
    }
}

/// Outside an inline table a pair starts its line, with every part of a dotted key.
fn remove_pair(text: &mut String, span: Range<usize>) {
    let line_start = whole_lines(text, span.clone()).start;
    remove_span(text, line_start..span.end);
}

/// From the start of a key to the end of its value.
fn span_of_pair(key: &Key, value: &Item) -> Option<Range<usize>> {
    Some(key.span()?.start..value.span()?.end)
}

/// For inline tables and dotted keys, whose commas and prefixes the library has to mend.
fn remove_through_document(text: &str, parents: &[&str], key: &str) -> Result<String> {
    let mut document: DocumentMut = text.parse()?;
    let mut parent = document.as_item_mut();
    for name in parents {
        parent = &mut parent[name];
    }
    if let Some(table) = parent.as_table_like_mut() {
        table.remove(key);
    }
    Ok(document.to_string())
}

/// `tables` were parsed from `text`. Comments above a table stay, since they may be about more than it.
pub fn remove_tables<'a>(text: &mut String, tables: impl IntoIterator<Item = &'a Table>) {
    let mut spans = Vec::new();
    for table in tables {
        collect_spans(table, &mut spans);
    }
    // From the end backwards, so that the other positions still hold.
    spans.sort_by_key(|span| std::cmp::Reverse(span.start));
    for span in spans {
        let mut lines = whole_lines(text, span);
        let after = &text[lines.end..];
        let leaves_spare_blank_line =
            text[..lines.start].ends_with("\n\n") && (after.is_empty() || after.starts_with('\n'));
        if leaves_spare_blank_line {
            lines.start -= 1;
        }
        text.replace_range(lines, "");
    }
}

/// Adds the span from the header to the last value, for `table` and each table below it.
fn collect_spans(table: &Table, spans: &mut Vec<Range<usize>>) {
    if let Some(header) = table.span().filter(|_| !table.is_dotted() && !table.is_implicit()) {
        let end = table.get_values().iter().filter_map(|(_, value)| value.span()).map(|span| span.end).max();
        spans.push(header.start..end.unwrap_or(header.end));
    }
    for (_, item) in table {
        match item {
            Item::Table(below) => collect_spans(below, spans),
            Item::ArrayOfTables(list) => {
                for below in list {
                    collect_spans(below, spans);
                }
            }
            Item::Value(_) | Item::None => {}
        }
    }
}

fn whole_lines(text: &str, span: Range<usize>) -> Range<usize> {
    let start = text[..span.start].rfind('\n').map_or(0, |line_end| line_end + 1);
    let end = text[span.end..].find('\n').map_or(text.len(), |line_end| span.end + line_end + 1);
    start..end
}
