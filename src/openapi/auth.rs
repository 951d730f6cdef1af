//! Which of a description's security schemes the preset uses.

use std::cmp::Reverse;

use anyhow::{Context, Result};
use serde_json::Value;
use toml_edit::InlineTable;

use super::{Wishes, elements, members, operations, resolved};

/// The scheme that most operations take, and among equals the simplest to set up.
pub fn choose(api: &Value, wishes: &Wishes<'_>, notes: &mut Vec<String>) -> Result<InlineTable> {
    let all = members(&api["paths"]).filter_map(|(_, item)| resolved(api, item)).flat_map(operations);
    // Each names the schemes that one operation takes together.
    let demands: Vec<&Value> =
        all.flat_map(|(_, operation)| elements(operation.get("security").unwrap_or(&api["security"]))).collect();
    let declared = members(&api["components"]["securitySchemes"]).chain(members(&api["securityDefinitions"]));
    let usable = declared.filter_map(|(name, scheme)| {
        let scheme = resolved(api, scheme)?;
        let word = |key: &str| scheme[key].as_str().unwrap_or_default().to_ascii_lowercase();
        let (rank, kind) = match (word("type").as_str(), word("scheme").as_str(), word("in").as_str()) {
            ("http", "bearer", _) => (0, "bearer"),
            ("apikey", _, "header") => (0, "header"),
            ("apikey", _, "query") => (1, "query"),
            ("oauth2" | "openidconnect", ..) => (2, "oauth"),
            ("http", "basic", _) | ("basic", ..) => (3, "basic"),
            _ => return None,
        };
        let uses = demands.iter().filter(|demand| demand.get(name).is_some()).count();
        Some(((Reverse(uses), rank), name, kind, scheme))
    });
    let Some((_, name, kind, scheme)) = usable.min_by_key(|(order, ..)| *order) else {
        notes.push("the description has no kind of authentication that a preset can use, so the secret is sent as a bearer token".to_owned());
        return Ok(InlineTable::from_iter([("type", "bearer"), ("secret", &wishes.secret)]));
    };
    let is_enough = |demand: &&Value| demand.get(name).is_some() && members(demand).count() == 1;
    if demands.iter().any(|demand| members(demand).count() > 0) && !demands.iter().any(is_enough) {
        notes.push(format!(
            "no operation takes the scheme `{name}` alone, which is all that the preset sends. Check its `auth`"
        ));
    }
    let mut auth = InlineTable::from_iter([("type", if kind == "oauth" { "bearer" } else { kind })]);
    match kind {
        "oauth" => notes.push(
            "the API uses OAuth, so the secret is sent as a bearer token. `auth.type = \"oauth2\"` can fetch tokens"
                .to_owned(),
        ),
        "basic" => auth.extend([(
            "username",
            wishes.username.as_deref().context("the API takes Basic authentication. Give --username")?,
        )]),
        "header" | "query" => auth.extend([("name", scheme["name"].as_str().unwrap_or_default())]),
        _ => {}
    }
    auth.extend([("secret", &wishes.secret)]);
    Ok(auth)
}
