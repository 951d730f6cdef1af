//! One rule for each allowed operation, and denials where such a rule would also allow one that was left out.

use std::collections::{BTreeMap, BTreeSet};

use protocol::text::some_of;
use serde_json::Value;
use toml_edit::{Array, InlineTable};

use super::description::{Operation, elements, members, operations, resolved};
use super::options::Options;
use super::path::Template;
use super::servers::first_server;

/// Operations, by why they were left out.
pub type Skipped = BTreeMap<&'static str, Vec<String>>;

pub struct Rules {
    pub list: Array,
    pub allowed_count: usize,
    pub skipped: Skipped,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Route {
    method: String,
    path: Template,
}

/// A description's operations, sorted by whether the preset allows them.
#[derive(Default)]
struct Selection<'a> {
    allowed: Vec<Route>,
    left_out: Vec<Route>,
    skipped: Skipped,
    /// The headers that the allowed operations require.
    required_headers: BTreeSet<&'a str>,
    /// Every method and tag in the description, in lower case.
    methods_and_tags: BTreeSet<String>,
}

pub fn make(api: &Value, options: &Options<'_>, warnings: &mut Vec<String>) -> Rules {
    let selection = select(api, options);
    let denied = denials(&selection);

    for filter in options.methods.iter().chain(&options.tags) {
        if !selection.methods_and_tags.contains(&filter.to_ascii_lowercase()) {
            warnings.push(format!("the filter `{filter}` matches no operation"));
        }
    }
    if !selection.required_headers.is_empty() {
        warnings.push(format!(
            "some operations require headers, which may need a place in `headers` or `allowed_headers`: {}",
            some_of(&selection.required_headers, 10)
        ));
    }
    let is_denied = |route: &&Route| denied.iter().any(|denial| denial.covers(route));
    let lost: Vec<String> = selection.allowed.iter().filter(is_denied).map(Route::rule).collect();
    if !lost.is_empty() {
        warnings.push(format!("denied too, as they overlap an operation that was left out: {}", some_of(&lost, 5)));
    }

    let list = as_toml(&selection.allowed, &denied);
    Rules { list, allowed_count: selection.allowed.len(), skipped: selection.skipped }
}

fn select<'a>(api: &'a Value, options: &Options<'_>) -> Selection<'a> {
    let mut selection = Selection::default();
    for (path, path_item) in members(&api["paths"]) {
        // A key that starts with `x-` is an extension, not a path.
        if path.starts_with("x-") {
            continue;
        }
        let Some(path_item) = resolved(api, path_item) else {
            selection.skip("behind a $ref that is not in this file", path.clone());
            continue;
        };
        for operation in operations(path_item) {
            let method = operation.method.clone();
            selection.methods_and_tags.insert(method.to_ascii_lowercase());
            selection.methods_and_tags.extend(tags(&operation).map(str::to_ascii_lowercase));

            let label = format!("{method} {path}");
            let Some(template) = Template::parse(path) else {
                selection.skip("whose path is not a plain template", label);
                continue;
            };
            let route = Route { method, path: template };
            if let Some(reason) = reason_to_leave_out(api, path_item, &operation, options) {
                selection.skip(reason, label);
                selection.left_out.push(route);
            } else {
                selection.note_required_headers(api, path_item);
                selection.note_required_headers(api, operation.details);
                selection.allowed.push(route);
            }
        }
    }
    selection
}

impl<'a> Selection<'a> {
    fn skip(&mut self, reason: &'static str, label: String) {
        self.skipped.entry(reason).or_default().push(label);
    }

    fn note_required_headers(&mut self, api: &'a Value, holder: &'a Value) {
        for parameter in elements(&holder["parameters"]) {
            if let Some(parameter) = resolved(api, parameter)
                && parameter["in"] == "header"
                && parameter["required"] == true
                && let Some(name) = parameter["name"].as_str()
            {
                self.required_headers.insert(name);
            }
        }
    }
}

fn reason_to_leave_out(
    api: &Value,
    path_item: &Value,
    operation: &Operation<'_>,
    options: &Options<'_>,
) -> Option<&'static str> {
    let is_in = |filter: &[String], word: &str| filter.iter().any(|wanted| wanted.eq_ignore_ascii_case(word));
    let own_server = first_server(operation.details).or_else(|| first_server(path_item));
    if operation.method == "TRACE" {
        Some("with the method TRACE")
    } else if own_server.is_some_and(|server| !is_the_presets_server(&server, api, options)) {
        Some("on another server")
    } else if !options.methods.is_empty() && !is_in(&options.methods, &operation.method) {
        Some("by --method-filter")
    } else if !options.tags.is_empty() && !tags(operation).any(|tag| is_in(&options.tags, tag)) {
        Some("by --tag-filter")
    } else {
        None
    }
}

fn is_the_presets_server(server: &str, api: &Value, options: &Options<'_>) -> bool {
    let was_given = options.base_url.as_ref().is_some_and(|url| url.trim_end_matches('/') == server);
    was_given || first_server(api).as_deref() == Some(server)
}

fn tags<'a>(operation: &Operation<'a>) -> impl Iterator<Item = &'a str> {
    elements(&operation.details["tags"]).filter_map(Value::as_str)
}

/// `/pets/{id}` would also let through a `/pets/export` that was left out. The other way round, the concrete path wins.
fn denials(selection: &Selection<'_>) -> BTreeSet<Route> {
    let mut denied = BTreeSet::new();
    for allowed in &selection.allowed {
        for left_out in &selection.left_out {
            if let Some(both) = allowed.overlap(left_out)
                && both != *allowed
            {
                denied.insert(both);
            }
        }
    }
    denied
}

/// A list with one rule on each line.
fn as_toml(allowed: &[Route], denied: &BTreeSet<Route>) -> Array {
    let on_its_own_line = |rule: toml_edit::Value| rule.decorated("\n    ", "");
    let mut list = Array::new();
    for route in allowed {
        list.push_formatted(on_its_own_line(route.rule().into()));
    }
    for route in denied {
        let denial = InlineTable::from_iter([("rule", route.rule().as_str()), ("approval", "deny")]);
        list.push_formatted(on_its_own_line(denial.into()));
    }
    list.set_trailing("\n");
    list.set_trailing_comma(true);
    list
}

impl Route {
    /// The requests that both match.
    fn overlap(&self, other: &Self) -> Option<Self> {
        if self.method != other.method {
            return None;
        }
        let path = self.path.overlap(&other.path)?;
        Some(Self { method: self.method.clone(), path })
    }

    fn covers(&self, other: &Self) -> bool {
        other.overlap(self).as_ref() == Some(other)
    }

    fn rule(&self) -> String {
        format!("{} {}", self.method, self.path.pattern())
    }
}
