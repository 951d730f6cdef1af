//! What the owner is shown. Every value is one visible line after a label of ours.

use serde::{Deserialize, Serialize};

use crate::config::{Login, Preset};
use crate::desk::Choice;
use crate::operation::Direction;
use crate::policy::{BoundQuery, Checked, Request};
use crate::text::{clip, duration, prefix, shell_word, visible};

const LABELS: [&str; 12] = [
    "Remote", "Local", "Value", "Warning", "Client", "Request", "Header", "Body", "Host", "Command", "Query", "Outcome",
];
const SHOWN_CLIENT_BYTES: usize = 60;
const SHOWN_BODY_BYTES: usize = 600;

/// Whoever can run `secret add` can choose what a secret's value is, and so what gets hidden.
pub const PARTLY_HIDDEN: &str =
    "part of what would run equals a stored secret, and is not shown. If you cannot tell what it does, deny it";

/// Takes secrets out of a text.
pub type Scrub<'a> = &'a dyn Fn(&str) -> String;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    title: String,
    fields: Vec<(String, String)>,
    /// The length in seconds of the window that the owner may open.
    window: Option<u64>,
}

impl Prompt {
    pub fn new(title: &str) -> Self {
        Self { title: visible(title), fields: Vec::new(), window: None }
    }

    #[must_use]
    pub fn field(mut self, label: &'static str, value: &str) -> Self {
        // A long value wraps, and a label inside it could then pass for a line of ours.
        let shown = LABELS
            .iter()
            .fold(visible(value), |shown, label| shown.replace(&format!("{label}:"), &format!("{label}\\u{{3a}}")));
        self.fields.push((label.to_owned(), shown));
        self
    }

    /// The prompt for one call. What the agent wrote comes last, below all that the owner can rely on.
    pub fn for_call(preset: &Preset, checked: &Checked, sealed: bool, client: &str, scrub: Scrub<'_>) -> Self {
        let mut prompt = Self::new(&format!("mcp-warden: allow a call with {}?", preset.name()));
        if sealed {
            prompt.window = preset.window_seconds;
        } else {
            let cure = format!("mcp-warden preset confirm {}", shell_word(preset.name()));
            let warning = format!("this preset is new or changed. It {}. To trust it: {cure}", preset.describe_trust());
            prompt = prompt.field("Warning", &warning);
        }
        let target = match checked.request() {
            Request::Http(request) => request.path.clone(),
            Request::Ssh(command) => command.line.clone(),
            Request::Transfer(transfer) => format!("{} {}", transfer.remote, transfer.local),
            Request::Query(_) | Request::Probe { .. } => String::new(),
        };
        if scrub(&target) != target {
            prompt = prompt.field("Warning", PARTLY_HIDDEN);
        }
        prompt = prompt.asked_by(client, scrub);
        let host = || preset.login().map(Login::address).unwrap_or_default();
        match checked.request() {
            Request::Http(request) => {
                prompt = prompt.field("Request", &scrub(&format!("{} {}", request.method, request.url(preset))));
                for (name, value) in &request.agent_headers {
                    prompt = prompt.field("Header", &scrub(&format!("{name}: {value:?}")));
                }
                match &request.body {
                    Some(body) => prompt.field("Body", &start_of(body, scrub)),
                    None => prompt,
                }
            }
            Request::Probe { http: Some(request), .. } => {
                prompt.field("Request", &format!("GET {}, for its status only", request.url(preset)))
            }
            Request::Probe { http: None, .. } => {
                prompt.field("Host", &host()).field("Request", "log in, and nothing else")
            }
            Request::Ssh(command) => prompt.field("Host", &host()).field("Command", &scrub(&command.line)),
            Request::Transfer(transfer) => {
                let (action, replaced) = match transfer.direction {
                    Direction::Get => ("download", "local"),
                    Direction::Put => ("upload", "remote"),
                };
                let prompt = prompt
                    .field("Host", &host())
                    .field("Request", &format!("{action}, replacing any {replaced} file of this name"));
                prompt.field("Remote", &scrub(&transfer.remote)).field("Local", &scrub(&transfer.local))
            }
            Request::Query(BoundQuery { query, values }) => {
                let access = if query.readonly { "read-only" } else { "may write" };
                let template = query.template.split_whitespace().collect::<Vec<_>>().join(" ");
                let prompt =
                    prompt.field("Host", &host()).field("Query", &format!("{} ({access}) {template}", query.name));
                (1..).zip(values).fold(prompt, |prompt, (number, value)| {
                    prompt.field("Value", &format!("{number} = {}", start_of(value.text(), scrub)))
                })
            }
        }
    }

    pub fn for_secret(name: &str, client: &str, scrub: Scrub<'_>) -> Self {
        Self::new(&format!("mcp-warden: reveal the secret {name}?"))
            .field("Warning", "the value will enter the agent's context, and may reach its model provider and its logs")
            .asked_by(client, scrub)
    }

    /// The prompt for sealing a preset: all that it would allow. `trust` says which secret goes where.
    pub fn for_preset(preset: &Preset, trust: &str) -> Self {
        let approval = match preset.window_seconds {
            Some(seconds) => format!("{}, with a window of {}", preset.rules.approval, duration(seconds)),
            None => preset.rules.approval.to_string(),
        };
        let prompt = Self::new(&format!("mcp-warden: trust the preset {}?", preset.name()))
            .field("It", trust)
            .field("Approval", &approval)
            .field("Expires", &preset.rules.expires_at.map_or("never".to_owned(), |at| at.to_string()));
        preset.describe_reach().iter().fold(prompt, |prompt, (label, value)| prompt.field(label, value))
    }

    fn asked_by(self, client: &str, scrub: Scrub<'_>) -> Self {
        self.field("Client", &format!("{:?}", clip(&scrub(client), SHOWN_CLIENT_BYTES)))
    }

    pub fn title(&self) -> &str {
        &self.title
    }

    pub fn fields(&self) -> &[(String, String)] {
        &self.fields
    }

    /// The fields as plain lines.
    pub fn body(&self) -> String {
        let lines: Vec<String> = self.fields.iter().map(|(label, value)| format!("{label}: {value}")).collect();
        lines.join("\n")
    }

    pub fn buttons(&self) -> Vec<(Choice, String)> {
        let window = self.window.map(|seconds| (Choice::Window, format!("Approve for {}", duration(seconds))));
        let always = [(Choice::Approve, "Approve".to_owned()), (Choice::Deny, "Deny".to_owned())];
        always.into_iter().chain(window).collect()
    }

    /// The choice behind a button's key. A key that this prompt never offered is a no.
    pub fn choice(&self, key: &str) -> Choice {
        self.buttons().into_iter().map(|(choice, _)| choice).find(|choice| choice.key() == key).unwrap_or(Choice::Deny)
    }
}

/// Scrubs well past the cut, so that the cut cannot leave half of a secret.
fn start_of(body: &str, scrub: Scrub<'_>) -> String {
    let window = prefix(body, 16 * SHOWN_BODY_BYTES);
    let scrubbed = scrub(window);
    match prefix(&scrubbed, SHOWN_BODY_BYTES) {
        whole if whole.len() == scrubbed.len() && window.len() == body.len() => scrubbed,
        start => format!("(cut: the start of {} bytes) {start}…", body.len()),
    }
}
