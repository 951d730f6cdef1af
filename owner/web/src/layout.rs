//! What is around every page.

use admin::status;
use hyper::StatusCode;

use super::html::{Html, html};
use super::visit::Visit;

const SECTIONS: [(&str, &str); 4] =
    [("/", "Overview"), ("/runs", "Runs"), ("/presets", "Presets"), ("/audit", "Audit log")];

pub struct Page {
    pub status: StatusCode,
    title: String,
    content: Html,
}

impl Page {
    pub fn new(title: impl Into<String>, content: Html) -> Self {
        Self { status: StatusCode::OK, title: title.into(), content }
    }

    pub fn problem(status: StatusCode, title: &str, text: &str) -> Self {
        Self { status, ..Self::new(title, html!(r#"<p id="problem">{text}</p>"#, text)) }
    }

    pub fn not_found(text: &str) -> Self {
        Self::problem(StatusCode::NOT_FOUND, "Not found", text)
    }
}

/// `live.js` keeps all of `#page` up to date. It matches elements by their `id`.
///
/// Pages write their links without the prefix, which is added here. The assets are the same for everyone and have none.
pub fn frame(visit: &Visit<'_>, prefix: &str, path: &str, page: &Page) -> Html {
    html!(
        r##"<!doctype html>
        <html lang="en">
        <meta charset="utf-8">
        <meta name="viewport" content="width=device-width, initial-scale=1">
        <title>{plain_title} · mcp-warden</title>
        <link rel="stylesheet" href="/style.css">
        <script type="module" src="/live.js"></script>
        <script type="module" src="/copy.js"></script>
        <body>
        <p id="connection" role="alert"></p>
        <div id="page">
          <a class="skip" href="#content">Skip to the content</a>
          <nav aria-label="Pages"><b>mcp-warden</b>{navigation}</nav>
          <main>
            <div id="state" role="status">{lock}{notices}</div>
            <h1 id="content" tabindex="-1">{title}</h1>
            {content}
          </main>
        </div>"##,
        plain_title = Html::plain(&page.title),
        navigation = navigation(path).with_links_under(prefix),
        lock = lock(visit),
        notices = notices(visit),
        title = page.title,
        content = page.content.with_links_under(prefix),
    )
}

fn navigation(path: &str) -> Html {
    let link = |(address, name): &(&str, &str)| {
        let current = if *address == path { "page" } else { "false" };
        html!(r#"<a href="{address}" aria-current="{current}">{name}</a>"#, address, current, name)
    };
    SECTIONS.iter().map(link).collect()
}

fn lock(visit: &Visit<'_>) -> Html {
    let lock = admin::lock_on_record(visit.home);
    html!(
        r#"<p id="lock" class="notice lock {class}">{line} · running servers: {servers} · waiting calls: {waiting}</p>"#,
        class = if matches!(lock, Ok(None)) { "open" } else { "locked" },
        line = status::lock_line(lock),
        servers = count(status::running_servers(visit.home)),
        waiting = count(status::waiting_prompts(visit.home)),
    )
}

/// Notices of the faults that make every page incomplete.
fn notices(visit: &Visit<'_>) -> Html {
    let mut texts = Vec::new();
    if let Err(error) = &visit.catalog {
        texts.push(format!("The config cannot be used: {error:#}"));
    }
    if visit.is_behind {
        texts.push("The log is still being read, so counts and lists lack its newest rows.".to_owned());
    }
    if visit.index().has_holes {
        texts.push("The log is damaged, so counts and lists lack some rows. Run `mcp-warden audit verify`.".to_owned());
    }
    texts.iter().map(|text| html!(r#"<p class="notice bad">{text}</p>"#, text)).collect()
}

fn count<T>(items: anyhow::Result<Vec<T>>) -> String {
    items.map_or("unknown".to_owned(), |items| items.len().to_string())
}
