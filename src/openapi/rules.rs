//! One rule for each operation that is kept, and denials where those would let a left-out one through.

use std::collections::BTreeSet;

use protocol::text::some_of;
use serde_json::Value;
use toml_edit::{Array, InlineTable};

use super::path::Template;
use super::{Converted, Wishes, elements, members, operations, resolved, server_url};

type Route = (String, Template);

pub fn of(api: &Value, wishes: &Wishes<'_>, converted: &mut Converted) -> Array {
    let (mut kept, mut left_out, mut headers, mut words) = (Vec::new(), Vec::new(), BTreeSet::new(), BTreeSet::new());
    let passes = |filter: &[String], word: &str| filter.iter().any(|wanted| wanted.eq_ignore_ascii_case(word));
    let ours =
        [wishes.base_url.as_ref().map(|url| url.trim_end_matches('/').to_owned()), server_url(&api["servers"][0])];
    for (path, item) in members(&api["paths"]).filter(|(path, _)| !path.starts_with("x-")) {
        let Some(item) = resolved(api, item) else {
            converted.skipped.entry("behind a $ref that is not in this file").or_default().push(path.clone());
            continue;
        };
        for (method, operation) in operations(item) {
            let server = server_url(&operation["servers"][0]).or_else(|| server_url(&item["servers"][0]));
            let tags: Vec<&str> = elements(&operation["tags"]).filter_map(Value::as_str).collect();
            words.extend(tags.iter().copied().chain([method.as_str()]).map(str::to_ascii_lowercase));
            let template = Template::parse(path);
            let reason = match &template {
                None => "whose path is not a plain template",
                Some(_) if method == "TRACE" => "with the method TRACE",
                Some(_) if server.is_some() && !ours.contains(&server) => "on another server",
                Some(_) if !wishes.methods.is_empty() && !passes(&wishes.methods, &method) => "by --method-filter",
                Some(_) if !wishes.tags.is_empty() && !tags.iter().any(|tag| passes(&wishes.tags, tag)) => {
                    "by --tag-filter"
                }
                Some(template) => {
                    headers.extend(required_headers(api, item).chain(required_headers(api, operation)));
                    kept.push((method, template.clone()));
                    continue;
                }
            };
            converted.skipped.entry(reason).or_default().push(format!("{method} {path}"));
            left_out.extend(template.map(|template| (method, template)));
        }
    }
    converted.kept = kept.len();
    for unused in wishes.methods.iter().chain(&wishes.tags).filter(|word| !words.contains(&word.to_ascii_lowercase())) {
        converted.notes.push(format!("the filter `{unused}` matches no operation"));
    }
    if !headers.is_empty() {
        let headers: Vec<&str> = headers.into_iter().collect();
        converted.notes.push(format!(
            "some operations require headers, which may need a place in `headers` or `allowed_headers`: {}",
            some_of(headers, 10)
        ));
    }
    let denied = denials(&kept, &left_out);
    let is_denied = |route: &&Route| denied.iter().any(|denial| overlap(route, denial).as_ref() == Some(*route));
    let lost: Vec<String> = kept.iter().filter(is_denied).map(rule).collect();
    if !lost.is_empty() {
        converted
            .notes
            .push(format!("denied too, as they overlap an operation that was left out: {}", some_of(&lost, 5)));
    }

    let denied = denied
        .iter()
        .map(|route| InlineTable::from_iter([("rule", rule(route).as_str()), ("approval", "deny")]).into());
    let mut rules = Array::new();
    kept.iter()
        .map(|route| toml_edit::Value::from(rule(route)))
        .chain(denied)
        .for_each(|rule| rules.push_formatted(rule.decorated("\n    ", "")));
    rules.set_trailing("\n");
    rules.set_trailing_comma(true);
    rules
}

fn required_headers<'a>(api: &'a Value, holder: &'a Value) -> impl Iterator<Item = &'a str> {
    let parameters = elements(&holder["parameters"]).filter_map(|parameter| resolved(api, parameter));
    parameters.filter(|it| it["in"] == "header" && it["required"] == true).filter_map(|it| it["name"].as_str())
}

/// `/pets/{id}` would also let through a `/pets/export` that was left out. The other way round, the concrete path wins.
fn denials(kept: &[Route], left_out: &[Route]) -> BTreeSet<Route> {
    let pairs = kept.iter().flat_map(|kept| left_out.iter().map(move |left_out| (kept, left_out)));
    pairs.filter_map(|(kept, left_out)| overlap(kept, left_out).filter(|both| both != kept)).collect()
}

fn overlap((method, path): &Route, other: &Route) -> Option<Route> {
    let both = (*method == other.0).then(|| path.overlap(&other.1))??;
    Some((method.clone(), both))
}

fn rule((method, path): &Route) -> String {
    format!("{method} {}", path.pattern())
}
