//! Which of a description's security schemes the preset uses.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::Value;
use toml_edit::InlineTable;

use super::description::{elements, members, operations, resolved};
use super::options::Options;

/// A declared scheme that a preset can use.
struct Scheme<'a> {
    name: &'a str,
    kind: Kind,
    details: &'a Value,
}

#[derive(Clone, Copy)]
enum Kind {
    Bearer,
    Header,
    Query,
    OAuth,
    Basic,
}

/// Chooses the scheme that most operations take, and among equals the simplest to set up.
pub fn choose(api: &Value, options: &Options<'_>, warnings: &mut Vec<String>) -> Result<InlineTable> {
    let requirements = requirements(api);
    let uses = |scheme: &Scheme<'_>| requirements.iter().filter(|required| required.get(scheme.name).is_some()).count();
    let schemes = usable_schemes(api);
    let best = schemes.iter().min_by_key(|scheme| (Reverse(uses(scheme)), scheme.kind.effort()));
    let Some(scheme) = best else {
        warnings.push("the description has no kind of authentication that a preset can use, so the secret is sent as a bearer token".to_owned());
        return Ok(InlineTable::from_iter([("type", "bearer"), ("secret", &options.secret)]));
    };

    if let Some(headers) = headers_taken_together(scheme, &schemes, &requirements) {
        return Ok(several_headers(&headers, options));
    }

    let name = scheme.name;
    let needs_any = requirements.iter().any(|required| members(required).count() > 0);
    let is_enough = requirements.iter().any(|required| required.get(name).is_some() && members(required).count() == 1);
    if needs_any && !is_enough {
        warnings.push(format!(
            "no operation takes the scheme `{name}` alone, which is all that the preset sends. Check its `auth`"
        ));
    }

    let parameter_name = scheme.details["name"].as_str().unwrap_or_default();
    let mut keys = match scheme.kind {
        Kind::Bearer => vec![("type", "bearer")],
        Kind::Header => vec![("type", "header"), ("name", parameter_name)],
        Kind::Query => vec![("type", "query"), ("name", parameter_name)],
        Kind::OAuth => {
            warnings.push(
                "the API uses OAuth, so the secret is sent as a bearer token. `auth.type = \"oauth2\"` can fetch tokens"
                    .to_owned(),
            );
            vec![("type", "bearer")]
        }
        Kind::Basic => {
            let username =
                options.username.as_deref().context("the API takes Basic authentication. Give --username")?;
            vec![("type", "basic"), ("username", username)]
        }
    };
    keys.push(("secret", &options.secret));
    Ok(InlineTable::from_iter(keys))
}

/// The headers' names, if most operations that take `scheme` take it as one of several keys in headers.
fn headers_taken_together<'a>(
    scheme: &Scheme<'_>,
    all: &[Scheme<'a>],
    requirements: &[&Value],
) -> Option<Vec<&'a str>> {
    let header_of = |name: &str| {
        let found = all.iter().find(|known| known.name == name && matches!(known.kind, Kind::Header))?;
        found.details["name"].as_str()
    };
    let mut uses = BTreeMap::<Vec<&str>, usize>::new();
    for required in requirements.iter().filter(|required| required.get(scheme.name).is_some()) {
        if let Some(headers) = members(required).map(|(name, _)| header_of(name)).collect() {
            *uses.entry(headers).or_default() += 1;
        }
    }
    let (headers, _) = uses.into_iter().max_by_key(|(_, count)| *count)?;
    (headers.len() > 1).then_some(headers)
}

/// Each secret is named after its header.
fn several_headers(headers: &[&str], options: &Options<'_>) -> InlineTable {
    let secret_for = |header: &str| format!("{}_{}", options.secret, header.to_ascii_lowercase().replace('-', "_"));
    let secrets = InlineTable::from_iter(headers.iter().map(|header| (*header, secret_for(header))));
    InlineTable::from_iter([("type", toml_edit::Value::from("headers")), ("secrets", secrets.into())])
}

/// Every operation's security requirements. A requirement names the schemes that one operation takes together.
fn requirements(api: &Value) -> Vec<&Value> {
    let mut requirements = Vec::new();
    for (_, path_item) in members(&api["paths"]) {
        let Some(path_item) = resolved(api, path_item) else { continue };
        for operation in operations(path_item) {
            let security = operation.details.get("security").unwrap_or(&api["security"]);
            requirements.extend(elements(security));
        }
    }
    requirements
}

fn usable_schemes(api: &Value) -> Vec<Scheme<'_>> {
    let openapi = members(&api["components"]["securitySchemes"]);
    let swagger = members(&api["securityDefinitions"]);
    let mut schemes = Vec::new();
    for (name, details) in openapi.chain(swagger) {
        if let Some(details) = resolved(api, details)
            && let Some(kind) = Kind::of(details)
        {
            schemes.push(Scheme { name, kind, details });
        }
    }
    schemes
}

impl Kind {
    fn of(details: &Value) -> Option<Self> {
        let word = |key: &str| details[key].as_str().unwrap_or_default().to_ascii_lowercase();
        match word("type").as_str() {
            "http" if word("scheme") == "bearer" => Some(Self::Bearer),
            "http" if word("scheme") == "basic" => Some(Self::Basic),
            "apikey" if word("in") == "header" => Some(Self::Header),
            "apikey" if word("in") == "query" => Some(Self::Query),
            "oauth2" | "openidconnect" => Some(Self::OAuth),
            "basic" => Some(Self::Basic),
            _ => None,
        }
    }

    /// How much work the scheme is to set up. The least is preferred.
    fn effort(self) -> u8 {
        match self {
            Self::Bearer | Self::Header => 0,
            Self::Query => 1,
            Self::OAuth => 2,
            Self::Basic => 3,
        }
    }
}
