//! A server's tools, from all the pages of its list.

use protocol::json::{Json, members, string};
use protocol::mcp::Mirrored;
use protocol::pins::ToolDefinition;

use super::message::member;

/// The members of a tool that a model reads or that a client decides by.
const PINNED_KEYS: [&str; 5] = ["annotations", "description", "inputSchema", "outputSchema", "title"];

#[derive(Default)]
pub struct ToolList {
    /// Each tool's name, and its definition as the server wrote it.
    pub tools: Vec<(String, Json)>,
    /// The relay's `tool_changes` when the listing began.
    pub after_changes: u64,
}

impl ToolList {
    /// Drops a tool that does not have exactly one name.
    pub fn add_page(&mut self, tools: &str) {
        for tool in members(tools) {
            let mut names = members(tool.value).filter(|member| member.name().eq_ignore_ascii_case("name"));
            if let (Some(name), None) = (names.next().and_then(|name| string(name.value)), names.next()) {
                self.tools.push((name, Json::from_edited(tool.value.to_owned())));
            }
        }
    }

    pub fn get(&self, wanted: &str) -> Option<&Json> {
        self.tools.iter().find(|(name, _)| name == wanted).map(|(_, tool)| tool)
    }

    pub fn definitions(&self) -> Vec<ToolDefinition> {
        let mut definitions = Vec::new();
        for (name, tool) in &self.tools {
            let is_pinned = |key: &str| PINNED_KEYS.iter().any(|pinned| pinned.eq_ignore_ascii_case(key));
            let pinned = Json::object(tool.entries().filter(|(key, _)| is_pinned(key)));
            let only_reads = member(tool.text(), &["annotations", "readOnlyHint"]) == Some("true");
            definitions.push(ToolDefinition {
                name: name.clone(),
                pinned_text: sorted(pinned).into_text(),
                only_reads,
            });
        }
        definitions
    }
}

/// Some servers write an object's keys in another order each time. A key that comes twice is kept twice.
fn sorted(json: Json) -> Json {
    if json.text().starts_with('[') {
        return Json::array(json.entries().map(|(_, item)| sorted(item)));
    }
    if !json.text().starts_with('{') {
        return json;
    }
    let mut entries: Vec<(String, Json)> = json.entries().map(|(key, value)| (key, sorted(value))).collect();
    entries.sort_by(|(one, _), (other, _)| one.cmp(other));
    Json::object(entries)
}

/// The arguments that `x-mcp-header` marks in a tool's schema.
pub fn mirrored_arguments(tool: &Json) -> Vec<Mirrored> {
    let mut found = Vec::new();
    let mut schemas = Vec::from_iter(member(tool.text(), &["inputSchema"]).map(|schema| (Vec::new(), schema)));
    while let Some((path, schema)) = schemas.pop() {
        for property in member(schema, &["properties"]).into_iter().flat_map(members) {
            let path = [path.as_slice(), &[property.name()]].concat();
            if let Some(header) = member(property.value, &["x-mcp-header"]).and_then(string) {
                found.push(Mirrored { header, path: path.clone() });
            }
            schemas.push((path, property.value));
        }
    }
    found
}
