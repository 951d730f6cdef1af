//! All presets and servers, and the status of each.

use policy::url_encoded;

use crate::html::{Html, html};
use crate::layout::Page;
use crate::parts::small::{LINE_CHARACTERS, link, preset_address, quiet, shortened};
use crate::parts::{concerns, policy_facts};
use crate::standing::{Standing, Standings};
use crate::visit::Visit;

const TITLE: &str = "Presets and servers";

pub fn page(visit: &Visit<'_>) -> Page {
    let Ok(catalog) = &visit.catalog else { return Page::new(TITLE, quiet("They show once the config is mended.")) };
    let standings = Standings::read(visit, catalog);
    let mut content = concerns::unchecked_notice(&standings);
    content.push(concerns::other_faults(catalog, &standings));
    content.push(if standings.all.is_empty() {
        quiet("There are none yet. Try `mcp-warden preset scaffold --list`.")
    } else {
        html!(r#"<ul id="presets" class="rows">{rows}</ul>"#, rows = standings.all.iter().map(row).collect::<Html>())
    });
    Page::new(TITLE, content)
}

fn row(standing: &Standing<'_>) -> Html {
    let preset = standing.rules.map(|rules| &rules.preset);
    let about = match preset {
        Some(preset) => format!("{} · {}", preset.kind(), policy_facts::trust(preset)),
        None => standing.concerns.first().map(|concern| concern.text.clone()).unwrap_or_default(),
    };
    html!(
        r#"<li id="preset-{key}" class="row preset">
          <div>{name}</div>
          <div class="what">{description}<div class="quiet">{about}</div></div>
          <div class="tags">{tags}</div>
        </li>"#,
        key = url_encoded(&standing.name),
        name = link(&preset_address(&standing.name), &standing.name),
        description = shortened(preset.map_or("", |preset| &preset.description), LINE_CHARACTERS),
        about = shortened(&about, LINE_CHARACTERS),
        tags = concerns::tags(standing),
    )
}
