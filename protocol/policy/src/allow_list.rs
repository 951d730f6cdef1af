//! What every protocol's allow-list and destination can say about themselves.

use protocol::prompt::Field;
use serde_json::Value;

use crate::approval::Approval;
use crate::login::Login;

pub trait AllowList {
    /// The preset's `type`.
    fn kind(&self) -> &'static str;
    /// The tools that call a preset of this kind, for a message.
    fn tools(&self) -> &'static str;
    /// The approvals that rules inside have of their own.
    fn own_approvals(&self) -> Vec<Approval>;
    /// All that it allows, for its owner.
    fn describe(&self) -> Vec<Field>;
    /// What it allows, for an agent.
    fn list(&self, listed: &mut dyn Listed);
}

/// One preset's entry in `list_presets`.
pub trait Listed {
    fn set(&mut self, key: &str, value: Value);
    /// A long list is cut.
    fn set_list(&mut self, key: &str, items: Vec<Value>);
    /// The approval in force for a rule that has `own` as its own.
    fn approval_of(&self, own: Option<Approval>) -> Approval;
    /// The name of the tool that a named command or query is offered as.
    fn tool_of(&self, name: &str) -> Option<String>;
}

pub trait DestinationFacts {
    /// The names of the secrets that are sent there.
    fn secrets(&self) -> Vec<&str>;
    /// To follow "sends the secret to".
    fn describe(&self) -> String;
    fn login(&self) -> Option<&Login>;
}

/// One entry of one of a preset's lists.
#[derive(Debug, Clone)]
pub struct Entry {
    pub key: &'static str,
    pub index: usize,
    pub text: String,
}

/// What an allow-list found for a call that it lets through.
pub struct Allowed<R> {
    /// Exactly as it will be sent.
    pub request: R,
    /// The strictest approval of the rules that could apply. `None` is the preset's own.
    pub approval: Option<Approval>,
    /// Which rule allowed it.
    pub because: String,
    /// No rule lists it, and the preset has the owner asked about such calls.
    pub is_unlisted: bool,
}

impl<R> Allowed<R> {
    pub fn by_rule(request: R, approval: Option<Approval>, because: String) -> Self {
        Self { request, approval, because, is_unlisted: false }
    }

    pub fn map<S>(self, wrap: impl FnOnce(R) -> S) -> Allowed<S> {
        Allowed {
            request: wrap(self.request),
            approval: self.approval,
            because: self.because,
            is_unlisted: self.is_unlisted,
        }
    }
}

/// Takes secrets out of an agent's text before the owner sees it.
pub type Scrub<'a> = &'a dyn Fn(&str) -> String;

pub fn strings<T: ToString>(items: impl IntoIterator<Item = T>) -> Vec<Value> {
    items.into_iter().map(|item| item.to_string().into()).collect()
}
