//! Putting the preset together.

use anyhow::{Result, ensure};
use protocol::text::{prefix, visible};
use serde_json::Value;
use toml_edit::{Table, value};
use unicode_normalization::UnicodeNormalization;

use super::description::scalar_text;
use super::options::Options;
use super::rules::{self, Skipped};
use super::{auth, servers};

pub struct Converted {
    pub preset: Table,
    /// How many operations became rules.
    pub rule_count: usize,
    pub skipped: Skipped,
    pub warnings: Vec<String>,
}

pub fn convert(api: &Value, options: &Options<'_>) -> Result<Converted> {
    let is_openapi_3 = scalar_text(&api["openapi"]).starts_with('3');
    let is_swagger_2 = scalar_text(&api["swagger"]).starts_with('2');
    ensure!(is_openapi_3 || is_swagger_2, "this is neither OpenAPI 3 nor Swagger 2");

    let mut warnings = Vec::new();
    let title: String = prefix(api["info"]["title"].as_str().unwrap_or("api"), 100).nfc().collect();
    let auth = auth::choose(api, options, &mut warnings)?;
    let rules = rules::make(api, options, &mut warnings);
    let base_url = match &options.base_url {
        Some(url) => url.clone(),
        None => servers::base_url(api, options.source)?,
    };

    let mut preset = Table::new();
    preset["name"] = value(options.name.clone().unwrap_or_else(|| name_from(&title)));
    preset["type"] = value("http");
    preset["description"] = value(visible(&title));
    preset["base_url"] = value(base_url);
    preset["auth"] = value(auth);
    preset["rules"] = value(rules.list);
    Ok(Converted { preset, rule_count: rules.allowed_count, skipped: rules.skipped, warnings })
}

fn name_from(title: &str) -> String {
    let words = title.split(|character: char| !character.is_alphanumeric());
    let legible: Vec<&str> = words.filter(|word| !word.is_empty() && visible(word) == *word).collect();
    if legible.is_empty() { "api".to_owned() } else { legible.join("-").to_lowercase() }
}
