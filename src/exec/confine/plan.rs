//! All that one confined run may do, decided before anything of it starts.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use policy::Profile;
use sandbox::{Grants, Kernel};
use state::files::{private_directory, read_text};
use state::home::Home;
use tempfile::TempDir;
use vault::Catalog;

use super::key_lines::holds_key;
use super::project::{Repository, repository_of};
use super::protected::{Access, Protected};
use super::reach::Reach;
use super::settings::Settings;
use super::system::{System, expand, expand_all};
use super::watch::Watch;
use super::{claude_state, profile, toolchains, variables};
use crate::exec::environment::Environment;
use crate::writable::resolve;

/// What the command line asks for.
pub struct Wishes {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub profile: Option<String>,
    pub pass_env: Vec<String>,
    pub dry_run: bool,
}

pub struct Plan {
    pub kernel: Kernel,
    pub profile: Option<String>,
    pub grants: Grants,
    /// The command's, before the proxy and the placeholders are put in.
    pub environment: Environment,
    pub dropped: Vec<String>,
    pub watch: Watch,
    pub warnings: Vec<String>,
    /// Removed when the plan is dropped.
    _temporary: TempDir,
    to_create: Vec<PathBuf>,
    /// The user's home, if Claude Code's file there is to be copied.
    claude_state_in: Option<PathBuf>,
}

/// A plan in the making.
struct Planner {
    system: System,
    reach: Reach,
    environment: Environment,
    warnings: Vec<String>,
    to_create: Vec<PathBuf>,
}

impl Plan {
    /// It changes nothing outside its own temporary directory.
    pub fn make(home: &Home, catalog: &Catalog, wishes: &Wishes, command: &OsStr, user: &Environment) -> Result<Self> {
        let kernel = sandbox::command::check_kernel().context("--confine is not available here")?;
        let profile = profile::choose(home, catalog, wishes.profile.as_deref(), command)?;
        let user_home = expand("~", user).context("HOME is not set. Set it to your home directory")?;
        let project = std::env::current_dir().context("the current directory is gone")?;
        let temporary = tempfile::Builder::new().prefix("mcp-warden-").permissions(private()).tempdir();
        let temporary = temporary.context("cannot make a temporary directory. Set TMPDIR to a place that takes one")?;

        let system = System::read();
        let reach = Reach::new(Protected::find(&system, home, &user_home, user)?, &user_home);
        let mut planner =
            Planner { system, reach, environment: user.clone(), warnings: Vec::new(), to_create: Vec::new() };
        let passed = [&wishes.pass_env[..], profile.as_ref().map_or(&[], |profile| &profile.pass_env)].concat();
        let dropped = variables::drop_secrets(&mut planner.environment, &passed);
        planner.environment.set("MCP_WARDEN_CONFIG_DIR", home.dir());

        planner.reach.grant(&project, Access::Write).map_err(|reason| {
            anyhow!("cannot confine a command to {}: {reason}. Start in a project's directory", project.display())
        })?;
        planner.grant_named("--allow-write", &wishes.write, Access::Write)?;
        let trees = planner.reach.writable.0.iter().filter(|tree| tree.is_dir()).cloned().collect();
        let repository = planner.grant_repository(&project);
        planner.grant_scratch(temporary.path(), &user_home)?;
        if let Some(profile) = &profile {
            planner.apply(profile)?;
        }
        planner.grant_named("--allow-read", &wishes.read, Access::Read)?;
        planner.grant_usual_reading(command, repository.as_ref(), temporary.path())?;
        planner.warn_of_keys_in_reach(&project);

        let watched = [&planner.system.watch[..], profile.as_ref().map_or(&[], |profile| &profile.watch)].concat();
        let watched = expand_all(&watched, &planner.environment);
        let moves_claude_state = user.text("CLAUDE_CONFIG_DIR").is_none()
            && expand("$CLAUDE_CONFIG_DIR", &planner.environment) == Some(user_home.join(".claude"));
        Ok(Self {
            kernel,
            profile: profile.map(|profile| profile.name),
            grants: planner.reach.into_grants(),
            environment: planner.environment,
            dropped,
            watch: Watch::new(watched, trees, repository.map(|repository| repository.git_directory)),
            warnings: planner.warnings,
            _temporary: temporary,
            to_create: planner.to_create,
            claude_state_in: moves_claude_state.then_some(user_home),
        })
    }

    /// Makes what the command is to find.
    pub fn prepare(&self) -> Result<()> {
        self.to_create.iter().try_for_each(|directory| private_directory(directory))?;
        self.claude_state_in.as_deref().map_or(Ok(()), claude_state::refresh_copy)
    }
}

