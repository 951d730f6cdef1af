//! Setting, renaming and removing one key in a client's file. The rest of its text stays as it is.

use std::ops::Range;

use admin::edit::{remove_span, remove_toml, set_keeping_comment};
use anyhow::{Context, Result, bail};
use jsonc_parser::ast::ObjectProp;
use jsonc_parser::common::Ranged;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use jsonc_parser::tokens::{Token, TokenAndRange};
use jsonc_parser::{CollectOptions, CommentCollectionStrategy, ParseOptions, ParseResult};
use serde_json::Value;
use toml_edit::{Document, DocumentMut, Item, TableLike};

use super::document::Format;

/// `value` is a string or a list of strings. Missing objects along `path` are created.
pub fn set(text: &str, format: Format, path: &[&str], value: &Value) -> Result<String> {
    let (key, parents) = path.split_last().context("an empty path")?;
    match format {
        Format::Json => set_in_json(text, parents, key, value),
        Format::Toml => set_in_toml(text, parents, key, value),
        Format::Yaml | Format::Dotenv => bail!("this kind of file is not edited"),
    }
}

pub fn remove(text: &str, format: Format, path: &[&str]) -> Result<String> {
    if format == Format::Toml { remove_toml(text, path) } else { remove_from_json(text, path) }
}

/// `name` needs no escapes or, in TOML, quotes.
pub fn rename(text: &str, format: Format, path: &[&str], name: &str) -> Result<String> {
    let (span, new_key) = if format == Format::Toml {
        (span_of_toml_key(&Document::parse(text)?, path), name.to_owned())
    } else {
        let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &ParseOptions::default())?;
        (property_at(&parsed, path).map(|found| found.name.start()..found.name.end()), format!("\"{name}\""))
    };
    let mut text = text.to_owned();
    text.replace_range(span.context("it has a key twice in one object. Delete one of them")?, &new_key);
    Ok(text)
}

/// Copies the comments inside a JSON value to the lines above its key, so that they outlast the value.
pub fn lift_comments(text: &str, format: Format, path: &[&str]) -> Result<String> {
    if format != Format::Json {
        return Ok(text.to_owned());
    }
    let with_comments = CollectOptions { tokens: true, comments: CommentCollectionStrategy::AsTokens };
    let parsed = jsonc_parser::parse_to_ast(text, &with_comments, &ParseOptions::default())?;
    let Some(property) = property_at(&parsed, path) else { return Ok(text.to_owned()) };
    let (before, rest) = text.split_at(property.start());
    let line = before.rsplit('\n').next().unwrap_or_default();
    let indent = &line[..line.len() - line.trim_start().len()];
    let mut comments = String::new();
    for token in parsed.tokens.iter().flatten() {
        let is_comment = matches!(token.token, Token::CommentLine(_) | Token::CommentBlock(_));
        if is_comment && (property.start()..property.end()).contains(&token.start()) {
            comments += &format!("{}\n{indent}", &text[token.start()..token.end()]);
        }
    }
    Ok(format!("{before}{comments}{rest}"))
}

fn property_at<'a>(parsed: &'a ParseResult<'a>, path: &[&str]) -> Option<&'a ObjectProp<'a>> {
    let (key, parents) = path.split_last()?;
    let top = parsed.value.as_ref()?.as_object()?;
    parents.iter().try_fold(top, |object, name| object.get_object(name))?.get(key)
}

fn span_of_toml_key(document: &Document<&str>, path: &[&str]) -> Option<Range<usize>> {
    let (key, parents) = path.split_last()?;
    let parent = parents.iter().try_fold(document.as_item(), |item, name| item.get(name))?;
    parent.as_table_like()?.key(key)?.span()
}

fn set_in_json(text: &str, parents: &[&str], key: &str, value: &Value) -> Result<String> {
    let root = CstRootNode::parse(text, &ParseOptions::default())?;
    let mut object = root.object_value_or_create().context("it is not a JSON object")?;
    for name in parents {
        object = object.object_value_or_create(name).with_context(|| not_an_object(name))?;
    }
    let string = |word: &str| CstInputValue::String(word.to_owned());
    let value = match value.as_str() {
        Some(word) => string(word),
        None => CstInputValue::Array(strings_in(value).map(string).collect()),
    };
    match object.get(key) {
        Some(property) => property.set_value(value),
        None => {
            object.append(key, value);
        }
    }
    Ok(root.to_string())
}

fn set_in_toml(text: &str, parents: &[&str], key: &str, value: &Value) -> Result<String> {
    let mut document: DocumentMut = text.parse()?;
    let final_comments = document.trailing().as_str().unwrap_or_default().to_owned();
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for name in parents {
        let mut new_table = toml_edit::Table::new();
        new_table.set_implicit(true);
        let item = table.entry(name).or_insert(Item::Table(new_table));
        table = item.as_table_like_mut().with_context(|| not_an_object(name))?;
    }
    let value = match value.as_str() {
        Some(word) => word.into(),
        None => toml_edit::Value::from_iter(strings_in(value)),
    };
    set_keeping_comment(table, key, value);

    // In a file that has only comments, the first table would otherwise go above them.
    if final_comments.trim() == text.trim() {
        document.set_trailing("");
        let blank_line = if final_comments.is_empty() { "" } else { "\n" };
        return Ok(format!("{final_comments}{blank_line}{document}"));
    }
    Ok(document.to_string())
}

/// Removes text by position, since `jsonc_parser`'s own removal also deletes the comments beside a key.
fn remove_from_json(text: &str, path: &[&str]) -> Result<String> {
    let with_tokens = CollectOptions { tokens: true, ..Default::default() };
    let parsed = jsonc_parser::parse_to_ast(text, &with_tokens, &ParseOptions::default())?;
    let mut text = text.to_owned();
    let Some(property) = property_at(&parsed, path) else { return Ok(text) };

    let property = property.start()..property.end();
    let mut spans = Vec::from_iter(comma_beside(&property, parsed.tokens.as_deref().unwrap_or_default()));
    spans.push(property);
    // The later span is removed first, so that the earlier span's position stays valid.
    spans.sort_by_key(|span| std::cmp::Reverse(span.start));
    for span in spans {
        remove_span(&mut text, span);
    }
    Ok(text)
}

/// The comma after a property, or else the comma before it.
fn comma_beside(property: &Range<usize>, tokens: &[TokenAndRange<'_>]) -> Option<Range<usize>> {
    let after = tokens.iter().find(|token| token.start() >= property.end);
    let before = tokens.iter().rfind(|token| token.end() <= property.start);
    let comma = [after, before].into_iter().flatten().find(|token| token.token == Token::Comma)?;
    Some(comma.start()..comma.end())
}

fn strings_in(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn not_an_object(name: &str) -> String {
    format!("its `{name}` is not an object")
}
