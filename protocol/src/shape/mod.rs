//! Narrowing a result to what the agent should get. It works on JSON text, so that numbers keep their digits
//! and memory stays near the size of the reply.

mod cut;
pub mod json;
mod select;

pub use cut::{Cut, cut, fitting_prefix};
pub use json::Json;
pub use select::Selection;

use crate::config::ResultLimits;
use crate::limits;

/// A body after its preset's limits. `None` is a body withheld, and then the notice says why.
pub struct Shaped {
    pub body: Option<Json>,
    pub notice: Option<String>,
}

impl Shaped {
    pub fn withheld(notice: String) -> Self {
        Self { body: None, notice: Some(notice) }
    }

    pub fn too_large(limits: &ResultLimits, advice: &str) -> Self {
        let limit = match limits.max_bytes {
            Some(bytes) => format!("the preset's `max_response_bytes` ({bytes})"),
            None => format!("the limit of {} bytes", limits::RESPONSE_BYTES),
        };
        Self::withheld(format!("The body is withheld: it is larger than {limit}. {advice}"))
    }
}

impl ResultLimits {
    /// For one row of a query, whose fields may be written as `name` or as `[].name`.
    pub fn select_in_row(&self, row: Json) -> Json {
        self.fields.as_ref().map(|fields| fields.apply_to_row(&row)).unwrap_or(row)
    }

    /// How much of a body is worth reading.
    pub fn read_limit(&self) -> usize {
        self.max_bytes.filter(|_| self.fields.is_none()).unwrap_or(limits::RESPONSE_BYTES)
    }
}

/// Whether a reply's header, named in lower case, helps an agent to page, retry or cache. Cookies never do.
pub fn is_useful_header(name: &str) -> bool {
    const USEFUL: [&str; 16] = [
        "allow",
        "content-location",
        "content-range",
        "content-type",
        "etag",
        "last-modified",
        "link",
        "location",
        "request-id",
        "x-next-page",
        "x-page",
        "x-per-page",
        "x-request-id",
        "x-total",
        "x-total-count",
        "x-total-pages",
    ];
    let is_about_limits = ["ratelimit", "rate-limit", "retry"].iter().any(|word| name.contains(word));
    (USEFUL.contains(&name) || is_about_limits) && !name.contains("cookie")
}

/// Keeps only the preset's `response_fields`, if it has any.
pub fn select(body: Json, limits: &ResultLimits) -> Shaped {
    let Some(fields) = &limits.fields else { return Shaped { body: Some(body), notice: None } };
    if !json::is_container(body.text()) {
        return Shaped::withheld(
            "The body is withheld: the preset has `response_fields`, and it is no JSON object or array.".into(),
        );
    }
    let selected = fields.apply(&body);
    let nothing_is_left = selected.text().len() == 2 && body.text().len() > 2;
    let notice = "The body has none of the preset's `response_fields`, and its others are withheld.";
    Shaped { body: Some(selected), notice: nothing_is_left.then(|| notice.to_owned()) }
}

/// Withholds or cuts a body that is too large. `reserved` bytes of the result are taken by other fields.
pub fn fit(body: Json, limits: &ResultLimits, reserved: usize, advice: &str) -> Shaped {
    match limits.max_bytes {
        Some(limit) if limits.fields.is_some() && body.text().len() > limit => Shaped::too_large(limits, advice),
        // Escapes and redaction marks can make it far longer than what was read.
        Some(_) if body.text().len() > 2 * limits::RESPONSE_BYTES => Shaped::too_large(limits, advice),
        Some(_) => Shaped { body: Some(body), notice: None },
        None => match cut(&body, limits::RESULT_BYTES.saturating_sub(reserved + 1024)) {
            None => Shaped { body: Some(body), notice: None },
            Some(Cut { kept, what }) => {
                Shaped { body: Some(kept), notice: Some(format!("Incomplete: cut to fit 64 KiB ({what}). {advice}")) }
            }
        },
    }
}
