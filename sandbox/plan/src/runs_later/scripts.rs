//! Guessing which scripts a hook or a settings file starts. A script can put a path together in ways that no guess finds.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

/// After one of these words, the first word that names a file is a script.
const INTERPRETERS: &str = ". source source_env source_env_if_exists sh bash dash zsh fish pwsh node deno bun tsx \
    ts-node python ruby perl php lua run";
const SHELL_ENDINGS: [&str; 4] = ["sh", "bash", "zsh", "fish"];
/// Documents and an IDE's state, which mention many files and start none.
const PROSE_ENDINGS: [&str; 4] = ["md", "mdc", "txt", "xml"];
/// The members of JSON or TOML that hold a command end in one of these, in any letter case.
const HOLD_A_COMMAND: [&str; 7] = ["command", "helper", "notify", "run", "script", "source", "enter"];

/// The scripts that `file` names. A relative path is tried from each of the `directories`.
pub fn named_in(file: &Path, text: &str, directories: &[&Path]) -> Vec<PathBuf> {
    if has_ending(file, &PROSE_ENDINGS) {
        return Vec::new();
    }
    let mut commands = Vec::new();
    match parse(file, text) {
        Some(settings) => add_commands(&settings, &mut commands),
        None => commands = split(text),
    }
    scripts_in(commands, directories)
}

/// The scripts that a shell's `line` names.
pub fn named_by_line(line: &str, directory: &Path) -> Vec<PathBuf> {
    scripts_in(split(line), &[directory])
}

/// `None` unless `file` is valid JSON or TOML.
pub fn parse(file: &Path, text: &str) -> Option<Value> {
    if has_ending(file, &["json", "jsonc"]) {
        jsonc_parser::parse_to_serde_value(text, &Default::default()).ok()
    } else if has_ending(file, &["toml"]) {
        toml::from_str(text).ok()
    } else {
        None
    }
}

pub fn is_shell_script(file: &Path) -> bool {
    file.extension().is_none() || has_ending(file, &SHELL_ENDINGS)
}

fn has_ending(file: &Path, endings: &[&str]) -> bool {
    file.extension().is_some_and(|ending| endings.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

fn add_commands(value: &Value, commands: &mut Vec<Vec<String>>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| add_commands(item, commands)),
        Value::Object(members) => {
            for (name, member) in members {
                let name = name.to_ascii_lowercase();
                if HOLD_A_COMMAND.iter().any(|ending| name.ends_with(ending)) {
                    // A text is a shell's line or a program's path, and the same goes for its arguments.
                    commands.extend(member.as_str().map(split).unwrap_or_default());
                    let interpreter = name.ends_with("source").then(|| "source".to_owned());
                    let arguments = members.get("args").into_iter().flat_map(words_of);
                    commands.push(interpreter.into_iter().chain(words_of(member)).chain(arguments).collect());
                }
                add_commands(member, commands);
            }
        }
        _ => {}
    }
}

fn words_of(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(Value::as_str).map(str::to_owned).collect()
}

/// The commands in a shell's `text`, each as its words without their quotes.
fn split(text: &str) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    for line in text.replace("\\\r\n", " ").replace("\\\n", " ").lines().filter(|line| !line.trim().starts_with('#')) {
        let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
        for character in line.chars() {
            match character {
                _ if quote == Some(character) => quote = None,
                '"' | '\'' if quote.is_none() => quote = Some(character),
                ' ' | '\t' | '(' | '[' | ']' | ',' | '=' | '<' | '!' | ';' | '&' | '|' if quote.is_none() => {
                    words.push(std::mem::take(&mut word));
                    if ";&|".contains(character) {
                        commands.push(std::mem::take(&mut words));
                    }
                }
                _ => word.push(character),
            }
        }
        words.push(word);
        commands.push(words);
    }
    commands.iter_mut().for_each(|words| words.retain(|word| !word.is_empty()));
    commands
}

