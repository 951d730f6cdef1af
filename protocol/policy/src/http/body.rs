//! Encoding a request body, and looking for method overrides in what will be sent.

use std::collections::BTreeMap;

use protocol::json::{self, Json};
use protocol::limits;
use protocol::operation::BodyFormat;
use serde::de::IgnoredAny;

use super::headers::is_method_override;

pub(super) const METHOD_OVERRIDE: &str = "the body has a method override (such as `_method`), which is never allowed";

pub(super) fn content_type(format: BodyFormat) -> &'static str {
    match format {
        BodyFormat::Json => "application/json",
        BodyFormat::Form => "application/x-www-form-urlencoded",
        BodyFormat::Text => "text/plain; charset=utf-8",
    }
}

pub(super) fn encode(body: &str, format: BodyFormat) -> Result<String, String> {
    let mut body = Json::parse(body).ok_or("the body nests too deeply, or has a broken \\u escape")?;
    let encoded = match (format, body.as_string()) {
        (BodyFormat::Text, Some(text)) => text,
        (BodyFormat::Text, None) => body.into_text(),
        (_, text) => {
            // Some clients send an object or an array as the string of its JSON.
            if let Some(inner) = text.as_deref().and_then(Json::parse).filter(|inner| json::is_container(inner.text()))
            {
                body = inner;
            }
            if format == BodyFormat::Json { body.into_text() } else { form(&body)? }
        }
    };
    limits::at_most("the body", encoded.len(), limits::BODY_BYTES, "bytes")?;
    Ok(encoded)
}

fn form(body: &Json) -> Result<String, String> {
    if let Some(text) = body.as_string() {
        return Ok(form_urlencoded::Serializer::new(String::new())
            .extend_pairs(form_urlencoded::parse(text.as_bytes()))
            .finish());
    }
    if !body.text().starts_with('{') {
        return Err("with `body_format` form, the body must be an object".to_owned());
    }
    let mut encoded = String::new();
    for member in json::members(body.text()) {
        add_fields(&mut encoded, &member.name(), member.value)?;
    }
    Ok(encoded)
}

/// Nested values become `a[b]=c`, and list items `a[0]=b`.
fn add_fields(encoded: &mut String, name: &str, value: &str) -> Result<(), String> {
    // A long name is repeated for each item below it, so the form can be far larger than its JSON.
    limits::at_most("the body", encoded.len(), limits::BODY_BYTES, "bytes")?;
    if json::is_container(value) && value.len() > 2 {
        for (index, member) in json::members(value).enumerate() {
            let key = if member.key.is_empty() { index.to_string() } else { member.name() };
            add_fields(encoded, &format!("{name}[{key}]"), member.value)?;
        }
        return Ok(());
    }
    let text = match value {
        "null" | "[]" | "{}" => String::new(),
        _ => json::string(value).unwrap_or_else(|| value.to_owned()),
    };
    form_urlencoded::Serializer::for_suffix(encoded, 0).append_pair(name, &text);
    Ok(())
}

/// A body is checked and sent as UTF-8. Under another label, a server would read other text than we did.
pub(super) fn check_charset(body: &str, content_type: &str) -> Result<(), String> {
    // Servers differ on repeated parameters, quotes and spaces, so every mention counts.
    for rest in content_type.to_ascii_lowercase().split("charset").skip(1) {
        let value = rest.split([';', ',']).next().unwrap_or_default();
        let label = value.trim_matches(['=', '"', ' ']);
        let agrees_on_ascii = matches!(label, "us-ascii" | "ascii" | "iso-8859-1" | "latin1" | "windows-1252");
        if !(matches!(label, "utf-8" | "utf8") || (agrees_on_ascii && body.is_ascii())) {
            return Err("the body is sent as UTF-8, and `Content-Type` names another charset. \
                        Leave the charset out, or write charset=utf-8"
                .to_owned());
        }
    }
    Ok(())
}

/// Reads the body in each way that a server might, given its content type.
pub(super) fn has_method_override(body: &str, format: BodyFormat, content_type: &str) -> bool {
    let content_type = content_type.to_ascii_lowercase();
    let kind = content_type.split([';', ',', ' ', '\t']).next().unwrap_or_default();
    let is_only_json = format == BodyFormat::Json && (kind == "application/json" || kind.ends_with("+json"));
    let is_text_labelled_json = format == BodyFormat::Text && content_type.contains("json");
    let in_json = match serde_json::from_str::<BTreeMap<String, IgnoredAny>>(body.trim_start_matches('\u{feff}')) {
        Ok(object) => object.keys().any(|key| is_method_override(key)),
        Err(_) => is_text_labelled_json && has_override_in_broken_json(body),
    };
    if in_json || is_only_json {
        return in_json;
    }
    let in_parts = content_type.contains("multipart") && has_override_in_parts(body);
    in_parts || form_keys(body).any(|key| is_method_override(&key))
}

/// A more lenient parser might still read broken JSON, and a parser that sees NULs takes the body for UTF-16.
fn has_override_in_broken_json(body: &str) -> bool {
    let as_read = with_ascii_escapes_undone(body).replace('\0', "");
    as_read.split(['"', '\'']).skip(1).any(is_method_override)
}

pub(super) fn has_override_in_parts(body: &str) -> bool {
    let decoded = percent_encoding::percent_decode_str(body).decode_utf8_lossy().to_ascii_lowercase();
    // `name*=UTF-8''x` is `name=x`.
    for after_name in decoded.replace("''", " name=").split("name").skip(1) {
        let Some(value) = after_name.trim_start_matches(['*', ' ']).strip_prefix('=') else { continue };
        let name = value.trim_start_matches([' ', '"', '\'']).split(['"', '\'', ';', '\r', '\n']).next();
        if is_method_override(&name.unwrap_or_default().replace('\\', "")) {
            return true;
        }
    }
    false
}

pub(super) fn with_ascii_escapes_undone(json: &str) -> String {
    percent_encoding::percent_decode_str(&json.replace("\\u00", "%")).decode_utf8_lossy().into_owned()
}

/// The decoded names in a query or form. Older servers split at `;` too.
pub(super) fn form_keys(form: &str) -> impl Iterator<Item = String> {
    form.split(['&', ';'])
        .filter_map(|pair| form_urlencoded::parse(pair.as_bytes()).next())
        .map(|(key, _)| key.into_owned())
}

/// `form` is a query or a form. `reserved` are the parameters that carry a credential.
pub(super) fn refuse_credential_parameters(form: &str, reserved: &[String]) -> Result<(), String> {
    for name in reserved {
        let reading = as_servers_read(name);
        if form_keys(form).any(|key| as_servers_read(&key) == reading) {
            return Err(format!("the parameter `{name}` carries the credential, which mcp-warden adds. Leave it out"));
        }
    }
    Ok(())
}

/// Servers differ on letter case, and on dots, spaces and brackets in a parameter's name.
fn as_servers_read(name: &str) -> String {
    name.split('[').next().unwrap_or_default().trim().to_lowercase().replace(['.', ' ', '-'], "_")
}
