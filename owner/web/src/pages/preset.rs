//! One preset or server: its status, what it allows, and its latest calls.

use admin::ToolState;
use anyhow::Result;
use config::Change;
use policy::{Allow, Approval, Effect, url_encoded};

use crate::entry_status::{EntryStatus, EntryStatuses};
use crate::html::{Html, html};
use crate::layout::Page;
use crate::listing::list;
use crate::parts::elements::{LINE_CHARACTERS, definition, folded, link, quiet, section, shortened, tag};
use crate::parts::{calls, concerns, policy_facts};
use crate::query::Query;
use crate::seal_check::Sealed;
use crate::visit::Visit;

const LATEST_CALLS: usize = 8;

pub fn page(visit: &Visit<'_>, name: &str) -> Result<Page> {
    let rows = Query::of("preset", name);
    let latest = list(visit, &rows.with("only", "calls"), LATEST_CALLS)?;
    let statuses = visit.catalog.as_ref().ok().map(|catalog| EntryStatuses::read(visit, catalog));
    let mut content = match &statuses {
        None => quiet("Its rules show once the config is mended."),
        Some(statuses) => match statuses.all.iter().find(|status| status.name == name) {
            Some(status) => describe(status, statuses),
            None if name == protocol::sandbox_call::SUBJECT => quiet(
                "This is no preset. These rows say which hosts the commands under exec reached, and what became of files.",
            ),
            None if latest.total > 0 => quiet("The config has no preset or server of this name. The log has calls."),
            None => return Ok(Page::not_found("The config has no preset or server of this name.")),
        },
    };
    let calls = html!(
        r#"{list}<p id="all" class="paging">{all}</p>"#,
        list = if latest.total == 0 { quiet("There are none.") } else { calls::list("latest", &latest.events) },
        all = link(&rows.address("/audit"), "All its rows in the log"),
    );
    content.push(section("latest", "Latest calls", calls));
    Ok(Page::new(shortened(name, LINE_CHARACTERS), content))
}

fn describe(status: &EntryStatus<'_>, statuses: &EntryStatuses<'_>) -> Html {
    let preset = status.rules.map(|rules| &rules.preset);
    let sealed = statuses.sealed.as_deref().ok();
    let changes = sealed.and_then(|sealed| sealed.changes.get(&status.name)).into_iter().flatten();
    let mut facts = status.server.map(policy_facts::of_server).unwrap_or_default();
    facts.push(preset.map(policy_facts::of_preset).unwrap_or_default());
    html!(
        r#"<p id="standing" class="tags">{tags}</p>
        <p id="description">{description}</p>
        {unchecked}
        <ul id="concerns" class="rows">{concerns}</ul>
        {changes}{policy}{tools}"#,
        tags = concerns::tags(status),
        description = preset.map_or("", |preset| &preset.description),
        unchecked = concerns::unchecked_notice(statuses),
        concerns = concerns::rows(status),
        changes = section("changes", "Changed since you confirmed it", card(changes.map(change).collect())),
        policy = section("policy", "What it allows", card(facts)),
        tools = section("tools", "Tools", sealed.and_then(|sealed| tools(status, sealed)).unwrap_or_default()),
    )
}

fn card(definitions: Html) -> Html {
    if definitions.is_empty() { definitions } else { html!(r#"<dl class="card">{definitions}</dl>"#, definitions) }
}

fn change(change: &Change) -> Html {
    definition(if change.effect == Effect::Widens { "Widens" } else { "Narrows" }, folded(&change.text))
}

/// `None` for anything but a guarded server.
fn tools(status: &EntryStatus<'_>, sealed: &Sealed) -> Option<Html> {
    let rules = &status.rules?.preset.rules;
    let Allow::Mcp(mcp) = &rules.allow else { return None };
    let tools = sealed.tools.get(&status.name)?;
    if tools.is_empty() {
        return Some(quiet("No client has listed them yet. The first list will be pinned."));
    }
    let mut rows = Html::default();
    for (name, state) in tools {
        let approval = mcp.approval_of(name, rules.approval).unwrap_or(Approval::Deny).to_string();
        let tag = match state {
            ToolState::New => tag("concern", "new, withheld"),
            ToolState::Changed => tag("concern", "changed, withheld"),
            ToolState::Absent => tag("unverified", "not in the last list"),
            ToolState::Pinned if status.is_in_force => tag(&approval, &approval),
            ToolState::Pinned => tag("unverified", &format!("configured: {approval}")),
        };
        rows.push(html!(
            r#"<li id="tool-{key}" class="row tool"><code>{name}</code><div class="tags">{tag}</div></li>"#,
            key = url_encoded(name),
            name = shortened(name, LINE_CHARACTERS),
            tag,
        ));
    }
    Some(html!(r#"<ul class="rows">{rows}</ul>"#, rows))
}
