//! Finding the files that run later outside the sandbox: the usual places in a project, and what a setting names.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use places::Holds;
use sandbox::writable::{Writable, paths_in, resolve};
use serde_json::Value;

use crate::environment::Environment;
use crate::git::repository::Repository;
use crate::git::sources::{Config, global_files};

/// The members of an agent's or an editor's settings that hold a command.
const NAMES_A_COMMAND: [&str; 3] = ["command", "args", "apiKeyHelper"];
/// How those commands spell the project's directory.
const IN_THE_PROJECT: [&str; 4] =
    ["$CLAUDE_PROJECT_DIR", "${CLAUDE_PROJECT_DIR}", "$GEMINI_PROJECT_DIR", "${workspaceFolder}"];

/// The usual places, as paths from a project's directory. A path inside another of them is left out.
pub fn usual_in_project() -> Vec<PathBuf> {
    let listed = places::holding(&[Holds::Code, Holds::Settings]).filter_map(places::in_project);
    // The watch finds a repository's own files by itself, wherever its git directory is.
    let paths: BTreeSet<&Path> = listed.map(Path::new).filter(|path| !path.starts_with(".git")).collect();
    let is_inside_another = |path: &Path| path.ancestors().skip(1).any(|above| paths.contains(above));
    paths.iter().filter(|path| !is_inside_another(path)).map(|path| path.to_path_buf()).collect()
}

pub struct Search<'a> {
    pub project: &'a Path,
    pub environment: &'a Environment,
    pub writable: &'a Writable,
}

impl Search<'_> {
    /// The writable paths that PATH, git's config or a JSON file among the `watched` names as something to run.
    pub fn find(&self, watched: &[PathBuf], repository: Option<&Repository>) -> Vec<PathBuf> {
        let search = self.environment.text("PATH").unwrap_or_default();
        let mut found: Vec<PathBuf> =
            std::env::split_paths(search).filter(|directory| directory.is_absolute()).collect();
        for file in watched.iter().filter(|file| file.extension().is_some_and(|ending| ending == "json")) {
            let settings = textfile::read_lossy(file)
                .and_then(|text| jsonc_parser::parse_to_serde_value(&text, &Default::default()).ok());
            self.add_scripts(&settings.unwrap_or_default(), false, &mut found);
        }
        if let Some(Repository { top, git_directory }) = repository {
            let configs = global_files(self.environment).into_iter().chain([git_directory.join("config")]);
            self.add_named_by_git(configs.collect(), top, &mut found);
        }
        // A whole writable tree is left out, or every edit would be reported.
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

    fn add_named_by_git(&self, configs: Vec<PathBuf>, top: &Path, found: &mut Vec<PathBuf>) {
        let Config { settings, included } = Config::read(configs, self.environment);
        for setting in settings {
            // `core.fsmonitor` may also be `true`, or the name of a program in PATH.
            let names_code =
                setting.is("core.hookspath") || (setting.is("core.fsmonitor") && setting.value.contains('/'));
            if names_code && let Some(named) = self.environment.expand(&setting.value) {
                found.push(top.join(named).components().collect());
            }
        }
        // Our own copies of the user's settings are left out, since no later git reads them.
        let copies = self.environment.expand("$TMPDIR").map(|temporary| resolve(&temporary).real);
        found.extend(
            included.into_iter().filter(|file| copies.as_ref().is_none_or(|copies| file.parent() != Some(copies))),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_project_files_of_every_known_client_and_tool_are_watched() {
        let expected = ".cargo/config .cargo/config.toml .claude/agents .claude/commands .claude/hooks \
            .claude/settings.json .claude/settings.local.json .claude/skills .codex .continue .cursor .devcontainer \
            .devin .envrc .gemini .githooks .github/mcp.json .husky .idea .mcp.json .mise.toml .npmrc .opencode \
            .pre-commit-config.yaml .vscode .yarnrc.yml .zed lefthook.yml mise.toml opencode.json opencode.jsonc";
        assert_eq!(usual_in_project(), expected.split(' ').map(PathBuf::from).collect::<Vec<_>>());
    }
}
