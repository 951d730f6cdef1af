//! From OpenAPI 3.0, 3.1 or Swagger 2 to a preset. Schemas say nothing about access, so they are never read.

mod load;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
pub use load::load;
use protocol::policy::{METHODS, Pattern};
use protocol::text::{prefix, visible};
use serde_json::Value;
use toml_edit::{Array, InlineTable, Table, value};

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
    let title = visible(prefix(api["info"]["title"].as_str().unwrap_or("api"), 100));
    let words: Vec<&str> = title.split(|sign: char| !sign.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = wishes
        .name
        .clone()
        .unwrap_or_else(|| if words.is_empty() { "api".to_owned() } else { words.join("-").to_lowercase() });
    let (auth, rules) = (auth(api, wishes, &mut converted.notes)?, rules(api, wishes, &mut converted));
    let preset = &mut converted.preset;
    preset["name"] = value(name);
    preset["type"] = value("http");
    preset["description"] = value(title);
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

fn server_url(server: &Value) -> Option<String> {
    let fill = |url: String, (name, variable): (&String, &Value)| {
        url.replace(&format!("{{{name}}}"), variable["default"].to_string().trim_matches('"'))
    };
    Some(members(&server["variables"]).fold(server["url"].as_str()?.to_owned(), fill))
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

fn auth(api: &Value, wishes: &Wishes<'_>, notes: &mut Vec<String>) -> Result<InlineTable> {
    let declared = members(&api["components"]["securitySchemes"]).chain(members(&api["securityDefinitions"]));
    let is_required =
        |name: &str| api["security"].as_array().into_iter().flatten().any(|option| option.get(name).is_some());
    let mapped = declared.filter_map(|(name, scheme)| {
        let scheme = resolved(api, scheme)?;
        let word = |key: &str| scheme[key].as_str().unwrap_or_default().to_ascii_lowercase();
        let (rank, kind) = match (word("type").as_str(), (word("scheme") + &word("in")).as_str()) {
            ("http", "bearer") => (0, "bearer"),
            ("apikey", "header") => (0, "header"),
            ("apikey", "query") => (1, "query"),
            ("oauth2" | "openidconnect", _) => (2, "bearer"),
            ("http", "basic") | ("basic", _) => (3, "basic"),
            _ => return None,
        };
        Some(((!is_required(name), rank), kind, scheme))
    });
    let chosen = mapped.min_by_key(|(rank, ..)| *rank);
    let mut auth = InlineTable::from_iter([("type", chosen.map_or("bearer", |(_, kind, _)| kind))]);
    match chosen {
        None => notes.push("the description has no kind of authentication that a preset can use, so the secret is sent as a bearer token".to_owned()),
        Some(((_, 2), ..)) => notes.push("the API uses OAuth, so the secret is sent as a bearer token. `auth.type = \"oauth2\"` can fetch tokens".to_owned()),
        Some((_, "basic", _)) => auth.extend([("username", wishes.username.as_deref().context("the API takes Basic authentication. Give --username")?)]),
        Some((_, "header" | "query", scheme)) => auth.extend([("name", scheme["name"].as_str().unwrap_or_default())]),
        Some(_) => {}
    }
    auth.extend([("secret", &wishes.secret)]);
    Ok(auth)
}

fn rules(api: &Value, wishes: &Wishes<'_>, converted: &mut Converted) -> Array {
    let (mut kept, mut left_out) = (Vec::new(), Vec::new());
    let passes = |filter: &[String], word: &str| filter.iter().any(|wanted| wanted.eq_ignore_ascii_case(word));
    for (path, item) in members(&api["paths"]).filter(|(path, _)| !path.starts_with("x-")) {
        let Some(item) = resolved(api, item) else {
            converted.skipped.entry("behind a $ref that is not in this file").or_default().push(path.clone());
            continue;
        };
        let operations = members(item).map(|(method, operation)| (method.to_ascii_uppercase(), operation));
        for (method, operation) in
            operations.filter(|(method, _)| METHODS.contains(&method.as_str()) || method == "TRACE")
        {
            let server = server_url(&operation["servers"][0]).or_else(|| server_url(&item["servers"][0]));
            let mut tags = operation["tags"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let reason = match pattern(path) {
                None => "whose path is not a plain template",
                Some(_) if method == "TRACE" => "with the method TRACE",
                Some(_)
                    if server.is_some_and(|url| {
                        Some(&url) != wishes.base_url.as_ref() && Some(url) != server_url(&api["servers"][0])
                    }) =>
                {
                    "on another server"
                }
                Some(_) if !wishes.methods.is_empty() && !passes(&wishes.methods, &method) => "by --method-filter",
                Some(_) if !wishes.tags.is_empty() && !tags.any(|tag| passes(&wishes.tags, tag)) => "by --tag-filter",
                Some(pattern) => {
                    kept.push((method, pattern));
                    continue;
                }
            };
            converted.skipped.entry(reason).or_default().push(format!("{method} {path}"));
            left_out.push((method, path));
        }
    }
    converted.kept = kept.len();
    // `/pets/{id}` would also let through a `/pets/export` that was left out.
    let is_covered = |(method, path): &&(String, &String)| {
        kept.iter().any(|(allowed, pattern)| allowed == method && pattern.matches(path))
    };
    let denied = left_out.iter().filter(is_covered).filter_map(|(method, path)| {
        let denial = pattern(path).filter(|denial| {
            !kept.iter().any(|(allowed, kept)| allowed == method && kept.as_str() == denial.as_str())
        })?;
        Some(
            InlineTable::from_iter([("rule", format!("{method} {}", denial.as_str()).as_str()), ("approval", "deny")])
                .into(),
        )
    });
    let allowed = kept.iter().map(|(method, pattern)| toml_edit::Value::from(format!("{method} {}", pattern.as_str())));
    let mut rules = Array::new();
    allowed.chain(denied).for_each(|rule| rules.push_formatted(rule.decorated("\n    ", "")));
    rules.set_trailing("\n");
    rules.set_trailing_comma(true);
    rules
}

/// Each `{parameter}` matches within one segment, and all else is literal.
fn pattern(template: &str) -> Option<Pattern> {
    let mut parts = Some(template).filter(|path| path.starts_with('/') && !path.contains(['?', '#']))?.split('{');
    let literal =
        |text: &str| regex::escape(&percent_encoding::percent_decode_str(text).decode_utf8_lossy()).replace(r"\-", "-");
    let start = literal(parts.next()?);
    Pattern::new(parts.try_fold(start, |pattern, part| Some(pattern + "[^/]+" + &literal(part.split_once('}')?.1)))?)
        .ok()
}
