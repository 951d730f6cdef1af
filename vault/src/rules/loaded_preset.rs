//! A preset, or a server's rules, together with the files that it trusts as they were when it was read.

use std::sync::Arc;

use config::Change;
use policy::{Effect, EntryId, Preset};
use protocol::text::without_queries;
use state::seals::Sealable;
use state::{crypto, seal_name};
use upstream::{Target, Trust};

pub struct LoadedPreset {
    pub preset: Preset,
    trust: Trust,
    /// The SSH preset that it tunnels through.
    bastion: Option<Arc<LoadedPreset>>,
    /// What a seal covers: the preset and all that it trusts.
    digest: [u8; 32],
    cache_key: String,
}

impl LoadedPreset {
    pub(crate) fn new(preset: Preset, trust: Trust, bastion: Option<Arc<Self>>) -> Self {
        let trusted = trust.sealed_parts();
        let mut parts = vec![preset.canonical.as_bytes()];
        parts.extend(trusted.iter().map(Vec::as_slice));
        parts.extend(bastion.as_ref().map(|bastion| bastion.digest.as_slice()));
        let digest = crypto::digest(&parts);
        Self { preset, trust, bastion, digest, cache_key: hex::encode(digest) }
    }

    pub fn id(&self) -> EntryId {
        self.preset.rules.entry()
    }

    /// The stored name: a preset's own name, or `server/NAME` for a server's rules.
    pub fn name(&self) -> &str {
        self.preset.name()
    }

    /// Whether this is a `[[preset]]`. Otherwise it is the rules of a `[[server]]`.
    pub fn is_preset(&self) -> bool {
        self.preset.kind().is_for_presets()
    }

    /// A preset without its seal asks the owner about each call. A server without it takes no call at all.
    pub(crate) fn is_unusable_without_seal(&self) -> bool {
        !self.is_preset()
    }

    /// What a caller is told after the owner has taken this entry away.
    pub(crate) fn withdrawal_reason(&self) -> String {
        let entry = self.id();
        let subject = entry.in_words();
        if self.is_preset() {
            format!(
                "the user revoked, denied or removed {subject}. Once it is back, `mcp-warden preset confirm` lets this server use it"
            )
        } else {
            format!(
                "the user denied or removed {subject}. Once it is back, `{}` lets it be used",
                entry.confirm_command()
            )
        }
    }

    /// This preset, then its bastion, then the bastion's bastion, and so on.
    pub fn with_bastions(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |loaded| loaded.bastion.as_deref())
    }

    /// Whether `name` is this preset or one of its bastions.
    pub fn goes_through(&self, name: &str) -> bool {
        self.with_bastions().any(|loaded| loaded.name() == name)
    }

    /// Whether this allows no more than `before`, and trusts the same.
    pub fn only_narrows(&self, before: &Self) -> bool {
        self.changes_since(before).iter().all(|change| change.effect == Effect::Narrows)
    }

    /// Every difference that a seal would notice.
    pub fn changes_since(&self, before: &Self) -> Vec<Change> {
        let mut changes = config::changes(&before.preset, &self.preset);
        if self.trust.sealed_parts() != before.trust.sealed_parts() {
            let text = "the certificates or host keys that it trusts have changed".to_owned();
            changes.push(Change { effect: Effect::Widens, text });
        }
        if let (Some(old), Some(new)) = (&before.bastion, &self.bastion) {
            for change in new.changes_since(old) {
                changes.push(Change { text: format!("in its bastion {}, {}", new.name(), change.text), ..change });
            }
        }
        changes
    }

    /// As `changes_since`, without keys and URL queries. This is for text that is stored or shown outside a prompt.
    pub fn shown_changes_since(&self, before: &Self) -> Vec<Change> {
        let mut changes = self.changes_since(before);
        for Change { text, .. } in &mut changes {
            for loaded in self.with_bastions().chain(before.with_bastions()) {
                *text = without_queries(&loaded.preset.without_keys(text));
            }
        }
        changes
    }

    /// The text of its `ca_file`.
    pub fn authorities(&self) -> Option<&str> {
        self.trust.ca_text()
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.digest == other.digest
    }

    pub(crate) fn target(&self) -> Target<'_> {
        let bastion = self.bastion.as_ref().map(|bastion| Box::new(bastion.target()));
        Target { preset: &self.preset, cache_key: &self.cache_key, trust: &self.trust, bastion }
    }
}

impl Sealable for LoadedPreset {
    fn seal_name(&self) -> String {
        seal_name::of_rules(self.name())
    }

    fn digest(&self) -> &[u8; 32] {
        &self.digest
    }
}
