//! All that one confined run may do, decided before anything of it starts.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use detect::holds_key;
use policy::Profile;
use sandbox::writable::resolve;
use sandbox::{Grants, Kernel};

use crate::claude::ClaudeState;
use crate::environment::Environment;
use crate::files::lossy_text;
use crate::project::{Repository, repository_of};
use crate::protected::{Access, OwnFiles, Protected};
use crate::reach::Reach;
use crate::settings::Settings;
use crate::system::{System, expand, expand_all};
use crate::temporary::Temporary;
use crate::watch::Watch;
use crate::{profile, runs_later, toolchains};

/// What the command line asks for.
pub struct SandboxOptions {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub dry_run: bool,
}

pub struct Plan {
    pub kernel: Kernel,
    pub profile: Option<String>,
    pub grants: Grants,
    /// The command's, before the proxy and the placeholders are put in.
    pub environment: Environment,
    pub watch: Watch,
    pub warnings: Vec<String>,
    /// The profile's, to go before the command's own.
    pub arguments: Vec<String>,
    /// For the owner: the directories that are read but for some paths in them.
    pub cut_out: BTreeMap<PathBuf, Vec<PathBuf>>,
    pub claude: Option<ClaudeState>,
    to_create: Vec<PathBuf>,
    _temporary: Temporary,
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
    /// `kept` is the `user`'s environment without its secrets.
    pub fn make(
        own_files: &OwnFiles,
        sandbox_options: &SandboxOptions,
        profile: Option<Profile>,
        command: &OsStr,
        user: &Environment,
        kept: Environment,
    ) -> Result<Self> {
        let kernel = sandbox::command::check_kernel().context("--confine is not available here")?;
        let user_home = expand("~", user).context("HOME is not set. Set it to your home directory")?;
        let project = std::env::current_dir().context("the current directory is gone")?;
        let temporary = Temporary::new()?;

        let system = System::read();
        let reach = Reach::new(Protected::find(&system, own_files, &user_home, user)?, &user_home);
        let mut planner = Planner { system, reach, environment: kept, warnings: Vec::new(), to_create: Vec::new() };
        if let Some(config_dir) = &own_files.config_dir {
            planner.environment.set("MCP_WARDEN_CONFIG_DIR", config_dir);
        }

        // All that is written comes first: a link in those places counts for no later grant.
        let trees = planner.grant_trees(&project, &sandbox_options.write)?;
        let repository = planner.grant_repository(&project);
        planner.grant_scratch(temporary.path(), &user_home)?;
        if let Some(profile) = &profile {
            planner.apply(profile)?;
        }
        planner.grant_named("--allow-read", &sandbox_options.read, Access::Read)?;
        planner.grant_usual_reading(command, repository.as_ref(), temporary.path())?;
        planner.warn_of_keys_in_reach(&project, repository.as_ref());

        let watch = planner.watch(&project, trees, repository, profile.as_ref());
        let claude = ClaudeState::of(user, &planner.environment).filter(|state| {
            profile.as_ref().is_some_and(|it| it.env.contains_key("CLAUDE_CONFIG_DIR"))
                && planner.reach.writable.controls(&state.file)
        });
        let of_its_own_command = profile.as_ref().filter(|profile| profile::is_for(profile, command));
        Ok(Self {
            kernel,
            arguments: of_its_own_command.map(|profile| profile.args.clone()).unwrap_or_default(),
            profile: profile.map(|profile| profile.name),
            cut_out: planner.reach.cut_out.clone(),
            grants: planner.reach.into_grants(),
            environment: planner.environment,
            watch,
            warnings: planner.warnings,
            claude,
            to_create: planner.to_create,
            _temporary: temporary,
        })
    }

    /// Makes what the command is to find. `placeholders` are by their variables. Returns warnings.
    pub fn prepare(&mut self, placeholders: &BTreeMap<String, String>) -> Result<Vec<String>> {
        for directory in &self.to_create {
            let created = DirBuilder::new().recursive(true).mode(0o700).create(directory);
            created.with_context(|| format!("cannot create {}", directory.display()))?;
        }
        let placeholder = placeholders.get("ANTHROPIC_API_KEY").map(String::as_str);
        self.claude.as_mut().map_or(Ok(Vec::new()), |claude| claude.prepare(placeholder))
    }
}

impl Planner {
    /// The places of the work itself. Returns those that are directories.
    fn grant_trees(&mut self, project: &Path, further: &[PathBuf]) -> Result<Vec<PathBuf>> {
        self.reach.grant(project, Access::Write).map_err(|reason| {
            anyhow!("cannot confine a command to {}: {reason}. Start in a project's directory", project.display())
        })?;
        self.grant_named("--allow-write", further, Access::Write)?;
        Ok(self.reach.writable.0.iter().filter(|tree| tree.is_dir()).cloned().collect())
    }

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
            Ok(()) => {
                if !self.reach.writable.contains(&repository.top) {
                    let top = repository.top.display();
                    self.warnings.push(format!("the rest of {top} is read-only, so git checkout or pull would be half done. For those, start there"));
                }
                Some(repository)
            }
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
            if self.environment.text(variable).is_none() {
                self.environment.set(variable, expand(spelled, &self.environment).unwrap_or(spelled.into()));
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

    fn watch(
        &self,
        project: &Path,
        trees: Vec<PathBuf>,
        repository: Option<Repository>,
        profile: Option<&Profile>,
    ) -> Watch {
        let spelled = [&self.system.watch[..], profile.map_or(&[], |profile| &profile.watch)].concat();
        let git_directory = repository.as_ref().map(|repository| repository.git_directory.clone());
        let mut watch = Watch::new(expand_all(&spelled, &self.environment), trees, git_directory);
        let search = runs_later::Search { project, environment: &self.environment, writable: &self.reach.writable };
        watch.paths.extend(search.find(&watch.paths, repository.as_ref()));
        watch
    }

    fn warn_of_keys_in_reach(&mut self, project: &Path, repository: Option<&Repository>) {
        let listed = expand_all(&self.system.may_hold_keys, &self.environment);
        let mut files: Vec<PathBuf> = listed.iter().map(|file| project.join(file)).collect();
        if let Some(Repository { top, git_directory }) = repository {
            files.extend(listed.iter().map(|file| top.join(file)).chain([git_directory.join("config")]));
        }
        let mut files: Vec<PathBuf> =
            files.iter().filter(|file| file.exists()).flat_map(|file| file.canonicalize()).collect();
        files.sort();
        files.dedup();
        for file in files.iter().filter(|file| self.reach.can_read(file)) {
            if lossy_text(file).is_some_and(|text| text.lines().any(holds_key)) {
                self.warnings.push(format!(
                    "{} seems to hold a key, and the command can read it. Move the key into the store",
                    file.display()
                ));
            }
        }
    }
}
