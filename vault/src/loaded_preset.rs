//! A preset together with the files that it trusts, as they were when it was read.

use std::sync::Arc;

use policy::Preset;
use state::crypto;
use state::seals::{Sealable, preset_seal_name};
use upstream::{Target, Trust};

pub struct LoadedPreset {
    pub preset: Preset,
    trust: Trust,
    /// The SSH preset that it tunnels through.
    bastion: Option<Arc<LoadedPreset>>,
    /// What a seal covers: the preset and all that it trusts.
    digest: [u8; 32],
}

impl LoadedPreset {
    pub(crate) fn new(preset: Preset, trust: Trust, bastion: Option<Arc<Self>>) -> Self {
        let trusted = trust.sealed_parts();
        let mut parts = vec![preset.canonical.as_bytes()];
        parts.extend(trusted.iter().map(Vec::as_slice));
        parts.extend(bastion.as_ref().map(|bastion| bastion.digest.as_slice()));
        let digest = crypto::digest(&parts);
        Self { preset, trust, bastion, digest }
    }

    pub fn name(&self) -> &str {
        self.preset.name()
    }

    /// Itself, its bastion, that one's bastion, and so on.
    pub(crate) fn with_bastions(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |loaded| loaded.bastion.as_deref())
    }

    /// Whether this allows no more than `before`, and trusts the same. The files may have changed between two reads.
    pub fn only_narrows(&self, before: &Self) -> bool {
        policy::change::only_narrows(&before.preset, &self.preset)
            && self.trust.sealed_parts() == before.trust.sealed_parts()
            && self.bastion_digest() == before.bastion_digest()
    }

    fn bastion_digest(&self) -> Option<[u8; 32]> {
        self.bastion.as_ref().map(|bastion| bastion.digest)
    }

    pub(crate) fn target(&self) -> Target<'_> {
        let bastion = self.bastion.as_ref().map(|bastion| Box::new(bastion.target()));
        Target { preset: &self.preset, trust: &self.trust, bastion }
    }
}

impl Sealable for LoadedPreset {
    fn seal_name(&self) -> String {
        preset_seal_name(self.name())
    }

    fn digest(&self) -> &[u8; 32] {
        &self.digest
    }
}
