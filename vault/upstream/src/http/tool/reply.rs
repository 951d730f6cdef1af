//! An HTTP reply on its way to the agent: its useful headers, and its body or a part of that.

use anyhow::Result;
use http::header::CONTENT_TYPE;
use http::response::Parts;
use hyper::body::Incoming;
use policy::{HttpRequest, Selection};
use redact::{ASK_FOR_LESS, BodyFacts, LongText, Part, Redacted, Shown, finished_bytes, names_next_page};
use tokio::time::timeout_at;

use super::{headers, text};
use crate::call::{Call, Reply};
use crate::http::body::{Decoded, Held, check_searchable, text_of};
use crate::http::reported_failure;
use crate::time_limit::TimeLimit;

pub(in crate::http) const MAY_HAVE_ARRIVED: &str = "and the request may have arrived";
const ASK_FOR_A_PART: &str = "Of a text, `offset` gives a part: 0 the start, and -20000 the end. A preset with \
    `allow_files` can write it to a file, with `save_to`.";
/// A larger body is worked on by another thread, so that it holds up no other call.
const LARGE_BYTES: usize = 256 << 10;
/// Bodies that need never end, and in which each line stands on its own.
const EVENT_STREAMS: [&str; 5] = ["event-stream", "ndjson", "jsonl", "json-seq", "stream=watch"];

pub(in crate::http) struct Reading<'a> {
    pub call: &'a Call<'a>,
    pub request: &'a HttpRequest,
    pub head: &'a Parts,
    pub time: TimeLimit,
}

impl Reading<'_> {
    /// `notices` are about how the reply came.
    pub async fn run(&self, body: Incoming, mut notices: Vec<String>) -> Result<Reply> {
        let Self { call, head, time, .. } = *self;
        let mut headers = headers::shown(call, head, |_| true);
        let facts = self.facts(headers.size());
        let mut body = Decoded::new(body, &head.headers).counted_in(call.traffic);
        let stated_length = body.stated_length();
        let mut bytes = Vec::new();
        let mut share = call.reply_memory.share();
        let reading = body.read_into(&mut bytes, call.target.preset.result.read_limit(), &mut share, &|| {});
        let held = timeout_at(time.end, reading).await.ok().transpose()?;
        let reported_failure = match held {
            Some(Held::Whole) => {
                reported_failure::in_body(&self.request.method, head.status, &bytes, &call.secrets.redactor())
            }
            _ => None,
        };
        let part = match held {
            Some(Held::Whole) => self.show(bytes, facts).await?,
            Some(Held::Start) => time.run(MAY_HAVE_ARRIVED, self.show_long(bytes, body, stated_length, facts)).await?,
            None if self.is_event_stream() => {
                notices.push(format!(
                    "Unfinished: the stream had not ended when the call {}. This is what came.",
                    time.passed()
                ));
                bytes.truncate(finished_bytes(&bytes));
                self.show(bytes, BodyFacts { is_unfinished: true, ..facts }).await?
            }
            None => anyhow::bail!("{}, {MAY_HAVE_ARRIVED}", time.passed()),
        };
        if part.next_offset.is_some() {
            headers = headers::shown(call, head, |name| !names_next_page(name));
        }
        notices.extend(part.notices);
        let status = i64::from(head.status.as_u16());
        let members = [
            ("status", Some(Redacted::number(status))),
            ("unfinished", held.is_none().then(|| Redacted::flag(true))),
            ("next_offset", part.next_offset.map(|offset| Redacted::number(offset as i64))),
            ("headers", Some(headers)),
            ("body", Some(part.body)),
        ];
        Ok(Reply { reported_failure, ..Reply::with_status(Redacted::result(notices, members), status) })
    }

    fn facts(&self, reserved_bytes: usize) -> BodyFacts {
        let wanted = &self.request.wanted;
        let is_success = self.head.status.is_success();
        BodyFacts {
            is_labelled_json: text_of(&self.head.headers, CONTENT_TYPE).contains("json"),
            reserved_bytes,
            offset: wanted.offset,
            fields: Selection::through_lists(&wanted.fields).ok().flatten().filter(|_| is_success),
            is_write: !matches!(self.request.method.as_str(), "GET" | "HEAD" | "OPTIONS"),
            is_error: !is_success,
            is_unfinished: false,
        }
    }

    fn is_event_stream(&self) -> bool {
        let content_type = text_of(&self.head.headers, CONTENT_TYPE);
        EVENT_STREAMS.iter().any(|kind| content_type.contains(kind))
    }

    async fn show(&self, bytes: Vec<u8>, facts: BodyFacts) -> Result<Part> {
        let redactor = self.call.secrets.redactor();
        let limits = &self.call.target.preset.result;
        if bytes.len() <= LARGE_BYTES {
            return Ok(text::show(self.head, &bytes, &redactor, limits, &facts));
        }
        let (head, limits) = (self.head.clone(), limits.clone());
        Ok(tokio::task::spawn_blocking(move || text::show(&head, &bytes, &redactor, &limits, &facts)).await?)
    }

    /// For a body that is too long to hold, of which `start` has been read.
    async fn show_long(
        &self,
        start: Vec<u8>,
        mut rest: Decoded<'_>,
        length: Option<u64>,
        facts: BodyFacts,
    ) -> Result<Part> {
        let limits = &self.call.target.preset.result;
        if limits.looks_at_fields() || limits.max_bytes.is_some() || facts.fields.is_some() {
            return Ok(Shown::too_large(limits, ASK_FOR_LESS).into());
        }
        if text::is_binary(&start[..start.len().min(LARGE_BYTES)]) {
            return Ok(text::binary(&length.map_or(String::new(), |length| format!("{length} bytes of "))));
        }
        if facts.offset.is_none() {
            let size = length.map_or(String::new(), |length| format!("It has {length} bytes. "));
            return Ok(Shown::too_large(limits, &format!("{size}{ASK_FOR_A_PART}")).into());
        }
        let redactor = self.call.secrets.redactor();
        check_searchable(&self.head.headers, &redactor)?;
        let mut text = LongText::new(redactor, facts);
        for piece in start.chunks(LARGE_BYTES) {
            text.push(piece);
            tokio::task::yield_now().await;
        }
        drop(start);
        while !(text.has_its_part() && length.is_some())
            && let Some(piece) = rest.next().await?
        {
            text.push(&piece);
            tokio::task::yield_now().await;
        }
        Ok(text.finish(length))
    }
}
