//! The tools' settings files. The command needs them, and people keep keys in them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use state::files::read_text;

use super::key_lines::holds_key;
use super::reach::Reach;
use super::system::{SettingsFiles, expand, expand_all};
use crate::exec::environment::Environment;

/// As git has it.
const DEEPEST_INCLUDE: usize = 10;
/// git's settings that name a file or a directory that it reads.
const NAMES_A_PATH: [&str; 4] = ["excludesfile", "attributesfile", "template", "hookspath"];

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
            let clean: Vec<&str> = text.lines().filter(|line| !holds_key(line)).collect();
            if clean.len() == text.lines().count() {
                self.reach.read_checked_file(&file);
            } else if let Some(variable) = &files.variable {
                let copy = self.write_copy(&clean.join("\n"))?;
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
        let mut usable = Vec::new();
        for file in &files {
            usable.push(self.git_file_or_copy(file, 0)?);
        }
        if usable != files {
            let includes: Vec<String> = usable.iter().map(|file| include_line(file)).collect();
            let both = self.write_copy(&format!("[include]\n{}", includes.join("\n")))?;
            self.environment.set("GIT_CONFIG_GLOBAL", both);
        }
        Ok(())
    }

    /// The file itself if it holds no key, and nor does any that it includes.
    fn git_file_or_copy(&mut self, file: &Path, depth: usize) -> Result<PathBuf> {
        let Some(text) = self.text_of(file).filter(|_| depth < DEEPEST_INCLUDE) else {
            return Ok(if file.exists() { "/dev/null".into() } else { file.to_owned() });
        };
        let (mut lines, mut is_changed, mut is_include) = (Vec::new(), false, false);
        for line in text.lines() {
            let is_heading = line.trim_start().starts_with('[');
            if is_heading {
                is_include = line.trim_start().to_ascii_lowercase().starts_with("[include");
            }
            let (name, value) = line.split_once('=').unwrap_or_default();
            let name = name.trim().to_ascii_lowercase();
            let named = || expand(value.trim().trim_matches('"'), self.environment);
            if holds_key(line) {
                is_changed = true;
                // What is below a heading must not fall to the one before it.
                lines.extend(is_heading.then(|| "[dropped]".to_owned()));
            } else if let Some(named) = (is_include && name == "path").then(named).flatten() {
                let included = file.with_file_name("").join(named);
                let usable = self.git_file_or_copy(&included, depth + 1)?;
                is_changed |= usable != included;
                lines.push(include_line(&usable));
            } else {
                let read_by_git = NAMES_A_PATH.contains(&name.as_str()).then(named).flatten();
                read_by_git
                    .iter()
                    .filter(|path| path.is_absolute())
                    .for_each(|path| self.reach.read_around_protected(path));
                lines.push(line.to_owned());
            }
        }
        if is_changed {
            return self.write_copy(&lines.join("\n"));
        }
        self.reach.read_checked_file(file);
        Ok(file.to_owned())
    }

    /// `None` also for one that the command can write: what that names, it could have chosen itself.
    fn text_of(&self, file: &Path) -> Option<String> {
        let is_trusted = file.exists() && self.reach.is_settings_file(file) && !self.reach.writable.controls(file);
        is_trusted.then(|| read_text(file).ok().flatten())?
    }

    fn write_copy(&self, text: &str) -> Result<PathBuf> {
        let (_, path) = tempfile::Builder::new().prefix("settings-").tempfile_in(self.copies)?.keep()?;
        std::fs::write(&path, format!("{text}\n"))?;
        Ok(path)
    }
}

fn include_line(file: &Path) -> String {
    format!("path = \"{}\"", file.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
