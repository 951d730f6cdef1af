//! A program's request that has passed the allow-list.

use protocol::git::RefUpdate;
use protocol::program::ProgramBody;
use protocol::prompt::Field;
use protocol::text::prefix;
use serde::Serialize;

use crate::allow_list::Scrub;
use crate::http::fields::{FieldScan, gunzip};
use crate::http::git::route::{GitRoute, GitStep};
use crate::http::request::HttpRequest;
use crate::upload::describe_upload;

/// Headers that every client sends and that decide nothing. A prompt leaves them out.
const ROUTINE: [&str; 7] =
    ["accept", "accept-language", "cache-control", "git-protocol", "pragma", "sec-fetch-mode", "user-agent"];
const ROUTINE_STARTS: [&str; 2] = ["amz-sdk-", "x-stainless-"];

#[derive(Debug, Serialize)]
pub struct ProgramRequest {
    /// Where the program meant it to go.
    pub base_url: String,
    /// It has no body of its own.
    pub head: HttpRequest,
    pub body: ProgramBody,
    /// What each chunk of the body's rest must pass before it is sent.
    pub scan: Option<FieldScan>,
    /// For SigV4: what stands for the body in the signature. With `None` the body is whole, and is hashed.
    pub payload_hash: Option<String>,
    pub git: Option<GitRoute>,
    pub updates: Vec<RefUpdate>,
    /// Those of `updates` that must be shown to be fast-forwards before anything is sent.
    pub unforced: Vec<RefUpdate>,
}

impl ProgramRequest {
    pub(crate) fn describe(&self, scrub: Scrub<'_>) -> Vec<Field> {
        let mut fields = match &self.git {
            Some(route) => self.describe_git(route, scrub),
            None => {
                vec![Field::new("Request", scrub(&format!("{} {}", self.head.method, self.head.url(&self.base_url))))]
            }
        };
        for (name, value) in &self.head.agent_headers {
            let is_routine = ROUTINE.contains(&name.as_str())
                || ROUTINE_STARTS.iter().any(|start| name.starts_with(start))
                || (self.git.is_some() && name.starts_with("content-"));
            if !is_routine {
                fields.push(Field::new("Header", scrub(&format!("{name}: {value:?}"))));
            }
        }
        if self.git.is_none() {
            fields.extend(self.describe_body(scrub));
        }
        fields
    }

    /// The program's own words for what is to be done.
    pub(crate) fn action(&self) -> String {
        self.updates.iter().fold(self.head.path.clone(), |action, update| format!("{action} {}", update.name))
    }

    fn describe_git(&self, route: &GitRoute, scrub: Scrub<'_>) -> Vec<Field> {
        let what = match route.step {
            GitStep::ListToFetch | GitStep::Fetch => "git fetch",
            GitStep::ListToPush => "list the refs, before a git push",
            GitStep::Push => "git push",
            GitStep::LfsBatch => "git-lfs: ask where files go or come from",
            GitStep::LfsDownload => "git-lfs: download a file",
            GitStep::LfsUpload => "git-lfs: a step of an upload",
        };
        let repository = scrub(&format!("{}/{}", self.base_url, route.repository));
        let mut fields = vec![Field::new("Request", what), Field::new("Repository", repository)];
        for update in &self.updates {
            let commits = format!("{} to {}", prefix(&update.old, 10), prefix(&update.new, 10));
            let how = match (update.moves(), self.unforced.contains(update)) {
                (false, _) => "",
                (true, true) => ", only as a fast-forward",
                (true, false) => ", may be forced",
            };
            fields.push(Field::new("Ref", scrub(&format!("{} ({commits}{how})", update.describe()))));
        }
        fields
    }

    fn describe_body(&self, scrub: Scrub<'_>) -> Option<Field> {
        let length = self.body.length();
        if length == Some(0) {
            return None;
        }
        // The upstream acts on the text that gzip spells, so the owner reads that.
        let is_gzip = self.head.header("content-encoding").is_some_and(|name| name.eq_ignore_ascii_case("gzip"));
        Some(match self.body.whole().filter(|_| is_gzip).map(gunzip) {
            Some(Ok(text)) => describe_upload("Body", &text, Some(text.len() as u64), scrub),
            _ => describe_upload("Body", &self.body.start, length, scrub),
        })
    }
}
