//! A git config file as a map from keys to values, and editing such a file with the rest of its text left as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Result, ensure};
use gix_config::File;
use gix_config::file::Metadata;

use super::config::{Item, SyntaxError, parse_config};

/// As in `branch.main.remote`. The section and the name are in lower case.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub section: String,
    pub subsection: Option<String>,
    pub name: String,
}

/// Each key with its values, in the file's order. In a set of changes, a key with no value is removed.
pub type Settings = BTreeMap<Key, Vec<String>>;

impl fmt::Display for Key {
    /// A subsection that is a URL is left out, since it may hold a key.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { section, subsection, name } = self;
        match subsection {
            None => write!(formatter, "{section}.{name}"),
            Some(subsection) if subsection.contains([':', '@']) => write!(formatter, "{section}.*.{name}"),
            Some(subsection) => write!(formatter, "{section}.{subsection}.{name}"),
        }
    }
}

pub fn read(file: &[u8]) -> Result<Settings, SyntaxError> {
    let mut settings = Settings::new();
    for statement in parse_config(&String::from_utf8_lossy(file))? {
        if let Item::Setting(setting) = statement.item {
            let key = Key { section: setting.section, subsection: setting.subsection, name: setting.name };
            // To git a name alone means true, and an empty value false.
            let value = if statement.text.contains('=') { setting.value } else { "true".to_owned() };
            settings.entry(key).or_default().push(value);
        }
    }
    Ok(settings)
}

/// What turns `before` into `after`.
pub fn changes(before: &Settings, after: &Settings) -> Settings {
    let differing = before.keys().chain(after.keys()).filter(|key| before.get(key) != after.get(key));
    differing.map(|key| (key.clone(), after.get(key).cloned().unwrap_or_default())).collect()
}

/// `file` with the `wanted` changes made.
pub fn edit(file: &[u8], wanted: &Settings) -> Result<Vec<u8>> {
    let mut expected = read(file)?;
    let Ok(mut config) = File::from_bytes_no_includes(file, Metadata::api(), Default::default()) else {
        anyhow::bail!("it is not valid as git's config");
    };
    for (key, values) in wanted {
        remove(&mut config, key);
        for value in values {
            let section = match &key.subsection {
                Some(subsection) => config.section_mut_or_create_new(&key.section, subsection.as_str()),
                None => config.section_mut_or_create_new(&key.section, None),
            };
            let is_added = section.is_ok_and(|mut section| section.push(&key.name, value.as_str()).is_ok());
            ensure!(is_added, "{key} cannot be written");
        }
        expected.insert(key.clone(), values.clone());
    }
    expected.retain(|_, values| !values.is_empty());
    let edited = config.to_bstring().to_vec();
    ensure!(read(&edited)? == expected, "its settings would not be read as they are meant");
    Ok(edited)
}

/// Also removes a section that this leaves empty, as git does.
fn remove(config: &mut File, key: &Key) {
    let mut sections = Vec::new();
    for (section, id) in config.sections_and_ids() {
        let header = section.header();
        let is_its_section = header.name().eq_ignore_ascii_case(key.section.as_bytes())
            && header.subsection_name().map(ToString::to_string) == key.subsection;
        if is_its_section && section.contains_value_name(&key.name) {
            let has_comment = section.to_bstring().iter().any(|byte| b"#;".contains(byte));
            let has_more = section.value_names().any(|name| !name.eq_ignore_ascii_case(&key.name));
            sections.push((id, has_comment || has_more));
        }
    }
    for (id, stays) in sections {
        if !stays {
            config.remove_section_by_id(id);
        } else if let Some(mut section) = config.section_mut_by_id(id) {
            while section.remove(&key.name).is_some() {}
        }
    }
}

/// Whether each line that `file` has and `earlier` lacks is as simple as those that git writes. In any other line, git
/// might find a setting that our parser does not.
pub fn has_only_plain_new_lines(file: &[u8], earlier: &[u8]) -> bool {
    let known: BTreeSet<&[u8]> = earlier.split(|byte| *byte == b'\n').collect();
    let mut new_lines = file.split(|byte| *byte == b'\n').filter(|line| !known.contains(line));
    new_lines.all(|line| str::from_utf8(line).is_ok_and(is_plain))
}

fn is_plain(line: &str) -> bool {
    let line = line.strip_suffix('\r').unwrap_or(line).trim_matches([' ', '\t']);
    let is_one_heading = |rest: &str| rest.strip_suffix(']').is_some_and(|inner| !inner.contains(['[', ']']));
    !line.contains(|character: char| character == '\\' || (character.is_control() && character != '\t'))
        && line.strip_prefix('[').is_none_or(is_one_heading)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(file: &str, to_be_like: &str) -> String {
        let wanted = changes(&read(file.as_bytes()).unwrap(), &read(to_be_like.as_bytes()).unwrap());
        String::from_utf8(edit(file.as_bytes(), &wanted).unwrap()).unwrap()
    }

    #[test]
    fn an_edit_leaves_the_rest_of_the_text() {
        let file = "# mine\n[core]\n\tbare = false ; why\n\n[branch \"old\"]\n\tremote = origin\n";
        let text = edited(file, "[core]\nbare=false\n[branch \"new\"]\nremote=origin");
        assert_eq!(text, "# mine\n[core]\n\tbare = false ; why\n\n[branch \"new\"]\n\tremote = origin\n");
    }

    #[test]
    fn a_file_is_edited_however_it_was_saved() {
        let wanted = "[user]\nname = \" a # \\\"b\\\" \"\nemail = c\n[remote \"o\"]\nfetch = 1\nfetch = 2\n";
        for file in [
            "",
            "[user]\nname = x",
            "[user]\nemail = c",
            "[user]\nemail = c # no line break follows",
            "\u{feff}[USER]\r\n\tNAME = x\r\n\temail = c\r\n",
            "[user] name = x\n[user]\nname = y\\\nz\nemail = c\n[remote \"o\"]\nfetch = 2\nflag\n",
        ] {
            assert_eq!(read(edited(file, wanted).as_bytes()), read(wanted.as_bytes()), "{file:?}");
        }
    }

    #[test]
    fn only_simple_lines_are_plain() {
        assert!(has_only_plain_new_lines(b"[branch \"a/b\"]\r\n\tremote = origin\n# note\n\n", b""));
        for line in [&b"[a][b]"[..], b"[a] b = c", b"a = b\\", b"# a\rb = c", b"a = \0", b"a = \xff"] {
            assert!(!has_only_plain_new_lines(line, b"") && has_only_plain_new_lines(line, line), "{line:?}");
        }
    }

    #[test]
    fn a_url_in_a_key_is_not_shown() {
        let settings = read(b"[url \"https://token@a.test/\"]\ninsteadOf = b\n[filter \"lfs\"]\nclean = c").unwrap();
        assert_eq!(settings.keys().map(Key::to_string).collect::<Vec<_>>(), ["filter.lfs.clean", "url.*.insteadof"]);
    }
}
