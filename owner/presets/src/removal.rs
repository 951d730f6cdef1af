//! What depends on a preset.

use admin::Catalog;
use protocol::text::shell_word;

/// What removing the preset would break, in one sentence each, and then the way to avoid that.
pub fn losses_without(catalog: &Catalog, name: &str) -> Vec<String> {
    let needs_it = |preset: &str| catalog.get(preset).is_some_and(|loaded| loaded.goes_through(name));
    let mut losses = Vec::new();
    for dependent in catalog.presets().filter(|loaded| loaded.name() != name && loaded.goes_through(name)) {
        losses.push(format!("Preset `{}` goes through `{name}`, and will stop working.", dependent.name()));
    }
    for server in &catalog.servers {
        if server.local().is_some_and(|local| local.presets.iter().any(|preset| needs_it(preset))) {
            losses.push(format!("Server `{}` needs `{name}`, and will not start in any client.", server.name));
        }
    }
    if !losses.is_empty() {
        losses.push(format!("`mcp-warden preset revoke {}` ends its access and keeps it.", shell_word(name)));
    }
    losses
}
