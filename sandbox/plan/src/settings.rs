//! The tools' settings files. The command needs them, and people keep keys in them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use detect::holds_key;

use crate::environment::Environment;
use crate::files::lossy_text;
use crate::git_config;
use crate::reach::Reach;
use crate::system::{SettingsFiles, expand, expand_all};

/// As git has it.
const DEEPEST_INCLUDE: usize = 10;
/// git's settings that name a file or a directory that it reads.
const NAMES_A_PATH: [&str; 4] = ["core.excludesfile", "core.attributesfile", "commit.template", "core.hookspath"];

pub struct Settings<'a> {
    pub reach: &'a mut Reach,
    pub environment: &'a mut Environment,
    /// The command's temporary directory.
    pub copies: &'a Path,
    pub warnings: &'a mut Vec<String>,
}

impl Settings<'_> {
    pub fn share(&mut self, files: &SettingsFiles) -> Result<()> {
        // The first comes before the others, so its copy must be the last to take the variable.
        for file in expand_all(&files.paths, self.environment).into_iter().rev() {
            let Some(text) = self.text_of(&file) else { continue };
            if !text.lines().any(holds_key) {
                self.reach.read_checked_file(&file);
            } else if let Some(variable) = &files.variable {
                let copy = self.write_copy(&without_keys(&text))?;
                self.environment.set_in_every_case(variable, copy.as_os_str());
            } else {
                let file = file.display();
                self.warnings
                    .push(format!("{file} seems to hold a key, so the command cannot read it. Move the key out"));
            }
        }
        Ok(())
    }

    pub fn share_those_of_git(&mut self) -> Result<()> {
        let spelled: &[&str] =
            match (self.environment.text("GIT_CONFIG_GLOBAL"), self.environment.text("XDG_CONFIG_HOME")) {
                (Some(_), _) => &["$GIT_CONFIG_GLOBAL"],
                (None, Some(_)) => &["$XDG_CONFIG_HOME/git/config", "~/.gitconfig"],
                (None, None) => &["~/.config/git/config", "~/.gitconfig"],
            };
        let files: Vec<PathBuf> = spelled.iter().filter_map(|path| expand(path, self.environment)).collect();
        let mut includes = vec!["[include]".to_owned()];
        for file in &files {
            includes.push(include_line(&self.copy_for_git(file, 0)?));
        }
        // Always a copy: `git config` replaces the file, and a Landlock rule on it would be lost in mid-run.
        let both = self.write_copy(&includes.join("\n"))?;
        self.environment.set("GIT_CONFIG_GLOBAL", both);
        Ok(())
    }

    /// Without its keys, and with copies of what it includes.
    fn copy_for_git(&mut self, file: &Path, depth: usize) -> Result<PathBuf> {
        if self.reach.writable.controls(file) {
            return Ok(file.to_owned());
        }
        let Some(text) = self.text_of(file).filter(|_| depth < DEEPEST_INCLUDE) else { return Ok("/dev/null".into()) };
        let mut lines = Vec::new();
        for line in git_config::lines(&text) {
            let named = expand(&line.value, self.environment);
            let heading = line.heading.unwrap_or_default();
            if holds_key(line.text) {
                // What is below a heading must not fall to the one before it.
                lines.push(if holds_key(heading) { "[dropped]" } else { heading }.to_owned());
            } else if let Some(included) = named.as_ref().filter(|_| line.is_include()) {
                let copy = self.copy_for_git(&file.with_file_name(included), depth + 1)?;
                lines.push(format!("{heading}\n{}", include_line(&copy)));
            } else {
                if let Some(path) = named.filter(|path| path.is_absolute() && NAMES_A_PATH.contains(&line.key.as_str()))
                {
                    self.reach.read_around_protected(&path);
                }
                lines.push(line.text.to_owned());
            }
        }
        // For libgit2, which knows no variable.
        if !text.lines().any(holds_key) {
            self.reach.read_checked_file(file);
        }
        self.write_copy(&lines.join("\n"))
    }

    /// `None` also for one that the command can write: what that names, it could have chosen itself.
    fn text_of(&self, file: &Path) -> Option<String> {
        let is_trusted = file.exists() && self.reach.is_settings_file(file) && !self.reach.writable.controls(file);
        is_trusted.then(|| lossy_text(file))?
    }

    fn write_copy(&self, text: &str) -> Result<PathBuf> {
        let (_, path) = tempfile::Builder::new().prefix("settings-").tempfile_in(self.copies)?.keep()?;
        std::fs::write(&path, format!("{text}\n"))?;
        Ok(path)
    }
}

/// A setting whose value goes on in indented lines keeps its name.
fn without_keys(text: &str) -> String {
    let (mut kept, mut lines) = (Vec::new(), text.lines().peekable());
    while let Some(line) = lines.next() {
        let is_indented = |line: &&str| line.starts_with([' ', '\t']);
        if !holds_key(line) {
            kept.push(line);
        } else if !is_indented(&line) && lines.peek().is_some_and(is_indented) {
            kept.extend(line.find('=').map(|sign| &line[..=sign]));
        }
    }
    kept.join("\n")
}

fn include_line(file: &Path) -> String {
    format!("path = \"{}\"", file.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
