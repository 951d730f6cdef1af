//! Setting and removing one key in a client's file. The rest of its text stays as it is.

use anyhow::{Context, Result, bail};
use jsonc_parser::common::Ranged;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions};
use serde_json::Value;
use toml_edit::{DocumentMut, Item, TableLike};

use super::Format;
use crate::edit::{remove_span, remove_toml, set_keeping_comment};

/// `value` is a string or a list of strings. Objects on the way are made.
pub fn set(text: &str, format: Format, path: &[&str], value: &Value) -> Result<String> {
    let (key, parents) = path.split_last().context("an empty path")?;
    let not_a_table = |name: &str| format!("its `{name}` is not an object");
    let words = || value.as_array().into_iter().flatten().filter_map(Value::as_str);
    match format {
        Format::Json => {
            let root = CstRootNode::parse(text, &ParseOptions::default())?;
            let top = root.object_value_or_create().context("it is not a JSON object")?;
            let object = parents
                .iter()
                .try_fold(top, |object, name| object.object_value_or_create(name).with_context(|| not_a_table(name)))?;
            let string = |word: &str| CstInputValue::String(word.to_owned());
            let value = value.as_str().map_or_else(|| CstInputValue::Array(words().map(string).collect()), string);
            match object.get(key) {
                Some(property) => property.set_value(value),
                None => drop(object.append(key, value)),
            }
            Ok(root.to_string())
        }
        Format::Toml => {
            let mut document: DocumentMut = text.parse()?;
            // A first table would otherwise go above the comments at the file's end, or its top.
            let comments = document.trailing().as_str().unwrap_or_default().to_owned();
            let mut table: &mut dyn TableLike = document.as_table_mut();
            for name in parents {
                let mut new = toml_edit::Table::new();
                new.set_implicit(true);
                table = table
                    .entry(name)
                    .or_insert(Item::Table(new))
                    .as_table_like_mut()
                    .with_context(|| not_a_table(name))?;
            }
            set_keeping_comment(
                table,
                key,
                value.as_str().map_or_else(|| toml_edit::Value::from_iter(words()), Into::into),
            );
            if comments.trim() == text.trim() {
                document.set_trailing("");
                return Ok(format!("{comments}{}{document}", if comments.is_empty() { "" } else { "\n" }));
            }
            Ok(document.to_string())
        }
        Format::Yaml | Format::Dotenv => bail!("this kind of file is not edited"),
    }
}

pub fn remove(text: &str, format: Format, path: &[&str]) -> Result<String> {
    if format == Format::Toml {
        return remove_toml(text, path);
    }
    // By position, since the library's own removal takes the comments beside a key with it.
    let parsed = jsonc_parser::parse_to_ast(
        text,
        &CollectOptions { tokens: true, ..Default::default() },
        &ParseOptions::default(),
    )?;
    let (key, parents) = path.split_last().context("an empty path")?;
    let top = parsed.value.as_ref().and_then(|value| value.as_object());
    let Some(property) =
        parents.iter().fold(top, |object, name| object?.get_object(name)).and_then(|object| object.get(key))
    else {
        return Ok(text.to_owned());
    };
    let tokens = parsed.tokens.unwrap_or_default();
    let (before, after) = (
        tokens.iter().rfind(|token| token.end() <= property.start()),
        tokens.iter().find(|token| token.start() >= property.end()),
    );
    let comma = [after, before].into_iter().flatten().find(|token| token.token == Token::Comma);
    let mut spans: Vec<_> = comma
        .map(|comma| comma.start()..comma.end())
        .into_iter()
        .chain(std::iter::once(property.start()..property.end()))
        .collect();
    spans.sort_by_key(|span| std::cmp::Reverse(span.start));
    let mut text = text.to_owned();
    spans.into_iter().for_each(|span| remove_span(&mut text, span));
    Ok(text)
}
