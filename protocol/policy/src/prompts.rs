//! What the owner is shown about a call or a preset, and what the audit log says of a call.

use protocol::outline::Outline;
use protocol::prompt::{Field, Prompt};
use protocol::text::{clip, duration, shell_word};

use crate::allow_list::Scrub;
use crate::check::Checked;
use crate::kinds::{self, SummaryFacts};
use crate::preset::Preset;

const SHOWN_CLIENT_BYTES: usize = 60;

/// Whoever can run `secret add` can choose what a secret's value is, and so what gets hidden.
pub const PARTLY_HIDDEN: &str =
    "part of what would run equals a stored secret, and is not shown. If you cannot tell what it does, deny it";

/// Whether the owner has confirmed a preset exactly as it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Seal {
    Holds,
    Missing,
}

/// What the agent wrote comes last, below all that the owner can rely on.
pub fn for_call(preset: &Preset, checked: &Checked, seal: Seal, client: &str, scrub: Scrub<'_>) -> Prompt {
    let mut prompt = Prompt::new(&format!("mcp-warden: allow a call with {}?", preset.name()));
    prompt = match seal {
        Seal::Holds => prompt.with_window(preset.window_seconds),
        Seal::Missing => {
            let cure = format!("mcp-warden preset confirm {}", shell_word(preset.name()));
            let warning = format!("this preset is new or changed. It {}. To trust it: {cure}", preset.describe_trust());
            prompt.field("Warning", &warning)
        }
    };
    let deed = checked.request().deed();
    if scrub(&deed) != deed {
        prompt = prompt.field("Warning", PARTLY_HIDDEN);
    }
    prompt.with_fields([asked_by(client, scrub)]).with_fields(checked.request().describe(&preset.destination, scrub))
}

pub fn for_secret(name: &str, client: &str, scrub: Scrub<'_>) -> Prompt {
    Prompt::new(&format!("mcp-warden: reveal the secret {name}?"))
        .field("Warning", "the value will enter the agent's context, and may reach its model provider and its logs")
        .with_fields([asked_by(client, scrub)])
}

/// For sealing a preset: all that it would allow. `trust` says which secret goes where.
pub fn for_preset(preset: &Preset, trust: &str) -> Prompt {
    let approval = match preset.window_seconds {
        Some(seconds) => format!("{}, with a window of {}", preset.rules.approval, duration(seconds)),
        None => preset.rules.approval.to_string(),
    };
    Prompt::new(&format!("mcp-warden: trust the preset {}?", preset.name()))
        .field("It", trust)
        .field("Approval", &approval)
        .field("Expires", &preset.rules.expires_at.map_or("never".to_owned(), |at| at.to_string()))
        .with_fields(preset.describe_reach())
}

fn asked_by(client: &str, scrub: Scrub<'_>) -> Field {
    Field::new("Client", format!("{:?}", clip(&scrub(client), SHOWN_CLIENT_BYTES)))
}

/// One line for the audit log. `preset` is `None` if the config has none of the name that was called.
pub fn summary(preset: Option<&Preset>, outline: &Outline) -> String {
    let Some(preset) = preset else {
        return kinds::summary(&SummaryFacts { kind: "?", host: "?", base_url: "" }, outline);
    };
    let base_url = preset.destination.base_url();
    if let Outline::Probe = outline
        && let Ok(Some(request)) = preset.rules.allow.probe(preset.rules.approval)
    {
        return format!("GET {}", request.url(base_url));
    }
    let host = preset.login().map_or("?", |login| &login.host);
    kinds::summary(&SummaryFacts { kind: preset.kind(), host, base_url }, outline)
}
