//! Asking the host about commits that a push builds on, as a fetch would. See gitprotocol-http(5).
//!
//! The requests use version 0 of the protocol, which every host knows. Nothing that is fetched reaches the program.

use anyhow::{Context, Result, bail, ensure};
use policy::{HttpDestination, HttpRequest, ProxiedRequest};
use protocol::git::{FLUSH, line};
use protocol::limits::RESPONSE_BYTES;

use super::lines::{Line, Lines};
use super::pack::{Entry, Kind, ObjectId, PackReader};
use crate::call::Call;
use crate::http::body::Decoded;
use crate::http::exchange::Exchange;
use crate::http::outgoing::Outgoing;
use crate::http::relay::DEFAULT_IDLE_TIMEOUT;

const CAPABILITIES: &str = "multi_ack_detailed side-band-64k thin-pack ofs-delta shallow no-progress";
const HEADERS: [(&str, &str); 3] = [
    ("content-type", "application/x-git-upload-pack-request"),
    ("accept", "application/x-git-upload-pack-result"),
    // Some hosts tell git from a browser by this start.
    ("user-agent", "git/2 (mcp-warden)"),
];

pub(super) struct UploadPack<'a> {
    pub call: &'a Call<'a>,
    pub destination: &'a HttpDestination,
    pub push: &'a ProxiedRequest,
}

impl UploadPack<'_> {
    /// Whether `old` is an ancestor of one of `commits`. If so, a client that has `commits` is sent an empty pack for `old`.
    pub async fn is_ancestor(&self, old: &ObjectId, commits: &[ObjectId]) -> Result<bool> {
        let mut request = [want(old), FLUSH.to_vec()].concat();
        for commit in commits {
            request.extend(line(format!("have {}\n", hex::encode(commit)).as_bytes()));
        }
        let mut pack = PackReader::new(old.len());
        self.fetch(request, |data| pack.read(data, drop).map(|()| pack.object_count.is_some())).await?;
        Ok(pack.object_count == Some(0))
    }

    /// A commit comes first in its pack, so its files are not waited for.
    pub async fn commit(&self, id: &ObjectId) -> Result<Vec<u8>> {
        let request = [want(id), line(b"deepen 1\n"), FLUSH.to_vec()].concat();
        let (mut pack, mut first) = (PackReader::new(id.len()), None);
        self.fetch(request, |data| {
            pack.read(data, |entry| first = first.take().or(Some(entry)))?;
            Ok(pack.objects_read > 0)
        })
        .await?;
        match first {
            Some(Entry { kind: Kind::Commit, data, .. }) => Ok(data),
            _ => bail!("the object is no commit"),
        }
    }

    /// Hands the pack to `read` until `read` returns true.
    async fn fetch(&self, mut request: Vec<u8>, read: impl FnMut(&[u8]) -> Result<bool>) -> Result<()> {
        request.extend(line(b"done\n"));
        let limit = self.call.target.preset.timeout.unwrap_or(DEFAULT_IDLE_TIMEOUT);
        tokio::time::timeout(limit, self.send(&request, read)).await.ok().context("the host did not answer in time")?
    }

    async fn send(&self, request: &[u8], mut read: impl FnMut(&[u8]) -> Result<bool>) -> Result<()> {
        let outgoing = Outgoing {
            head: &self.head(),
            body: request,
            length: Some(request.len() as u64),
            content_type: None,
            payload_hash: None,
            is_git: true,
        };
        let mut exchange = Exchange::open(self.call, self.destination).await?;
        let (head, body) = exchange.send(&outgoing, None).await?.into_parts();
        exchange.has_reply = true;
        ensure!(head.status.is_success(), "the host answered {}", head.status.as_u16());
        let (mut body, mut lines, mut received) = (Decoded::new(body, &head.headers), Lines::default(), 0);
        while received <= RESPONSE_BYTES
            && let Some(piece) = body.next().await?
        {
            received += piece.len();
            lines.push(&piece);
            while let Some(line) = lines.next()? {
                match line {
                    Line::Data(data) if read(&data)? => return Ok(()),
                    Line::Fatal(message) => bail!("the host said: {message}"),
                    Line::Data(_) | Line::Text(_) => {}
                }
            }
        }
        bail!("the host sent no pack")
    }

    /// The fetch's method, path and headers. None of the program's headers is among them.
    fn head(&self) -> HttpRequest {
        let of_push = &self.push.head;
        let is_fixed = |name: &str| of_push.preset_headers.iter().any(|(fixed, _)| fixed == name);
        let own = HEADERS.into_iter().filter(|(name, _)| !is_fixed(name));
        HttpRequest {
            method: "POST".to_owned(),
            path: format!("{}git-upload-pack", of_push.path.trim_end_matches("git-receive-pack")),
            agent_headers: own.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            preset_headers: of_push.preset_headers.clone(),
            ..HttpRequest::default()
        }
    }
}

fn want(id: &ObjectId) -> Vec<u8> {
    line(format!("want {} {CAPABILITIES}\n", hex::encode(id)).as_bytes())
}
