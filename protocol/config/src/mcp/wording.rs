//! A guarded server's rules and its calls in words.

use policy::{McpDestination, McpRequest, McpRules, Remote, ToolPattern};
use protocol::prompt::Field;
use protocol::text::all_of;

use crate::scrub::Scrub;

const MAX_ARGUMENTS_SHOWN: usize = 64;

pub(crate) fn describe_destination(destination: &McpDestination) -> String {
    match destination.remote() {
        Some(Remote { http, url, .. }) => match http.auth.issuer() {
            Some(issuer) => format!("{}, and its tokens to {url}", issuer.url),
            None => url.clone(),
        },
        None => "a local server".to_owned(),
    }
}

pub(crate) fn describe_rules(rules: &McpRules) -> Vec<Field> {
    let mut fields = vec![Field::new("Tools", rules.allowed.as_deref().map_or("ALL".to_owned(), sources))];
    if !rules.denied.is_empty() {
        fields.push(Field::new("Never", sources(&rules.denied)));
    }
    if !rules.approvals.is_empty() {
        let entries = rules.approvals.iter().map(|(pattern, approval)| format!("{} ({approval})", pattern.source));
        fields.push(Field::new("Own approvals", all_of(entries)));
    }
    if rules.allows_sampling {
        fields.push(Field::new("Sampling", "it may send prompts to the client's model"));
    }
    if rules.allows_elicitation {
        fields.push(Field::new("Elicitation", "it may ask you questions through the client"));
    }
    fields
}

fn sources(patterns: &[ToolPattern]) -> String {
    all_of(patterns.iter().map(|pattern| &pattern.source))
}

pub(crate) fn describe_request(request: &McpRequest, scrub: Scrub<'_>) -> Vec<Field> {
    let mut fields = vec![Field::new("Tool", scrub(&request.name))];
    for (key, value) in &request.given {
        let is_listed = key == "arguments" && value.text().starts_with('{');
        if !is_listed || value.entries().count() > MAX_ARGUMENTS_SHOWN {
            fields.push(Field::payload("Request", scrub(&format!("{key} = {}", value.text()))));
            continue;
        }
        for (name, value) in value.entries() {
            fields.push(Field::payload("Argument", scrub(&format!("{name} = {}", value.text()))));
        }
    }
    fields
}
