//! What a call's audit row says of it from its start. None of it has been scrubbed yet.

use policy::{for_the_log, guard_name, prompts};
use protocol::message::{Call, RefusalNote};
use protocol::operation::{Action, Operation};
use protocol::outline::Outline;
use state::audit::{Facts, secret_subject};

use crate::vault::Vault;

const PROGRAM_BYTES: usize = 100;

#[derive(Default)]
pub struct Heading {
    pub client: Option<String>,
    pub tool: String,
    /// Or the wrapped server.
    pub preset: String,
    pub summary: String,
    pub facts: Facts,
}

impl Heading {
    pub(crate) fn of_call(vault: &Vault, call: &Call) -> Self {
        let named = |preset: &str, summary: &str| Self {
            preset: preset.to_owned(),
            summary: summary.to_owned(),
            ..Self::default()
        };
        let heading = match &call.operation {
            Operation::ListPresets => named("*", "list presets"),
            Operation::Status => named("*", "status"),
            Operation::Lock { .. } => named("*", "lock"),
            Operation::GetSecret { name } => named(&secret_subject(name), &format!("reveal {name}")),
            Operation::ToolsSeen(_) => named(&guard_name(vault.guarded.as_deref().unwrap_or_default()), "tools/list"),
            Operation::InstructionsSeen(_) => {
                named(&guard_name(vault.guarded.as_deref().unwrap_or_default()), "instructions")
            }
            Operation::Use { preset, action } => {
                let mut heading = Self::of_outline(vault, preset, &Outline::of(action));
                if let Action::Program(request) = action {
                    let first_word = request.header("user-agent").and_then(|agent| agent.split(' ').next());
                    // One that is cut could show the start of a secret, which would then not be recognised.
                    heading.facts.program = first_word.filter(|word| word.len() <= PROGRAM_BYTES).map(str::to_owned);
                }
                heading
            }
        };
        Self { client: Some(call.client.clone()), tool: call.operation.tool().to_owned(), ..heading }
    }

    pub(crate) fn of_note(vault: &Vault, note: &RefusalNote) -> Self {
        let heading = match &note.outline {
            Some(outline) => Self::of_outline(vault, &note.preset, outline),
            None => Self { preset: note.preset.clone(), summary: "unreadable call".to_owned(), ..Self::default() },
        };
        Self { client: Some(note.client.clone()), tool: note.tool.clone(), ..heading }
    }

    fn of_outline(vault: &Vault, name: &str, outline: &Outline) -> Self {
        let catalog = vault.catalog();
        let preset = catalog.get(name).map(|loaded| &loaded.preset);
        let for_the_log::Place { method, host, path, writes } = for_the_log::place(preset, outline);
        Self {
            preset: name.to_owned(),
            summary: prompts::summary(preset, outline),
            facts: Facts { method: Some(method), host, path, writes, ..Facts::default() },
            ..Self::default()
        }
    }
}
