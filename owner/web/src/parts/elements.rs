//! Tags, links, folded text and the like.

use policy::url_encoded;

use crate::html::{Html, html};
use crate::query::Query;

pub const NAME_CHARACTERS: usize = 40;
pub const LINE_CHARACTERS: usize = 160;
const UNFOLDED_CHARACTERS: usize = 400;

/// `class` is one that `style.css` has a colour for.
pub fn tag(class: &str, text: &str) -> Html {
    html!(r#"<span class="tag {class}">{text}</span>"#, class = Html::plain(class), text)
}

pub fn link(address: &str, text: &str) -> Html {
    html!(r#"<a href="{address}">{text}</a>"#, address, text)
}

/// A count that leads to the rows that it counts.
pub fn count_link(class: &str, label: &str, count: usize, rows: &Query) -> Html {
    let address = rows.address("/audit");
    html!(
        r#"<a class="tag {class}" href="{address}">{label} {count}</a>"#,
        class,
        address,
        label,
        count = grouped(count)
    )
}

pub fn preset_link(name: &str) -> Html {
    link(&preset_address(name), &shortened(name, NAME_CHARACTERS))
}

pub fn preset_address(name: &str) -> String {
    format!("/presets/{}", url_encoded(name))
}

pub fn run_address(run: &str) -> String {
    format!("/runs/{}", url_encoded(run))
}

/// Cuts a text for a list, from which the whole text is a click away.
pub fn shortened(text: &str, most_characters: usize) -> String {
    match text.char_indices().nth(most_characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A long text shows only its start until the reader expands it.
pub fn folded(text: &str) -> Html {
    let length = text.chars().count();
    if length <= UNFOLDED_CHARACTERS {
        return html!("{text}", text);
    }
    html!(
        r#"<details>
          <summary><span class="start">{start}</span> <span class="more">all {length} characters</span></summary>
          <div>{text}</div>
        </details>"#,
        start = shortened(text, LINE_CHARACTERS),
        length = grouped(length),
        text,
    )
}

/// A line for the owner's terminal. `copy.js` handles the button.
pub fn command(line: &str) -> Html {
    html!(r#"<div class="command"><code>{line}</code><button type="button" class="copy">Copy</button></div>"#, line)
}

pub fn definition(label: &str, value: Html) -> Html {
    html!("<dt>{label}</dt><dd>{value}</dd>", label, value)
}

/// A section with no content is left out.
pub fn section(id: &str, heading: &str, content: Html) -> Html {
    if content.is_empty() {
        return content;
    }
    html!(r#"<section id="{id}"><h2>{heading}</h2>{content}</section>"#, id, heading, content)
}

pub fn quiet(text: &str) -> Html {
    html!(r#"<p class="quiet">{text}</p>"#, text)
}

/// `1234` is `1,234`.
pub fn grouped(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

/// `1 row` or `2 rows`.
pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}
