//! `save_to`: writing a reply to a local file, redacted.

use anyhow::{Context, Error, Result, ensure};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use http::response::Parts;
use hyper::body::Incoming;
use redact::{Fill, REDACTED_NOTICE, Redacted, RedactedBytes, whole_body_for_program};
use ring::digest::{Context as Hash, SHA256};

use super::headers;
use super::text::is_binary;
use crate::call::{Call, Reply};
use crate::http::body::{self, Decoded, check_searchable, is_encoded, text_of};
use crate::http::redacted_body::RedactedBody;
use crate::http::stored_object::passes_as_stored;
use crate::local_file::LocalFile;
use crate::meter::Meter;

const CHANGED: &str = "So the file differs from the upstream's, and so does its hash.";
const UNPACKED: &str = "The reply had `Content-Encoding: gzip`, and was saved with that undone.";
const ONLY_A_PART: &str = "The upstream sent only a part, and that is what was saved.";

struct Saving<'a> {
    call: &'a Call<'a>,
    file: &'a LocalFile,
    hash: Hash,
    meter: Meter<'a>,
}

pub(in crate::http) async fn run(call: &Call<'_>, head: &Parts, body: Incoming, path: &str) -> Result<Reply> {
    let redactor = call.secrets.redactor();
    check_searchable(&head.headers, &redactor)?;
    let file = call.local_files.last().context("the desk sent no file")?;
    let mut saving = Saving { call, file, hash: Hash::new(&SHA256), meter: Meter::new(call, None) };
    let is_changed = if call.target.preset.result.looks_at_fields() {
        saving.write_whole(head, Decoded::new(body, &head.headers).counted_in(call.traffic)).await?
    } else {
        // A mark keeps the length, so that an archive still opens.
        saving
            .stream(RedactedBody::new(call, head, body, Fill::SameLength, call.target.preset.result.max_bytes)?)
            .await?
    };

    let mut notices = Vec::new();
    if is_changed {
        notices.extend([REDACTED_NOTICE, CHANGED]);
    }
    if saving.meter.done > 0 && is_encoded(&head.headers) && !passes_as_stored(call, head) {
        notices.push(UNPACKED);
    }
    if head.status == StatusCode::PARTIAL_CONTENT {
        notices.push(ONLY_A_PART);
    }
    let status = i64::from(head.status.as_u16());
    let content_type = head.headers.get(CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let members = [
        ("status", Some(Redacted::number(status))),
        ("headers", Some(headers::shown(call, head, |_| true))),
        ("saved_to", Some(redactor.string(path))),
        ("bytes", Some(Redacted::number(saving.meter.done as i64))),
        ("content_type", content_type.map(|text| redactor.string(&text))),
        ("sha256", Some(Redacted::clean_text(&hex::encode(saving.hash.finish())))),
    ];
    let result = Redacted::result(notices.into_iter().map(str::to_owned).collect(), members);
    Ok(Reply { has_saved: true, ..Reply::with_status(result, status) })
}

impl Saving<'_> {
    /// Returns whether anything was redacted.
    async fn stream(&mut self, mut body: RedactedBody<'_>) -> Result<bool> {
        self.meter = Meter::new(self.call, body.stated_length());
        while let Some(clean) = body.next().await? {
            self.write(clean).await?;
        }
        Ok(body.has_found())
    }

    /// Fields can be found only in a body that is whole. Returns whether anything was taken out.
    async fn write_whole(&mut self, head: &Parts, mut body: Decoded<'_>) -> Result<bool> {
        let limits = &self.call.target.preset.result;
        ensure!(
            head.status != StatusCode::PARTIAL_CONTENT,
            "the preset's fields cannot be found in a part of a reply. Leave `Range` out"
        );
        let mut bytes = Vec::new();
        let mut share = self.call.reply_memory.share();
        let extent = body.read_into(&mut bytes, limits.read_limit(), &mut share, &|| {}).await?;
        ensure!(
            extent == body::Extent::Whole,
            "the body is over {} bytes, and must be read whole for the preset's `hidden_fields` or `response_fields`. \
             Use a preset without them",
            limits.read_limit()
        );
        ensure!(
            str::from_utf8(&bytes).is_ok() && !is_binary(&bytes),
            "the preset's `hidden_fields` or `response_fields` cannot be found in binary data. Use a preset without them"
        );
        let is_json = text_of(&head.headers, CONTENT_TYPE).contains("json");
        let clean =
            whole_body_for_program(&bytes, is_json, &self.call.secrets.redactor(), limits).map_err(Error::msg)?;
        if let Some(most) = limits.max_bytes {
            ensure!(clean.size() <= most, "the body is larger than the preset's `max_response_bytes` ({most})");
        }
        let is_changed = clean.as_bytes() != bytes;
        self.write(clean).await?;
        Ok(is_changed)
    }

    async fn write(&mut self, clean: RedactedBytes) -> Result<()> {
        let offset = self.meter.done;
        self.meter.advance(clean.size() as u64);
        self.hash.update(clean.as_bytes());
        self.file.write_at(offset, clean.into_bytes()).await
    }
}
