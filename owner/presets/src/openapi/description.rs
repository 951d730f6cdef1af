//! Walking an API description, in which anything may be missing or of the wrong type.

use policy::METHODS;
use serde_json::Value;

/// A longer chain of `$ref`s is treated as a cycle.
const MOST_REFERENCES: usize = 32;

pub struct Operation<'a> {
    /// The HTTP method, in upper case.
    pub method: String,
    pub details: &'a Value,
}

/// Follows `$ref` within the description. `None` if a reference is external, dangling or cyclic.
pub fn resolved<'a>(api: &'a Value, mut value: &'a Value) -> Option<&'a Value> {
    for _ in 0..MOST_REFERENCES {
        let Some(reference) = value.get("$ref") else { return Some(value) };
        let fragment = reference.as_str()?.strip_prefix('#')?;
        let pointer = percent_encoding::percent_decode_str(fragment).decode_utf8().ok()?;
        value = api.pointer(&pointer)?;
    }
    None
}

pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub fn elements(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub fn operations(path_item: &Value) -> Vec<Operation<'_>> {
    let mut operations = Vec::new();
    for (key, details) in members(path_item) {
        let method = key.to_ascii_uppercase();
        if METHODS.contains(&method.as_str()) || method == "TRACE" {
            operations.push(Operation { method, details });
        }
    }
    operations
}

/// YAML reads an unquoted `3.0` or `8080` as a number, where a string was meant.
pub fn scalar_text(value: &Value) -> String {
    value.to_string().trim_matches('"').to_owned()
}
