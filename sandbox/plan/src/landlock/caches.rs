//! Caches that only confined commands use, so that what they leave there never runs outside.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::environment::Environment;
use crate::grants::GrantBuilder;
use crate::no_follow::Entry;
use crate::project_directory::name_for;
use crate::protected::Access;
use crate::system::System;

const CARGO_CONFIGS: [&str; 2] = ["config.toml", "config"];

pub struct Caches {
    pub directory: PathBuf,
    /// cargo keeps its caches beside its settings. So it gets another home, with links to the owner's settings.
    cargo_home: PathBuf,
    cargo_configs: Vec<PathBuf>,
}

impl Caches {
    /// Grants the caches, and points the tools' variables at them.
    pub fn grant(
        system: &System,
        grants: &mut GrantBuilder,
        environment: &mut Environment,
        home: &Path,
    ) -> Result<Self> {
        let directory =
            environment.expand("$XDG_CACHE_HOME").unwrap_or(home.join(".cache")).join("mcp-warden/confined");
        grants.grant(&directory, Access::Write).with_context(|| format!("cannot use {}", directory.display()))?;
        for (variable, name) in &system.landlock.caches {
            environment.set_in_every_case(variable, directory.join(name).as_os_str());
        }
        Ok(Self { cargo_home: directory.join("cargo"), cargo_configs: Vec::new(), directory })
    }

    /// Call it once the owner's cargo has been granted, which is found by the same variable.
    pub fn move_cargo_home(&mut self, grants: &GrantBuilder, environment: &mut Environment, project: &Path) {
        let Some(own) = environment.expand("$CARGO_HOME").or(environment.expand("~/.cargo")) else { return };
        if grants.granted().writable().controls(&own) {
            return;
        }
        // cargo reads `.cargo` in each directory above the project anyway, and lists that it reads twice are doubled.
        if !project.ancestors().any(|above| above.join(".cargo") == own) {
            self.cargo_configs = CARGO_CONFIGS.iter().map(|name| own.join(name)).filter(|file| file.exists()).collect();
        }
        if !self.cargo_configs.is_empty() {
            self.cargo_home = self.directory.join(name_for(&own));
        }
        environment.set("CARGO_HOME", &self.cargo_home);
    }

    /// Call it once [`Self::directory`] exists.
    pub fn link_cargos_settings(&self) -> Result<()> {
        for config in &self.cargo_configs {
            let link = self.cargo_home.join(config.file_name().unwrap_or_default());
            if fs::read_link(&link).ok().as_ref() != Some(config) {
                let made = Entry::make_way(&self.directory, &link).and_then(|entry| entry.make_link(config));
                made.with_context(|| format!("cannot make {}. Remove it", link.display()))?;
            }
        }
        Ok(())
    }
}
