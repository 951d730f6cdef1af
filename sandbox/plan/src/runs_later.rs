//! What runs later because a setting names it, wherever it is. It is watched beside the usual places.

use std::path::{Path, PathBuf};

use sandbox::writable::{Writable, paths_in, resolve};
use serde_json::Value;

use crate::environment::Environment;
use crate::files::lossy_text;
use crate::git_config;
use crate::project::Repository;
use crate::system::expand;

/// In an agent's or an editor's settings.
const NAMES_A_COMMAND: [&str; 3] = ["command", "args", "apiKeyHelper"];
const IN_THE_PROJECT: [&str; 4] =
    ["$CLAUDE_PROJECT_DIR", "${CLAUDE_PROJECT_DIR}", "$GEMINI_PROJECT_DIR", "${workspaceFolder}"];

pub struct Search<'a> {
    pub project: &'a Path,
    pub environment: &'a Environment,
    pub writable: &'a Writable,
}

impl Search<'_> {
    /// `watched` are the usual places.
    pub fn find(&self, watched: &[PathBuf], repository: Option<&Repository>) -> Vec<PathBuf> {
        let search = self.environment.text("PATH").unwrap_or_default();
        let mut found: Vec<PathBuf> =
            std::env::split_paths(search).filter(|directory| directory.is_absolute()).collect();
        for file in watched.iter().filter(|file| file.extension().is_some_and(|it| it == "json")) {
            let settings =
                lossy_text(file).and_then(|text| jsonc_parser::parse_to_serde_value(&text, &Default::default()).ok());
            self.add_scripts(&settings.unwrap_or_default(), false, &mut found);
        }
        if let Some(Repository { top, git_directory }) = repository {
            let configs =
                expand("$GIT_CONFIG_GLOBAL", self.environment).into_iter().chain([git_directory.join("config")]);
            self.add_those_of_git(configs.collect(), top, &mut found);
        }
        // A whole tree would report every edit.
        found.retain(|path| self.writable.controls(path) && !self.writable.0.contains(path) && !watched.contains(path));
        found
    }

    fn add_scripts(&self, value: &Value, is_command: bool, found: &mut Vec<PathBuf>) {
        match value {
            Value::Object(members) => {
                members.iter().for_each(|(name, member)| {
                    self.add_scripts(member, NAMES_A_COMMAND.contains(&name.as_str()), found)
                });
            }
            Value::Array(items) => items.iter().for_each(|item| self.add_scripts(item, is_command, found)),
            Value::String(command) if is_command => {
                let from_here =
                    IN_THE_PROJECT.iter().fold(command.replace('"', ""), |text, name| text.replace(name, "."));
                let paths = paths_in(&from_here)
                    .into_iter()
                    .map(|path| self.project.join(path).components().collect::<PathBuf>());
                found.extend(paths.filter(|path| path.is_file()));
            }
            _ => {}
        }
    }

    fn add_those_of_git(&self, mut configs: Vec<PathBuf>, top: &Path, found: &mut Vec<PathBuf>) {
        let mut included = Vec::new();
        while let Some(config) = configs.pop() {
            for line in git_config::lines(&lossy_text(&config).unwrap_or_default()) {
                let Some(named) = expand(&line.value, self.environment) else { continue };
                if line.key == "core.hookspath" || (line.key == "core.fsmonitor" && line.value.contains('/')) {
                    found.push(top.join(named).components().collect());
                } else if line.is_include() {
                    let file = resolve(&config.with_file_name(named)).real;
                    if !included.contains(&file) {
                        included.push(file.clone());
                        configs.push(file);
                    }
                }
            }
        }
        // Not our own copies of the user's settings, which no later git reads.
        let copies = expand("$TMPDIR", self.environment).map(|temporary| resolve(&temporary).real);
        found
            .extend(included.into_iter().filter(|file| copies.as_ref().is_none_or(|copies| !file.starts_with(copies))));
    }
}
