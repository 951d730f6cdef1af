//! Sharing the tools' settings files. The command needs them, and people keep keys in them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use detect::holds_key;
use places::{Place, tools};

use crate::environment::Environment;
use crate::git::sources::{NAMES_A_PATH, global_files};
use crate::git::{Item, Setting, parse_config};
use crate::grants::GrantBuilder;

/// These files are readable unless a line holds a key. The variable then names a copy without that line.
const SHARED: [(Place, Option<&str>); 6] = [
    (tools::NPM, Some("NPM_CONFIG_USERCONFIG")),
    (tools::PIP, Some("PIP_CONFIG_FILE")),
    (tools::UV, Some("UV_CONFIG_FILE")),
    (tools::CARGO_CONFIG, None),
    (tools::SHELLS, None),
    (tools::TERMINAL_TOOLS, None),
];
/// git's own limit.
const DEEPEST_INCLUDE: usize = 10;

pub struct Settings<'a> {
    pub grants: &'a mut GrantBuilder,
    pub environment: &'a mut Environment,
    /// The command's temporary directory, where the copies go.
    pub copies: &'a Path,
    pub warnings: &'a mut Vec<String>,
}

impl Settings<'_> {
    pub fn share_all(&mut self) -> Result<()> {
        for (place, variable) in &SHARED {
            self.share(place, *variable)?;
        }
        self.share_git_config()
    }

    fn share(&mut self, place: &Place, variable: Option<&str>) -> Result<()> {
        // A tool prefers the first of its files, so that file's copy must be the last to take the variable.
        for file in self.environment.locate(place.paths.iter().copied()).into_iter().rev() {
            let Some(text) = self.trusted_text(&file) else { continue };
            if !text.lines().any(holds_key) {
                self.grants.read_checked_file(&file);
            } else if let Some(variable) = variable {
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

    /// git always gets copies: `git config` replaces a file, and a Landlock rule on that file would be lost in mid-run.
    fn share_git_config(&mut self) -> Result<()> {
        let mut includes = vec!["[include]".to_owned()];
        for file in global_files(self.environment) {
            includes.push(include_line(&self.copy_git_config(&file, 0)?));
        }
        let global = self.write_copy(&includes.join("\n"))?;
        self.environment.set("GIT_CONFIG_GLOBAL", global);
        Ok(())
    }

    /// Returns the file to include in place of `file`: a copy with no key and no comment, which includes further copies.
    fn copy_git_config(&mut self, file: &Path, depth: usize) -> Result<PathBuf> {
        const EMPTY_FILE: &str = "/dev/null";
        if self.grants.granted().writable().controls(file) {
            return Ok(file.to_owned());
        }
        let Some(text) = self.trusted_text(file).filter(|_| depth < DEEPEST_INCLUDE) else {
            return Ok(EMPTY_FILE.into());
        };
        let statements = match parse_config(&text) {
            Ok(statements) => statements,
            Err(error) => {
                self.warnings.push(format!("the command's git does not get {}: {error}", file.display()));
                return Ok(EMPTY_FILE.into());
            }
        };
        let mut lines = Vec::new();
        let mut has_key = false;
        for statement in statements {
            let is_key = holds_key(&statement.on_one_line()) || statement.text.lines().any(holds_key);
            has_key |= is_key;
            match statement.item {
                // The settings below this heading must not fall to the heading before it.
                Item::Heading if is_key => lines.push("[dropped]".to_owned()),
                Item::Heading => lines.push(statement.text),
                Item::Setting(setting) if !is_key => {
                    let replacement = self.share_named_path(&setting, file, depth)?;
                    lines.push(replacement.unwrap_or(statement.text));
                }
                Item::Setting(_) | Item::Comment => {}
            }
        }
        // libgit2 ignores GIT_CONFIG_GLOBAL, and reads the original.
        if !has_key {
            self.grants.read_checked_file(file);
        }
        self.write_copy(&lines.join("\n"))
    }

    /// Makes readable what a `setting` in `file` names. For an include, returns the line that includes the copy.
    fn share_named_path(&mut self, setting: &Setting, file: &Path, depth: usize) -> Result<Option<String>> {
        let Some(named) = self.environment.expand(&setting.value) else { return Ok(None) };
        if setting.is_include() {
            return Ok(Some(include_line(&self.copy_git_config(&file.with_file_name(named), depth + 1)?)));
        }
        if named.is_absolute() && NAMES_A_PATH.iter().any(|key| setting.is(key)) {
            self.grants.read_around_protected(&named);
        }
        Ok(None)
    }

    /// `None` also for a file that the command can write, since the command could have chosen the paths in it.
    fn trusted_text(&self, file: &Path) -> Option<String> {
        let is_trusted =
            file.exists() && self.grants.is_settings_file(file) && !self.grants.granted().writable().controls(file);
        if is_trusted { textfile::read_lossy(file) } else { None }
    }

    fn write_copy(&self, text: &str) -> Result<PathBuf> {
        let (_, path) = tempfile::Builder::new().prefix("settings-").tempfile_in(self.copies)?.keep()?;
        std::fs::write(&path, format!("{text}\n"))?;
        Ok(path)
    }
}

/// `text` without the lines that hold a key. A setting whose value continues in indented lines keeps its name.
fn without_keys(text: &str) -> String {
    let (mut kept, mut lines) = (Vec::new(), text.lines().peekable());
    while let Some(line) = lines.next() {
        let is_indented = |line: &&str| line.starts_with([' ', '\t']);
        if !holds_key(line) {
            kept.push(line);
        } else if !is_indented(&line) && lines.peek().is_some_and(is_indented) {
            kept.extend(line.find('=').map(|at| &line[..=at]));
        }
    }
    kept.join("\n")
}

fn include_line(file: &Path) -> String {
    format!("path = \"{}\"", file.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::sources::Config;
    use crate::protected::{OwnFiles, Protected};
    use crate::testing::TestHome;

    struct Shared {
        /// What the command's git reads, but for includes.
        settings: Vec<String>,
        is_original_readable: bool,
        warnings: Vec<String>,
    }

    fn share_git_config(text: &str) -> Shared {
        let home = TestHome::new();
        home.write(".gitconfig", text);
        home.write("copies/none", "");
        let mut environment = home.environment(&[]);
        let protected =
            Protected::find(&OwnFiles::default(), &home.path(""), &home.path("project"), &environment).unwrap();
        let (mut grants, mut warnings) = (GrantBuilder::new(protected, &home.path("")), Vec::new());
        let copies = &home.path("copies");
        Settings { grants: &mut grants, environment: &mut environment, copies, warnings: &mut warnings }
            .share_all()
            .unwrap();
        let settings = Config::read(global_files(&environment), &environment).settings;
        let settings = settings.iter().filter(|setting| !setting.is_include());
        Shared {
            settings: settings.map(|it| format!("{}.{}={}", it.section, it.name, it.value)).collect(),
            is_original_readable: grants.granted().can_read(&home.path(".gitconfig")),
            warnings,
        }
    }

    #[test]
    fn no_part_of_a_key_reaches_the_copy_of_gits_config() {
        for key in [
            "[github]\ntoken = q7Lm2XvB9nKp4Zr8Tc1W",
            "[github] token = \"q7Lm2XvB9nKp4Zr8Tc1W\" # mine",
            "[github]\ntoken = \\\n  q7Lm2XvB9nKp4Zr8Tc1W",
            "[http]\nextraHeader = Authorization: Bearer \\\r\nq7Lm2XvB9nKp4Zr8Tc1W",
            "# token = q7Lm2XvB9nKp4Zr8Tc1W",
        ] {
            let shared = share_git_config(&format!("{key}\n[user]\nname = Some \\\nOne\n"));
            assert_eq!(shared.settings, ["user.name=Some One"], "{key}");
            assert!(!shared.is_original_readable, "{key}");
        }
        assert!(share_git_config("[user]\nname = Some One\n").is_original_readable);
    }

    #[test]
    fn a_config_that_cannot_be_parsed_is_withheld() {
        let shared = share_git_config("[user]\nname = Some One\n[github\n");
        assert!(shared.settings.is_empty() && !shared.is_original_readable);
        assert!(shared.warnings[0].contains(".gitconfig: line 3 is not valid"), "{:?}", shared.warnings);
    }

    #[test]
    fn a_list_keeps_its_name_when_its_first_value_is_dropped() {
        let text =
            "[global]\nextra-index-url = https://me:s3cret@a.test/\n  https://b.test/\npassword = hunter2\nretries = 3";
        assert_eq!(without_keys(text), "[global]\nextra-index-url =\n  https://b.test/\nretries = 3");
    }
}
