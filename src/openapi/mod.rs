//! From OpenAPI 3.0, 3.1 or Swagger 2 to a preset. Schemas say nothing about access, so they are never read.

mod auth;
mod load;
mod path;
mod rules;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
pub use load::load;
use protocol::policy::METHODS;
use protocol::text::{prefix, visible};
use serde_json::Value;
use toml_edit::{Table, value};
use unicode_normalization::UnicodeNormalization;

pub struct Wishes<'a> {
    pub source: &'a str,
    pub name: Option<String>,
    pub base_url: Option<String>,
    pub secret: String,
    pub username: Option<String>,
    pub methods: Vec<String>,
    pub tags: Vec<String>,
}

#[derive(Default)]
pub struct Converted {
    pub preset: Table,
    pub kept: usize,
    /// Operations, by why they were left out.
    pub skipped: BTreeMap<&'static str, Vec<String>>,
    pub notes: Vec<String>,
}

pub fn convert(api: &Value, wishes: &Wishes<'_>) -> Result<Converted> {
    let version = |key: &str| api[key].to_string().trim_matches('"').to_owned();
    ensure!(
        version("openapi").starts_with('3') || version("swagger").starts_with('2'),
        "this is neither OpenAPI 3 nor Swagger 2"
    );
    let mut converted = Converted::default();
    let title: String = prefix(api["info"]["title"].as_str().unwrap_or("api"), 100).nfc().collect();
    let name = wishes.name.clone().unwrap_or_else(|| name_from(&title));
    let (auth, rules) = (auth::choose(api, wishes, &mut converted.notes)?, rules::of(api, wishes, &mut converted));
    let preset = &mut converted.preset;
    preset["name"] = value(name);
    preset["type"] = value("http");
    preset["description"] = value(visible(&title));
    preset["base_url"] = value(wishes.base_url.clone().map_or_else(|| base_url(api, wishes.source), Ok)?);
    preset["auth"] = value(auth);
    preset["rules"] = value(rules);
    Ok(converted)
}

/// Follows `$ref` within the description. `None` if it leads elsewhere, nowhere or in a circle.
fn resolved<'a>(api: &'a Value, value: &'a Value) -> Option<&'a Value> {
    let follow = |value: &&'a Value| {
        api.pointer(
            &percent_encoding::percent_decode_str(value["$ref"].as_str()?.strip_prefix('#')?).decode_utf8().ok()?,
        )
    };
    std::iter::successors(Some(value), follow).take(32).find(|value| value.get("$ref").is_none())
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn elements(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// A path item's operations, by their methods in capitals.
fn operations(item: &Value) -> impl Iterator<Item = (String, &Value)> {
    let all = members(item).map(|(method, operation)| (method.to_ascii_uppercase(), operation));
    all.filter(|(method, _)| METHODS.contains(&method.as_str()) || method == "TRACE")
}

fn server_url(server: &Value) -> Option<String> {
    let fill = |url: String, (name, variable): (&String, &Value)| match &variable["default"] {
        Value::Null => url,
        default => url.replace(&format!("{{{name}}}"), default.to_string().trim_matches('"')),
    };
    let url = members(&server["variables"]).fold(server["url"].as_str()?.to_owned(), fill);
    Some(url.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(&url).to_owned())
}

fn base_url(api: &Value, source: &str) -> Result<String> {
    let swagger = || {
        let scheme = if api["schemes"] == serde_json::json!(["http"]) { "http" } else { "https" };
        api["host"].as_str().map_or(String::new(), |host| format!("{scheme}://{host}"))
            + api["basePath"].as_str().unwrap_or("/")
    };
    let url = server_url(&api["servers"][0]).unwrap_or_else(swagger);
    ensure!(!url.contains('{'), "the server's URL has a variable with no default. Give --base-url");
    if load::is_url(&url) {
        return Ok(url.trim_end_matches('/').to_owned());
    }
    let joined =
        reqwest::Url::parse(source).ok().filter(|_| load::is_url(source)).and_then(|source| source.join(&url).ok());
    let joined =
        joined.with_context(|| format!("the description's server is relative ({}). Give --base-url", visible(&url)))?;
    Ok(joined.as_str().trim_end_matches('/').to_owned())
}

fn name_from(title: &str) -> String {
    let is_legible = |word: &&str| !word.is_empty() && visible(word) == *word;
    let words: Vec<&str> = title.split(|sign: char| !sign.is_alphanumeric()).filter(is_legible).collect();
    if words.is_empty() { "api".to_owned() } else { words.join("-").to_lowercase() }
}