impl Planner {
    fn grant_named(&mut self, flag: &str, paths: &[PathBuf], access: Access) -> Result<()> {
        for path in paths {
            let refused = || format!("{flag} {} is refused", path.display());
            self.reach.grant(&std::path::absolute(path).with_context(refused)?, access).with_context(refused)?;
            ensure!(path.exists(), "{}: it does not exist. Create it first", refused());
        }
        Ok(())
    }

    /// A repository that is the whole home directory, as some keep their settings, is left out.
    fn grant_repository(&mut self, project: &Path) -> Option<Repository> {
        let repository = repository_of(project).unwrap_or_else(|warning| {
            self.warnings.push(warning);
            None
        })?;
        let is_above = repository.top != project;
        let granted = if is_above { self.reach.check(&repository.top, Access::Read).map(drop) } else { Ok(()) };
        match granted.and_then(|()| self.reach.grant(&repository.git_directory, Access::Write)) {
            Ok(()) => Some(repository),
            Err(reason) => {
                self.warnings.push(format!("git cannot use the repository at {}: {reason}", repository.top.display()));
                None
            }
        }
    }

    /// The temporary directory and the caches.
    fn grant_scratch(&mut self, temporary: &Path, user_home: &Path) -> Result<()> {
        // It is new and empty, so it needs no check, even where TMPDIR is in a protected place.
        self.reach.writable.0.push(resolve(temporary).real);
        for variable in ["TMPDIR", "TMP", "TEMP", "TMUX_TMPDIR", "XDG_RUNTIME_DIR"] {
            self.environment.set(variable, temporary);
        }
        let caches = expand("$XDG_CACHE_HOME", &self.environment).unwrap_or(user_home.join(".cache"));
        let caches = caches.join("mcp-warden/confined");
        self.reach.grant(&caches, Access::Write).with_context(|| format!("cannot use {}", caches.display()))?;
        for (variable, name) in &self.system.caches {
            self.environment.set_in_every_case(variable, caches.join(name).as_os_str());
        }
        self.to_create.push(caches);
        for spelled in self.system.write.clone() {
            // Where it is refused, cargo says what it lacks.
            let _ = self.grant_spelled(&spelled, Access::Write);
        }
        Ok(())
    }

    fn apply(&mut self, profile: &Profile) -> Result<()> {
        for (variable, spelled) in &profile.env {
            if self.environment.text(variable).is_none()
                && let Some(value) = expand(spelled, &self.environment)
            {
                self.environment.set(variable, value);
            }
        }
        for (paths, access) in [(&profile.write, Access::Write), (&profile.read, Access::Read)] {
            for spelled in paths {
                let refused = || format!("{spelled} of profile `{}` is refused", profile.name);
                self.grant_spelled(spelled, access).with_context(refused)?;
            }
        }
        Ok(())
    }

    /// One that ends in a slash is created, if its parent is there.
    fn grant_spelled(&mut self, spelled: &str, access: Access) -> Result<()> {
        let Some(path) = expand(spelled, &self.environment) else { return Ok(()) };
        self.reach.check(&path, access)?;
        if access == Access::Write && spelled.ends_with('/') && path.parent().is_some_and(Path::is_dir) {
            self.to_create.push(path.clone());
        } else if !path.exists() {
            return Ok(());
        }
        self.reach.grant(&path, access)
    }

    fn grant_usual_reading(&mut self, command: &OsStr, repository: Option<&Repository>, copies: &Path) -> Result<()> {
        let mut places = expand_all(&self.system.read, &self.environment);
        places.extend(repository.map(|repository| repository.top.clone()));
        places.extend(toolchains::installed(command, &self.environment));
        places.iter().for_each(|place| self.reach.read_around_protected(place));

        let Self { system, reach, environment, warnings, .. } = self;
        let mut settings = Settings { reach, environment, copies, warnings };
        system.settings.iter().try_for_each(|files| settings.share(files))?;
        settings.share_those_of_git()
    }

    fn warn_of_keys_in_reach(&mut self, project: &Path) {
        let listed = expand_all(&self.system.may_hold_keys, &self.environment);
        let mut files: Vec<PathBuf> = listed.iter().filter_map(|file| project.join(file).canonicalize().ok()).collect();
        files.sort();
        files.dedup();
        for file in files.iter().filter(|file| self.reach.can_read(file)) {
            if read_text(file).ok().flatten().is_some_and(|text| text.lines().any(holds_key)) {
                self.warnings.push(format!(
                    "{} seems to hold a key, and the command can read it. Move the key into the store",
                    file.display()
                ));
            }
        }
    }
}

fn private() -> std::fs::Permissions {
    std::os::unix::fs::PermissionsExt::from_mode(0o700)
}
