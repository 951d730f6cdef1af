//! All presets and servers, and the status of each.

use policy::url_encoded;

use crate::entry_status::{EntryStatus, EntryStatuses};
use crate::html::{Html, html};
use crate::layout::Page;
use crate::parts::elements::{LINE_CHARACTERS, link, preset_address, quiet, shortened};
use crate::parts::{concerns, policy_facts};
use crate::visit::Visit;

const TITLE: &str = "Presets and servers";

pub fn page(visit: &Visit<'_>) -> Page {
    let Ok(catalog) = &visit.catalog else { return Page::new(TITLE, quiet("They show once the config is mended.")) };
    let statuses = EntryStatuses::read(visit, catalog);
    let mut content = concerns::unchecked_notice(&statuses);
    content.push(concerns::other_faults(catalog, &statuses));
    content.push(if statuses.all.is_empty() {
        quiet("There are none yet. Try `mcp-warden preset scaffold --list`.")
    } else {
        html!(r#"<ul id="presets" class="rows">{rows}</ul>"#, rows = statuses.all.iter().map(row).collect::<Html>())
    });
    Page::new(TITLE, content)
}

fn row(status: &EntryStatus<'_>) -> Html {
    let preset = status.rules.map(|rules| &rules.preset);
    let about = match preset {
        Some(preset) => format!("{} · {}", preset.kind(), policy_facts::trust(preset)),
        None => status.concerns.first().map(|concern| concern.text.clone()).unwrap_or_default(),
    };
    html!(
        r#"<li id="preset-{key}" class="row preset">
          <div>{name}</div>
          <div class="what">{description}<div class="quiet">{about}</div></div>
          <div class="tags">{tags}</div>
        </li>"#,
        key = url_encoded(&status.name),
        name = link(&preset_address(&status.name), &status.name),
        description = shortened(preset.map_or("", |preset| &preset.description), LINE_CHARACTERS),
        about = shortened(&about, LINE_CHARACTERS),
        tags = concerns::tags(status),
    )
}
