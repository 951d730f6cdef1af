//! The status of a preset or a server, as HTML.

use admin::Catalog;
use policy::url_encoded;

use super::elements::{command, folded, preset_link, tag};
use crate::entry_status::{Concern, EntryStatus, EntryStatuses};
use crate::html::{Html, html};

/// The approval's tag has a colour only while the approval is known to be in force.
pub fn tags(status: &EntryStatus<'_>) -> Html {
    let mut tags: Html = status.concerns.iter().map(concern_tag).collect();
    let Some(rules) = status.rules else { return tags };
    let approval = rules.preset.rules.approval.to_string();
    if status.is_in_force {
        tags.push(tag(&approval, &approval));
    } else {
        tags.push(tag("unverified", &format!("configured: {approval}")));
    }
    tags
}

fn concern_tag(concern: &Concern) -> Html {
    tag("concern", concern.word)
}

/// A row for each concern.
pub fn rows(status: &EntryStatus<'_>) -> Html {
    let row = |concern: &Concern| {
        html!(
            r#"<li id="concern-{key}" class="row">
              <div>{name}</div>
              <div class="tags">{tag}</div>
              <div class="what">{text}{fix}</div>
            </li>"#,
            key = url_encoded(&format!("{} {}", status.name, concern.word)),
            name = preset_link(&status.name),
            tag = concern_tag(concern),
            text = folded(&concern.text),
            fix = concern.fix.as_deref().map(command).unwrap_or_default(),
        )
    };
    status.concerns.iter().map(row).collect()
}

pub fn unchecked_notice(statuses: &EntryStatuses<'_>) -> Html {
    match &statuses.sealed {
        Err(problem) if !statuses.all.is_empty() => html!(
            r#"<p id="unchecked" class="notice concern">What is confirmed cannot be told: {problem}.</p>"#,
            problem
        ),
        _ => Html::default(),
    }
}

/// What is wrong in the config, and belongs to no preset or server.
pub fn other_faults(catalog: &Catalog, statuses: &EntryStatuses<'_>) -> Html {
    let mut faults = catalog.warnings.clone();
    if let Err(problem) = &catalog.settings {
        faults.push(format!("[approval] and [network] are ignored: {problem}"));
    }
    for profile in statuses.sealed.iter().flat_map(|sealed| &sealed.unconfirmed_profiles) {
        faults.push(format!("Profile `{profile}` is new or changed. Run `mcp-warden preset confirm`."));
    }
    faults.iter().map(|fault| html!(r#"<p class="notice concern">{fault}</p>"#, fault)).collect()
}
