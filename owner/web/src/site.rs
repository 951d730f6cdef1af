//! From a request to its page.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use admin::{Catalog, Home};
use anyhow::Result;
use audit::reader::Reader;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Request, StatusCode};

use super::access::{Access, Admission};
use super::index::Index;
use super::layout::{Page, frame};
use super::pages;
use super::query::{BadAddress, Query};
use super::response::{Response, typed, with_status};
use super::seal_check::SealCheck;
use super::visit::Visit;

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];
/// How long a page may read new rows before it shows what it has.
const CATCH_UP_TIME: Duration = Duration::from_millis(30);
const FOLLOW_EVERY: Duration = Duration::from_secs(3);

pub struct Site {
    home: Home,
    access: Access,
    index: Mutex<Index>,
    seal_check: SealCheck,
}

impl Site {
    /// Reads the whole log first, so that no page has to.
    pub fn start(home: Home, access: Access) -> Arc<Self> {
        let site = Arc::new(Self { home, access, index: Mutex::default(), seal_check: SealCheck::default() });
        if let Ok(catalog) = Catalog::read(&site.home) {
            let _ = site.seal_check.current(&site.home, &catalog, false);
        }
        site.read_to_the_end(Reader::open(&site.home));
        let follower = site.clone();
        std::thread::spawn(move || follower.follow_the_log());
        site
    }

    /// Keeps the index up to date, so that a page after a long pause has few rows to read.
    fn follow_the_log(&self) {
        loop {
            std::thread::sleep(FOLLOW_EVERY);
            self.read_to_the_end(Reader::open_as_it_is(&self.home));
        }
    }

    /// Errors are ignored here, since the next page meets the same error and shows it.
    fn read_to_the_end(&self, log: Result<Reader>) {
        let Ok(log) = log else { return };
        while matches!(self.read_for(&log, Duration::ZERO), Ok(false)) {
            // A mutex is not fair, and a page may be waiting for it.
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    /// Returns whether the index has reached the end of the log.
    fn read_for(&self, log: &Reader, time: Duration) -> Result<bool> {
        let deadline = Instant::now() + time;
        let mut index = self.index.lock().expect("a panic ends the process");
        while !index.advance(log)? {
            if Instant::now() >= deadline {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn respond(&self, request: &Request<()>) -> Response {
        let mut response = match self.access.admit(request) {
            Admission::Granted { path } => self.show(path, request.uri().query().unwrap_or_default()),
            Admission::Answered(response) => response,
        };
        for (name, value) in HEADERS {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }

    fn show(&self, path: &str, query: &str) -> Response {
        let mut is_behind = false;
        let log = Reader::open(&self.home).and_then(|log| {
            is_behind = !self.read_for(&log, CATCH_UP_TIME)?;
            Ok(log)
        });
        let visit = Visit {
            home: &self.home,
            query: Query::parse(query),
            catalog: Catalog::read(&self.home),
            log,
            index: &self.index,
            is_behind,
            seal_check: &self.seal_check,
        };
        // Whatever goes wrong, the lock is shown above it.
        let page = route(&visit, path).unwrap_or_else(|error| {
            let status =
                if error.is::<BadAddress>() { StatusCode::BAD_REQUEST } else { StatusCode::INTERNAL_SERVER_ERROR };
            Page::problem(status, "This page cannot be shown", &format!("{error:#}"))
        });
        let document = frame(&visit, self.access.prefix(), path, &page);
        with_status(page.status, typed("text/html", document.into_text()))
    }
}

fn route(visit: &Visit<'_>, path: &str) -> Result<Page> {
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    match path.splitn(3, '/').collect::<Vec<_>>()[..] {
        ["", ""] => pages::overview::page(visit),
        ["", "audit"] => pages::audit::page(visit),
        ["", "calls", id] => pages::call::page(visit, id),
        ["", "runs"] => pages::runs::page(visit),
        ["", "runs", run] => pages::run::page(visit, run),
        ["", "presets"] => Ok(pages::presets::page(visit)),
        ["", "presets", name] => pages::preset::page(visit, name),
        _ => Ok(Page::not_found("There is no such page.")),
    }
}
