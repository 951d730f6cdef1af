//! What the owner is shown. Every value is one visible line after a label of ours.

use serde::{Deserialize, Serialize};

use crate::text::{duration, visible};

const LABELS: [&str; 26] = [
    "Remote",
    "Local",
    "Value",
    "Warning",
    "Client",
    "Request",
    "Header",
    "Body",
    "Host",
    "Command",
    "Query",
    "Outcome",
    "Unlisted",
    "Widens",
    "Narrows",
    "Repository",
    "Ref",
    "Sends the file",
    "Saves to",
    "Form",
    "Tool",
    "Argument",
    "New tool",
    "Changed tool",
    "Was",
    "Is",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Choice {
    Approve,
    Window,
    Deny,
}

impl Choice {
    /// How the choice is spelled in a button's data.
    pub fn key(self) -> &'static str {
        match self {
            Self::Approve => "approve",
            Self::Window => "window",
            Self::Deny => "deny",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    title: String,
    fields: Vec<(String, String)>,
    /// The length in seconds of the window that the owner may open.
    window: Option<u64>,
    /// It shows a secret, which must reach no argument list and stay in no chat.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_confidential: bool,
}

/// One line for a person: a label of ours, and a value that may come from anywhere.
#[derive(Debug, Clone)]
pub struct Field {
    pub label: &'static str,
    pub value: String,
}

impl Field {
    pub fn new(label: &'static str, value: impl Into<String>) -> Self {
        Self { label, value: value.into() }
    }
}

impl Prompt {
    pub fn new(title: &str) -> Self {
        Self { title: visible(title), fields: Vec::new(), window: None, is_confidential: false }
    }

    #[must_use]
    pub fn field(mut self, label: &'static str, value: &str) -> Self {
        let mut shown = visible(value);
        // A long value wraps, and a label inside it could then pass for a line of ours.
        for label in LABELS {
            shown = shown.replace(&format!("{label}:"), &format!("{label}\\u{{3a}}"));
        }
        self.fields.push((label.to_owned(), shown));
        self
    }

    #[must_use]
    pub fn with_fields(mut self, fields: impl IntoIterator<Item = Field>) -> Self {
        for field in fields {
            self = self.field(field.label, &field.value);
        }
        self
    }

    /// Offers a third button, which approves this many seconds of calls.
    #[must_use]
    pub fn with_window(self, seconds: Option<u64>) -> Self {
        Self { window: seconds, ..self }
    }

    #[must_use]
    pub fn confidential(self) -> Self {
        Self { is_confidential: true, ..self }
    }

    pub fn is_confidential(&self) -> bool {
        self.is_confidential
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
