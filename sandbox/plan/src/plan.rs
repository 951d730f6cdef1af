//! All that one confined run may do, and putting the files in place that it needs. `planner.rs` decides it.

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use sandbox::view::View;
use sandbox::{Grants, Kernel, OutOfReach};

use crate::agents::Agent;
use crate::agents::claude::{self, ClaudeState};
use crate::environment::Environment;
use crate::grants::Exclusions;
use crate::hard_links;
use crate::index::Index;
use crate::keys::Replacer;
use crate::landlock::caches::Caches;
use crate::run_directory::RunDirectory;
use crate::runs_later::{Guard, Site};
use crate::view::PlannedView;
use crate::view::copies::Copies;

/// Tells a command that it is confined: `namespaces` or `landlock`.
pub const CONFINED_VARIABLE: &str = "MCP_WARDEN_CONFINED";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    /// A view of the machine in namespaces of its own, with Landlock and seccomp as the second layer.
    Namespaces,
    /// The second layer alone.
    Landlock,
}

/// What the command line asks for.
pub struct SandboxOptions {
    pub isolation: Isolation,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub dry_run: bool,
    /// A wrapped server runs for days beside the owner's own work, so changes to what runs later are only reported.
    pub only_reports_changes: bool,
}

pub struct Plan {
    pub isolation: Isolation,
    /// What Landlock can do here, if it stands alone.
    pub kernel: Option<Kernel>,
    pub profile: Option<String>,
    pub grants: Grants,
    /// Only namespaces enforce it.
    pub view: View,
    pub out_of_reach: OutOfReach,
    pub run_directory: RunDirectory,
    /// What is kept for this project between runs, which may overlap. The worktrees and subdirectories of a repository
    /// share it. The command sees only the private home in it. [`Plan::prepare`] creates it, in namespaces.
    pub project_directory: PathBuf,
    /// The command's environment, before the proxy and the placeholders are put in.
    pub environment: Environment,
    /// Makes the copies of files without their keys.
    pub replacer: Arc<Replacer>,
    /// The project and the other trees that were named for the command, as they were at the start.
    pub index: Index,
    pub(crate) site: Site,
    /// Guards the files that run later, from [`Plan::prepare`] on. The supervisor takes it.
    pub guard: Option<Guard>,
    pub warnings: Vec<String>,
    /// The profile's arguments, which go before the command's own.
    pub arguments: Vec<String>,
    pub(crate) exclusions: Exclusions,
    /// `None` under Landlock alone.
    pub(crate) planned_view: Option<PlannedView>,
    /// The agent whose directory is private.
    pub(crate) agent: Option<Agent>,
    /// Only under Landlock alone.
    pub(crate) caches: Option<Caches>,
    pub(crate) claude: Option<ClaudeState>,
    pub(crate) to_create: Vec<PathBuf>,
}

impl Plan {
    /// Creates the directories and files that the command expects, and returns warnings.
    /// `placeholders` maps each preset's variable to its placeholder.
    pub fn prepare(&mut self, placeholders: &BTreeMap<String, String>) -> Result<Vec<String>> {
        for directory in &self.to_create {
            let created = DirBuilder::new().recursive(true).mode(0o700).create(directory);
            created.with_context(|| format!("cannot create {}", directory.display()))?;
        }
        self.caches.iter().try_for_each(Caches::link_cargos_settings)?;
        let mut warnings = self.prepare_private_home(placeholders)?;
        warnings.extend(
            self.claude
                .as_mut()
                .map_or(Ok(Vec::new()), |claude| claude.prepare(claude::placeholder_among(placeholders)))?,
        );
        warnings.extend(hard_links::separate(&self.site, &mut self.index)?);
        self.guard_what_runs_later()?;
        Ok(warnings)
    }

    fn prepare_private_home(&mut self, placeholders: &BTreeMap<String, String>) -> Result<Vec<String>> {
        let Some(planned) = &mut self.planned_view else { return Ok(Vec::new()) };
        let _lock = planned.home.lock()?;
        planned.prepare_mounts(&mut self.view, &self.run_directory)?;
        let mut copies = Copies::new(&planned.home, &self.replacer, &self.run_directory, &mut self.view)?;
        planned.copy_settings(&mut copies)?;
        self.agent.iter().try_for_each(|agent| agent.prepare(&mut copies, placeholders))?;
        copies.finish()
    }

    /// Call it with the finished view, just before that is built.
    pub fn make_mount_points(&self, view: &View) -> Result<()> {
        self.planned_view.iter().try_for_each(|planned| planned.home.make_mount_points(&view.mounts))
    }

    /// Comes before the files with keys are covered, whose covers take the place of these.
    fn guard_what_runs_later(&mut self) -> Result<()> {
        let mut guard = Guard::new(self.site.clone(), &mut self.index, self.replacer.clone())?;
        if self.isolation == Isolation::Namespaces {
            guard.cover(&mut self.view, self.run_directory.path())?;
        }
        self.guard = Some(guard);
        Ok(())
    }
}
