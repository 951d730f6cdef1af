//! One request's way through the vault.

use client::{Event, Exchange};
use http::request::Parts;
use hyper::body::Incoming;
use policy::ReadAhead;
use protocol::exec::ServedPreset;
use protocol::limits::PROGRAM_TARGET_BYTES;
use protocol::message::Payload;
use protocol::program::{ProxiedCall, ReplyHead, Rest};
use protocol::verdict::Origin;

use super::judge::Judge;
use super::request::{self, Prefetch};
use super::{git, reply, upload};
use crate::note;
use crate::response::{Rejection, Response, discard, linger};
use crate::run::Run;
use crate::slots::Slot;

struct Call<'a> {
    run: &'a Run,
    presets: &'a [&'a ServedPreset],
    head: &'a Parts,
    /// As much of the request as has been read.
    read: ProxiedCall,
    /// The rest of the request's body, until the vault asks for it.
    unread: Option<Incoming>,
}

/// Handles a request with a placeholder. `presets` are the presets that the placeholder picks.
pub async fn handle(run: &Run, presets: &[&ServedPreset], head: Parts, body: Incoming) -> Response {
    let mut call = Call { run, presets, head: &head, read: ProxiedCall::default(), unread: Some(body) };
    match call.run().await {
        Ok(response) => response,
        Err(rejection) => call.reject(&rejection).await,
    }
}

impl Call<'_> {
    async fn run(&mut self) -> Result<Response, Rejection> {
        let slot = self.read_ahead().await;
        if let Err(rejection) = &slot {
            note::record(self.run, self.presets[0], self.head, rejection).await;
        }
        let slot = slot?;
        if let Some(response) = git::response_to_probe(&self.read) {
            return Ok(response);
        }
        let (mut reply_head, exchange) = loop {
            let offered = self.run.vault.offered();
            let verdict = Judge { offered: &offered, presets: self.presets, head: self.head }.verdict(&self.read);
            let origin = Origin { judged_by: Some(offered.version), ..Origin::client(self.run.setup.client.clone()) };
            let mut exchange = self.run.vault.call(verdict, origin);
            if let Some(reply_head) = self.wait_for_head(&mut exchange).await? {
                break (reply_head, exchange);
            }
        };
        git::end_retries(self.head, &mut reply_head);
        let mut response = reply::response(reply_head, exchange, slot);
        if git::is_lfs_batch(self.head) {
            response = async { git::with_placeholder_restored(self.head, response?).await }.await;
        }
        response.map_err(|error| Rejection::fault(format!("{error:#}")))
    }

    async fn read_ahead(&mut self) -> Result<Slot, Rejection> {
        self.read = request::of_head(self.head)?;
        let body = self.unread.as_mut().expect("the vault has not asked for the body yet");
        let offered = self.run.vault.offered();
        let reading = Judge { offered: &offered, presets: self.presets, head: self.head }.reading(&self.read);
        let mut prefetch = Prefetch::for_reading(reading, self.head, body);
        // A body that is read ahead holds its slot until the reply ends. So when slots are short, it streams if it can.
        if matches!(reading, ReadAhead::IfAtMost(_)) && !self.run.slots.can_spare(prefetch.most_bytes()) {
            prefetch = Prefetch::Nothing;
        }
        let mut slot = self.run.slots.acquire(PROGRAM_TARGET_BYTES + self.read.size() + prefetch.most_bytes()).await;
        prefetch.read(body, &mut self.read).await?;
        slot.shrink_to(PROGRAM_TARGET_BYTES + self.read.size());
        self.unread.take_if(|_| self.read.body.rest == Rest::Nothing);
        Ok(slot)
    }

    /// `None` if the rules that refused the request were outdated, so that it must be judged again.
    async fn wait_for_head(&mut self, exchange: &mut Exchange) -> Result<Option<ReplyHead>, Rejection> {
        let upload = exchange.sender().clone();
        loop {
            let event = tokio::select! {
                biased;
                Ok(()) = upload.wait_for_room(), if self.unread.is_some() => {
                    tokio::spawn(upload::run(self.unread.take().expect("it was just there"), upload.clone()));
                    continue;
                }
                event = exchange.next() => event,
            };
            match event {
                Some(Event::Progress(_)) => {}
                Some(Event::Payload(Payload::Message(head))) => {
                    return serde_json::from_str(head.get()).map(Some).map_err(|_| reply::rejection(None));
                }
                Some(Event::CaughtUp) => return Ok(None),
                Some(Event::Reply(reply)) => return Err(reply::rejection(reply.err())),
                Some(Event::Payload(Payload::Data(_))) | None => return Err(reply::rejection(None)),
            }
        }
    }

    async fn reject(self, rejection: &Rejection) -> Response {
        if let Some(report) = git::rejected_push(self.head, &self.read, rejection) {
            // git reads no report before it has sent its pack.
            if let Some(pack) = self.unread {
                discard(pack).await;
            }
            return report;
        }
        if let Some(body) = self.unread {
            linger(&self.head.headers, body);
        }
        if git::is_lfs_batch(self.head) { git::rejected_batch(rejection) } else { rejection.response() }
    }
}