fn scripts_in(mut commands: Vec<Vec<String>>, directories: &[&Path]) -> Vec<PathBuf> {
    // A quoted word may be a whole command, as after `sh -c`.
    let quoted = commands.iter().flatten().filter(|word| word.contains(' '));
    let inner: Vec<Vec<String>> = quoted.flat_map(|word| split(&word.replace("$(", " $("))).collect();
    commands.extend(inner);

    let mut scripts = Vec::new();
    for words in commands {
        let mut awaits_script = false;
        for word in words {
            let word = word.trim_end_matches([')', '`']);
            let path = path_in(word);
            let has_shell_ending = has_ending(&path, &SHELL_ENDINGS);
            if awaits_script || has_shell_ending || word.contains('/') {
                let is_script = |file: &PathBuf| {
                    let mode = file.metadata().ok().filter(|status| status.is_file()).map(|it| it.permissions().mode());
                    mode.is_some_and(|mode| awaits_script || has_shell_ending || mode & 0o111 != 0)
                };
                let found: Vec<PathBuf> = directories.iter().map(|from| from.join(&path)).filter(is_script).collect();
                awaits_script &= found.is_empty();
                scripts.extend(found);
            }
            awaits_script |= is_interpreter(word);
        }
    }
    scripts
}

fn is_interpreter(word: &str) -> bool {
    let name = word.rsplit(['/', '`']).next().unwrap_or_default();
    let without_version = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    INTERPRETERS.split(' ').any(|known| known == name || known == without_version)
}

/// A variable or a command's output before a slash is taken for the directory from which paths are tried.
fn path_in(word: &str) -> PathBuf {
    let word = word.trim_start_matches('`');
    if let Some(rest) = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|start| word.strip_prefix(start)) {
        return std::env::home_dir().unwrap_or_default().join(rest);
    }
    let computed = word.rfind(['$', ')', '}', '`']).and_then(|end| word[end..].split_once('/'));
    computed.map_or(word, |(_, rest)| rest).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::TestHome;

    /// The names that are found, in a project whose one executable is `tools/check`.
    fn found(file: &str, text: &str) -> String {
        let home = TestHome::new();
        for name in ["tools/check", "tools/env", "lint.sh", "my tools/a.py", "server.js", "package.json", "src/a.js"] {
            home.write(name, "");
        }
        std::fs::set_permissions(home.path("tools/check"), std::fs::Permissions::from_mode(0o755)).unwrap();
        let scripts = named_in(file.as_ref(), text, &[&home.path("")]);
        let in_project = scripts.iter().filter(|script| script.starts_with(home.path("")));
        let names = in_project.map(|script| script.file_name().unwrap().to_str().unwrap());
        Vec::from_iter(names.collect::<std::collections::BTreeSet<_>>()).join(" ")
    }

    #[test]
    fn a_script_is_found_however_it_is_started() {
        for (file, text, expected) in [
            ("hook", "#!/bin/sh\r\n./tools/check --all&&sh lint.sh\r\n", "check lint.sh"),
            ("hook", ". \"$(dirname \"$0\")/tools/env\"", "env"),
            ("hook", "exec $(git rev-parse --show-toplevel)/tools/check", "check"),
            ("hook", "/usr/bin/env python3.13 -u \\\n 'my tools/a.py' src/a.js", "a.py"),
            (".envrc", "source_env tools/env; eval \"$(./tools/check)\"", "check env"),
            (".envrc", "export A=`./tools/check`", "check"),
            ("lefthook.yml", "pre-commit:\n  commands:\n    a:\n      run: node server.js", "server.js"),
            ("tasks.json", r#"{"tasks": [{"command": "${workspaceFolder}/lint.sh", /* note */ }]}"#, "lint.sh"),
            ("tasks.json", r#"{"tasks": [{"command": "sh lint.sh" oops"#, "lint.sh"),
            ("settings.json", r#"{"hooks": [{"command": "\"$CLAUDE_PROJECT_DIR\"/tools/check -v"}]}"#, "check"),
            (".mcp.json", r#"{"a": {"command": "uv", "args": ["run", "my tools/a.py"]}}"#, "a.py"),
            (".mcp.json", r#"{"a": {"command": "sh", "args": ["-c", "cd . && node server.js"]}}"#, "server.js"),
            ("config.toml", "[mcp_servers.a]\ncommand = 'node'\nargs = [\n'server.js',\n]", "server.js"),
            ("mise.toml", "[env]\n_.source = 'tools/env'", "env"),
        ] {
            assert_eq!(found(file, text), expected, "{text}");
        }
    }

    #[test]
    fn a_file_that_is_only_mentioned_is_no_script() {
        for (file, text) in [
            ("hook", "eslint src/a.js server.js; git add package.json\n# sh lint.sh"),
            (".envrc", "watch_file package.json; PATH_add tools"),
            ("SKILL.md", "Run node server.js"),
            ("settings.json", r#"{"permissions": {"allow": ["Bash(node server.js)"]}}"#),
        ] {
            assert_eq!(found(file, text), "", "{text}");
        }
    }
}
