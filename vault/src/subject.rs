//! The things that a secret can be used for, and what must hold for each.

use std::sync::Arc;

use policy::prompts::Seal;
use policy::{Approval, Checked};
use state::crypto;

use crate::authority::{Authority, Yes};
use crate::catalog::Catalog;
use crate::failure::Failure;
use crate::loaded_preset::LoadedPreset;
use crate::snapshot::Snapshot;
use crate::wrapped_server::WrappedServer;

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// A request that a preset allows, made with `tool`.
    Call { preset: &'a Arc<LoadedPreset>, checked: &'a Checked, tool: &'a str },
    /// Handing a secret to the agent.
    Reveal { name: &'a str },
    /// Starting a wrapped server with its secrets.
    Server { wrapped: &'a WrappedServer<'a>, confirmed: Confirmed },
}

/// When the owner confirmed a wrapped server. Its seal is checked either way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Confirmed {
    Earlier,
    ForThisStart,
}

impl<'a> Subject<'a> {
    pub(crate) fn preset(self) -> Option<&'a Arc<LoadedPreset>> {
        match self {
            Self::Call { preset, .. } => Some(preset),
            Self::Reveal { .. } | Self::Server { .. } => None,
        }
    }

    /// The only secrets that its permit reads.
    pub(crate) fn secrets(self) -> Vec<String> {
        match self {
            Self::Call { preset, .. } => preset.preset.secrets().into_iter().map(str::to_owned).collect(),
            Self::Reveal { name } => vec![name.to_owned()],
            Self::Server { wrapped, .. } => wrapped.server.secrets().collect(),
        }
    }

    /// Checked before a prompt, and again after it.
    pub(crate) fn check_in_force(self, catalog: &Catalog, snapshot: &Snapshot) -> Result<(), Failure> {
        match self {
            Self::Call { preset, .. } => snapshot.check_in_force(preset),
            Self::Reveal { name } if is_in_use(name, catalog, snapshot) => Ok(()),
            Self::Reveal { .. } => {
                Err(Failure::refused("only a secret that a current preset or a wrapped server uses can be asked for"))
            }
            Self::Server { wrapped, .. } if snapshot.seal_of(wrapped) == Seal::Holds => Ok(()),
            Self::Server { wrapped, .. } => Err(Failure::refused(wrapped.unconfirmed_reason())),
        }
    }

    /// What lets it through with no prompt, once it is known to be in force.
    pub(crate) fn standing_authority(self, snapshot: &Snapshot) -> Option<Authority> {
        match self {
            Self::Call { preset, checked, .. } => {
                let is_sealed = snapshot.seal_of(preset.as_ref()) == Seal::Holds;
                (is_sealed && checked.approval() == Approval::Auto).then_some(Authority::Seal)
            }
            Self::Reveal { .. } => None,
            Self::Server { confirmed: Confirmed::Earlier, .. } => Some(Authority::Seal),
            Self::Server { confirmed: Confirmed::ForThisStart, .. } => Some(Authority::Owner(Yes::Once)),
        }
    }

    /// A digest of exactly what would be done. A late answer counts only for the same.
    pub(crate) fn identity(self) -> [u8; 32] {
        match self {
            Self::Call { preset, checked, tool } => {
                let request = serde_json::to_vec(checked.request()).expect("a request is plain data");
                crypto::digest(&[b"call", tool.as_bytes(), preset.name().as_bytes(), &request])
            }
            Self::Reveal { name } => crypto::digest(&[b"reveal", name.as_bytes()]),
            Self::Server { wrapped, .. } => crypto::digest(&[b"server", wrapped.server.name.as_bytes()]),
        }
    }
}

fn is_in_use(secret: &str, catalog: &Catalog, snapshot: &Snapshot) -> bool {
    let by_a_server = catalog.servers.iter().flat_map(|server| server.secrets()).any(|name| name == secret);
    let mut presets = catalog.presets.iter().filter(|loaded| loaded.preset.secrets().contains(&secret));
    by_a_server || presets.any(|loaded| snapshot.check_in_force(loaded).is_ok())
}
