//! An HTTP reply on its way to the agent: its useful headers, and its body or a part of that.

use std::sync::Arc;

use anyhow::{Result, ensure};
use http::header::CONTENT_TYPE;
use http::response::Parts;
use hyper::body::Incoming;
use policy::HttpRequest;
use protocol::result_limits::Selection;
use redact::{ASK_FOR_LESS, BodyFacts, LongText, Part, Redacted, Shown, finished_bytes, names_next_page};
use tokio::time::timeout_at;

use super::kept::{KeptReplies, ShownHeaders, WholeReply};
use super::{headers, text};
use crate::call::{Call, Reply};
use crate::http::body::{Decoded, Extent, check_searchable, text_of};
use crate::http::reported_failure;
use crate::time_limit::TimeLimit;

pub(in crate::http) const MAY_HAVE_ARRIVED: &str = "and the request may have arrived";
const ASK_FOR_A_PART: &str = "Of a text, `offset` gives a part: 0 the start, and -20000 the end. A preset with \
    `allow_files` can write it to a file, with `save_to`.";
const NOT_SENT_AGAIN: &str = "no reply to this request is kept that has this `next_offset`, and a write is not sent again for \
    a part of its reply. Nothing was sent. A reply of up to 10 MiB is kept for about a minute, within one session. To send \
    the request anew, leave `offset` out, and ask for less with `fields` or use `save_to`";
const FETCHED_ANEW: &str =
    "This part comes from a new request, so it follows an earlier one only if the reply is unchanged.";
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

/// The part of a kept reply that the request's `offset` asks for. `None` if the request is to be sent.
pub(in crate::http) async fn from_kept(call: &Call<'_>, request: &HttpRequest) -> Result<Option<Reply>> {
    let Some(offset @ 1..) = request.wanted.offset else { return Ok(None) };
    let Some(reply) = KeptReplies::of(call).await?.find(call, request, offset.unsigned_abs()) else {
        ensure!(request.only_reads(), NOT_SENT_AGAIN);
        return Ok(None);
    };
    let part = show(call, request, &reply).await?;
    Ok(Some(result_of(&reply.head, reply.headers.clone(), part, Vec::new(), false)))
}

/// Keeps the reply if it has a further part.
async fn show(call: &Call<'_>, request: &HttpRequest, reply: &Arc<WholeReply>) -> Result<Part> {
    let facts = BodyFacts { offset: request.wanted.offset, ..reply.facts.clone() };
    let limits = &call.target.preset.result;
    let part = if reply.bytes.len() <= LARGE_BYTES {
        text::show(&reply.head, &reply.bytes, &reply.redactor, limits, &facts)
    } else {
        let (reply, limits) = (reply.clone(), limits.clone());
        tokio::task::spawn_blocking(move || text::show(&reply.head, &reply.bytes, &reply.redactor, &limits, &facts))
            .await?
    };
    if let Some(next_offset) = part.next_offset {
        KeptReplies::of(call).await?.keep(call, request, reply, next_offset);
    }
    Ok(part)
}

fn result_of(head: &Parts, headers: ShownHeaders, part: Part, mut notices: Vec<String>, is_unfinished: bool) -> Reply {
    let headers = if part.next_offset.is_some() { headers.with_other_parts } else { headers.with_last_part };
    notices.extend(part.notices);
    let status = i64::from(head.status.as_u16());
    let members = [
        ("status", Some(Redacted::number(status))),
        ("unfinished", is_unfinished.then(|| Redacted::flag(true))),
        ("next_offset", part.next_offset.map(|offset| Redacted::number(offset as i64))),
        ("headers", Some(headers)),
        ("body", Some(part.body)),
    ];
    Reply::with_status(Redacted::result(notices, members), status)
}

impl Reading<'_> {
    /// `notices` are about how the reply came.
    pub async fn run(&self, body: Incoming, mut notices: Vec<String>) -> Result<Reply> {
        let Self { call, request, head, time } = *self;
        let headers = ShownHeaders {
            with_last_part: headers::shown(call, head, |_| true),
            with_other_parts: headers::shown(call, head, |name| !names_next_page(name)),
        };
        let facts = self.facts(headers.with_last_part.size());
        let whole = |bytes, facts| {
            let (head, headers) = (head.clone(), headers.clone());
            Arc::new(WholeReply { head, bytes, redactor: call.secrets.redactor(), facts, headers })
        };
        let mut body = Decoded::new(body, &head.headers).counted_in(call.traffic);
        let stated_length = body.stated_length();
        let mut bytes = Vec::new();
        let mut share = call.reply_memory.share();
        let reading = body.read_into(&mut bytes, call.target.preset.result.read_limit(), &mut share, &|| {});
        let extent = timeout_at(time.end, reading).await.ok().transpose()?;
        let reported_failure = match extent {
            Some(Extent::Whole) => {
                reported_failure::in_body(&self.request.method, head.status, &bytes, &call.secrets.redactor())
            }
            _ => None,
        };
        let part = match extent {
            Some(Extent::Whole) => show(call, request, &whole(bytes, facts)).await?,
            Some(Extent::Start) => {
                time.run(MAY_HAVE_ARRIVED, self.show_long(bytes, body, stated_length, facts)).await?
            }
            None if self.is_event_stream() => {
                notices.push(format!(
                    "Unfinished: the stream had not ended when the call {}. This is what came.",
                    time.passed()
                ));
                bytes.truncate(finished_bytes(&bytes));
                show(call, request, &whole(bytes, BodyFacts { is_unfinished: true, ..facts })).await?
            }
            None => anyhow::bail!("{}, {MAY_HAVE_ARRIVED}", time.passed()),
        };
        if request.wanted.offset.is_some_and(|offset| offset > 0) {
            notices.push(FETCHED_ANEW.to_owned());
        }
        Ok(Reply { reported_failure, ..result_of(head, headers, part, notices, extent.is_none()) })
    }

    fn facts(&self, reserved_bytes: usize) -> BodyFacts {
        let wanted = &self.request.wanted;
        let is_success = self.head.status.is_success();
        BodyFacts {
            is_labelled_json: text_of(&self.head.headers, CONTENT_TYPE).contains("json"),
            reserved_bytes,
            offset: wanted.offset,
            fields: Selection::through_lists(&wanted.fields).ok().flatten().filter(|_| is_success),
            is_write: !self.request.only_reads(),
            is_error: !is_success,
            is_unfinished: false,
        }
    }

    fn is_event_stream(&self) -> bool {
        let content_type = text_of(&self.head.headers, CONTENT_TYPE);
        EVENT_STREAMS.iter().any(|kind| content_type.contains(kind))
    }

    /// Shows a body that is too long to hold, of which `start` has been read.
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
