//! `server tools`.

use admin::edit::server_rules;
use admin::{Catalog, ToolState};
use anyhow::Result;
use policy::Approval;
use protocol::text::visible;
use serde_json::json;

use crate::cli::values::Format;
use crate::context::Context;

pub fn list(context: &Context, name: &str, format: Format) -> Result<()> {
    let (rules, usual) = server_rules(&Catalog::read(&context.home)?, name)?;
    let tools = context.admin()?.tool_states(name)?;
    let approval_of = |tool: &str| rules.approval_of(tool, usual).unwrap_or(Approval::Deny).to_string();
    if format == Format::Json {
        let rows = tools
            .iter()
            .map(|(tool, state)| json!({"name": tool, "approval": approval_of(tool), "state": word(*state)}));
        println!("{:#}", serde_json::Value::from_iter(rows));
        return Ok(());
    }
    if tools.is_empty() {
        eprintln!("No client has listed the tools of `{name}` yet. The first list will be pinned.");
    }
    for (tool, state) in &tools {
        println!("{:40} {:7} {}", visible(tool), approval_of(tool), word(*state));
    }
    if tools.iter().any(|(_, state)| matches!(state, ToolState::New | ToolState::Changed)) {
        eprintln!("New and changed tools are withheld. Look at them with `mcp-warden server confirm {name}`.");
    }
    Ok(())
}

fn word(state: ToolState) -> &'static str {
    match state {
        ToolState::Pinned => "pinned",
        ToolState::New => "new",
        ToolState::Changed => "changed",
        ToolState::Absent => "absent",
    }
}
