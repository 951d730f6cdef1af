//! Where one run's command could plant something, and under which names.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use places::Holds;
use sandbox::writable::is_within;
use serde::{Deserialize, Serialize};

use super::content::entries_of;

/// These are obeyed only when the owner builds the project, which runs the project's code anyway.
const OF_BUILDS: [&str; 4] = [".cargo/config", ".cargo/config.toml", ".npmrc", ".yarnrc.yml"];
/// Installed packages bring their authors' editor settings along, and nobody opens them as a project.
const PACKAGES: [&str; 3] = ["node_modules", "site-packages", ".venv"];
/// These tools merge settings from many names, such as `lefthook-local.yml` and `.config/mise.local.toml`.
const WITH_MANY_NAMES: [&str; 2] = ["lefthook", "mise"];
const SETTINGS_ENDINGS: [&str; 5] = ["yml", "yaml", "toml", "json", "jsonc"];

/// It is stored with the baseline, so that a later run can finish the job of one that was killed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Scope {
    /// The project, and then the other directories that the owner has made writable. They are searched at any depth.
    #[serde(with = "any_paths")]
    pub trees: Vec<PathBuf>,
    #[serde(with = "any_paths")]
    pub writable: Vec<PathBuf>,
    /// The top of the working tree that the project is in, if it is in one.
    #[serde(with = "any_paths")]
    pub top: Vec<PathBuf>,
    /// Places in the project that `--allow-write` names. Changes to them are only reported.
    #[serde(with = "any_paths")]
    pub allowed: Vec<PathBuf>,
    /// The profile's `watch`. A relative path counts at any depth.
    #[serde(with = "any_paths")]
    pub watched: Vec<PathBuf>,
    /// The directories in `PATH`.
    #[serde(with = "any_paths")]
    pub programs: Vec<PathBuf>,
    /// The owner's own config files of git.
    #[serde(with = "any_paths")]
    pub git_configs: Vec<PathBuf>,
}

impl Scope {
    pub fn project(&self) -> &Path {
        &self.trees[0]
    }

    pub fn can_write(&self, real: &Path) -> bool {
        is_in(real, &self.writable)
    }

    /// The paths, from any directory, at which something runs later. A path inside another of them is left out.
    pub fn places(&self) -> Vec<PathBuf> {
        let usual = places::holding(&[Holds::Code, Holds::Settings]).filter_map(places::in_project).map(PathBuf::from);
        let watched = self.watched.iter().filter(|path| path.is_relative()).cloned();
        let plain = |path: PathBuf| path.components().filter(|part| *part != Component::CurDir).collect::<PathBuf>();
        // A repository's own files are found wherever its git directory is.
        let paths: BTreeSet<PathBuf> =
            usual.chain(watched).map(plain).filter(|path| !path.starts_with(".git")).collect();
        let is_inside_another = |path: &Path| path.ancestors().skip(1).any(|above| paths.contains(above));
        paths.iter().filter(|path| !is_inside_another(path)).cloned().collect()
    }
}

pub fn is_in(real: &Path, places: &[PathBuf]) -> bool {
    places.iter().any(|place| is_within(real, place))
}

pub fn is_of_builds(place: &Path) -> bool {
    OF_BUILDS.iter().any(|known| place == Path::new(known))
}

/// The settings in `top` of the tools that read many names.
pub fn settings_with_many_names(top: &Path) -> Vec<PathBuf> {
    let is_such = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let mut words = name.trim_start_matches('.').split(['.', '-']);
        words.next().is_some_and(|first| WITH_MANY_NAMES.contains(&first))
            && words.next_back().is_some_and(|last| SETTINGS_ENDINGS.contains(&last))
    };
    entries_of(top).into_iter().chain(entries_of(&top.join(".config"))).filter(is_such).collect()
}

pub fn is_of_a_package(path: &Path) -> bool {
    path.iter().any(|name| PACKAGES.iter().any(|known| name == *known))
}

/// serde's own form of a path takes only UTF-8, and a file may have any name.
pub mod any_paths {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(paths.iter().map(|path| path.as_os_str()))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
        Ok(Vec::<OsString>::deserialize(deserializer)?.into_iter().map(PathBuf::from).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_project_files_of_every_known_client_and_tool_are_among_the_places() {
        let expected = ".cargo/config .cargo/config.toml .claude/agents .claude/commands .claude/hooks \
            .claude/settings.json .claude/settings.local.json .claude/skills .clinerules/hooks .codex .continue \
            .cursor .devcontainer .devcontainer.json .devin .envrc .gemini .githooks .github/hooks .github/mcp.json \
            .husky .idea .mcp.json .mise.toml .npmrc .opencode .pre-commit-config.yaml .vscode .windsurf/hooks.json \
            .yarnrc.yml .zed lefthook.yml mine mise.toml opencode.json opencode.jsonc";
        let scope =
            Scope { watched: ["./mine", ".vscode/a", "/elsewhere"].map(PathBuf::from).into(), ..Scope::default() };
        assert_eq!(scope.places(), expected.split(' ').map(PathBuf::from).collect::<Vec<_>>());
    }
}
