//! Replies that were cut, kept so that their further parts need no request. So a write is sent once, and parts line up.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use http::response::Parts;
use policy::HttpRequest;
use protocol::limits::RESPONSE_BYTES;
use redact::{BodyFacts, Redacted, Redactor};

use crate::cache::{Deadline, LONGEST_UNUSED, locked};
use crate::call::Call;

/// No preset has this `cache_key`. Kept replies are filed with the connections, so a lock or a change drops them too.
const CACHE_KEY: &str = "";

/// A reply that was read to its end, with all that showing a part of it takes.
pub(super) struct WholeReply {
    pub head: Parts,
    pub bytes: Vec<u8>,
    /// Redacts the tokens and signatures that this very request used.
    pub redactor: Redactor,
    pub facts: BodyFacts,
    pub headers: ShownHeaders,
}

#[derive(Clone)]
pub(super) struct ShownHeaders {
    pub with_last_part: Redacted,
    /// Lacks the headers that name the next page.
    pub with_other_parts: Redacted,
}

/// The newest reply is last. Together the replies take at most `RESPONSE_BYTES`.
#[derive(Default)]
pub(super) struct KeptReplies(Mutex<VecDeque<Kept>>);

struct Kept {
    request: String,
    reply: Arc<WholeReply>,
    /// Each `next_offset` that was given. Any other offset may be meant for what the upstream has by now.
    offsets: HashSet<u64>,
    until: Deadline,
}

impl KeptReplies {
    pub async fn of(call: &Call<'_>) -> Result<Arc<Self>> {
        let replies: Arc<Self> = call.connections.get(CACHE_KEY, async { Ok(Self::default()) }).await?;
        locked(&replies.0).retain(|kept| !kept.until.has_passed());
        Ok(replies)
    }

    /// The reply whose result had this `offset` as its `next_offset`.
    pub fn find(&self, call: &Call<'_>, request: &HttpRequest, offset: u64) -> Option<Arc<WholeReply>> {
        let request = identity(call, request);
        let mut all = locked(&self.0);
        let kept = all.iter_mut().find(|kept| kept.request == request && kept.offsets.contains(&offset))?;
        kept.until = Deadline::after(LONGEST_UNUSED);
        Some(kept.reply.clone())
    }

    /// `reply` replaces an earlier reply to the same request.
    pub fn keep(&self, call: &Call<'_>, request: &HttpRequest, reply: &Arc<WholeReply>, next_offset: u64) {
        let request = identity(call, request);
        let mut all = locked(&self.0);
        let earlier = all.iter().position(|kept| kept.request == request).and_then(|index| all.remove(index));
        let same = earlier.filter(|kept| Arc::ptr_eq(&kept.reply, reply));
        let mut offsets = same.map(|kept| kept.offsets).unwrap_or_default();
        offsets.insert(next_offset);
        all.push_back(Kept { request, reply: reply.clone(), offsets, until: Deadline::after(LONGEST_UNUSED) });
        while all.len() > 1 && all.iter().map(Kept::size).sum::<usize>() > RESPONSE_BYTES {
            all.pop_front();
        }
    }
}

impl Kept {
    fn size(&self) -> usize {
        self.request.len() + self.reply.bytes.len()
    }
}

/// All of a request but its `offset`.
fn identity(call: &Call<'_>, request: &HttpRequest) -> String {
    let HttpRequest { method, path, query, agent_headers, body, files, wanted, .. } = request;
    serde_json::json!([call.target.cache_key, method, path, query, agent_headers, body, files, wanted.fields])
        .to_string()
}
