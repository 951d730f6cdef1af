//! Which files hold keys, as far as their names tell. In these a key is also guessed from the name that it is kept under.

use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;

use crate::place::Holds;
use crate::spelling::{Start, split};
use crate::table::holding;

/// Beside those in the table of sensitive places. A `*` stands for any text.
#[rustfmt::skip]
const NAMES: [&str; 36] = [
    ".env*", "*.env", ".dev.vars*", ".flaskenv", "*.tfvars", "*.tfvars.json", "*.tfstate", "*.pem", "*.key", "*.p8",
    "*.p12", "*.pfx", "*.jks", "*.keystore", "*.ppk", "*.kdbx", "credentials", ".credentials", "secrets", ".secrets",
    ".secret", "*.secret", ".token", "*.token", ".htpasswd", ".yarnrc", "auth.json", "gradle.properties",
    "local.properties", "nuget.config", "local.settings.json", "kubeconfig", "settings.xml", "settings.local.json",
    "mise.local.toml", ".mise.local.toml",
];
/// Frameworks' settings for one machine. They have passwords where people keep them out of git, and examples otherwise.
#[rustfmt::skip]
const LOCAL_SETTINGS: [&str; 8] = [
    "database.yml", "local_settings.py", "application-local.properties", "application-local.yml",
    "appsettings.development.json", "compose.override.yaml", "docker-compose.override.yml", "alembic.ini",
];
/// A file of data whose name has one of these words, as `secrets.prod.yaml` has. `secrets.py` is source code.
const WORDS: [&str; 4] = ["secret", "secrets", "credential", "credentials"];
const DATA_ENDINGS: [&str; 10] = ["json", "yaml", "yml", "toml", "ini", "cfg", "conf", "properties", "xml", "txt"];
/// Files in the table whose names are too usual to count outside their own directory.
const USUAL_NAMES: [&str; 4] = ["config", "settings", "token", "hosts"];
const BACKUP_ENDINGS: [&str; 8] = ["bak", "backup", "old", "orig", "save", "swp", "swo", "tmp"];
const TEMPLATE_WORDS: [&str; 6] = ["example", "sample", "template", "tpl", "dist", "defaults"];
const TEST_WORDS: [&str; 10] =
    ["test", "tests", "testing", "testdata", "fixture", "fixtures", "spec", "e2e", "examples", "debug"];

struct Patterns {
    whole: HashSet<String>,
    /// How a name starts and ends.
    open: Vec<(String, String)>,
    /// Paths from a project's directory, such as `.cursor/mcp.json`.
    paths: Vec<&'static str>,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let mut patterns = Patterns { whole: HashSet::new(), open: Vec::new(), paths: Vec::new() };
    let mut names = NAMES.to_vec();
    for (start, rest) in holding(&[Holds::Keys, Holds::Settings]).map(split) {
        let is_usual = USUAL_NAMES.iter().any(|usual| rest.starts_with(usual));
        match start {
            Start::Project | Start::Home if rest.contains('/') => patterns.paths.push(rest),
            Start::Project | Start::Home | Start::Anywhere if !is_usual => names.push(rest),
            _ => {}
        }
    }
    for name in names.into_iter().map(str::to_ascii_lowercase) {
        match name.split_once('*') {
            Some((start, end)) => patterns.open.push((start.to_owned(), end.to_owned())),
            None => drop(patterns.whole.insert(name)),
        }
    }
    patterns
});

/// Whether `path` is named as a file of keys is, or as an editor's backup of such a file is.
pub fn is_key_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let mut name = name.trim_end_matches('~').trim_matches('#');
    if let Some((original, ending)) = name.rsplit_once('.')
        && BACKUP_ENDINGS.contains(&ending)
    {
        // vim's swap file of `.env` is `.env.swp` or `..env.swp`.
        name = original.strip_prefix('.').filter(|rest| rest.starts_with('.')).unwrap_or(original);
    }
    let has_word = |words: &[&str]| name.split(['.', '-', '_']).any(|word| words.contains(&word));
    let is_data = name.rsplit_once('.').is_some_and(|(_, ending)| DATA_ENDINGS.contains(&ending));
    let Patterns { whole, open, paths } = &*PATTERNS;
    let is_in_table = |known: &&str| {
        let in_directory = known.ends_with('/') && path.parent().is_some_and(|directory| directory.ends_with(known));
        in_directory || (path.as_os_str().as_encoded_bytes().ends_with(known.as_bytes()) && path.ends_with(known))
    };
    let is_named = whole.contains(name)
        || open.iter().any(|(start, end)| name.starts_with(start.as_str()) && name.ends_with(end.as_str()))
        || (is_data && has_word(&WORDS))
        || paths.iter().any(is_in_table);
    is_named && !has_word(&TEMPLATE_WORDS)
}

pub fn is_local_settings(path: &Path) -> bool {
    path.file_name().is_some_and(|name| LOCAL_SETTINGS.iter().any(|known| name.eq_ignore_ascii_case(known)))
}

pub fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(".env.") || name.ends_with(".env")
}

/// vim fills its swap file only after it has made it, and never closes it.
pub fn is_swap_file(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "swp" || ending == "swo")
}

/// Whether `path` is named as editors name a backup of `original`.
pub fn is_backup_of(path: &Path, original: &Path) -> bool {
    let [name, original_name] = [path, original].map(|path| path.file_name().unwrap_or_default().to_string_lossy());
    let is_mark = |rest: &str| matches!(rest, "~" | "#") || BACKUP_ENDINGS.contains(&rest.trim_start_matches('.'));
    let rest = name.trim_start_matches(['.', '#']).strip_prefix(original_name.trim_start_matches('.'));
    path.parent() == original.parent() && rest.is_some_and(is_mark)
}

/// Whether the names from `top` down to `path` say that the file is there for tests.
pub fn is_for_tests(path: &Path, top: &Path) -> bool {
    let below = path.strip_prefix(top).unwrap_or(Path::new("")).to_string_lossy().to_ascii_lowercase();
    below.split(['/', '.', '-', '_']).any(|word| TEST_WORDS.contains(&word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn key_files_are_told_by_their_names() {
        let of_keys = ".env api/.env.production .ENV prod.env .env~ #.env# .env.swp .env.bak .envrc a/.npmrc .netrc id_rsa \
            tls/server.key cert.pem prod.auto.tfvars .aws/credentials secrets.yaml client_secret_1.json .mcp.json \
            web/.cursor/mcp.json .continue/mcpServers/a.yaml .cargo/config.toml .git/config secrets.yml.orig \
            .claude/settings.local.json";
        let others = ".env.example .env.local.sample secrets.py credentials.rs config config.toml settings.json token \
            package.json environment.ts id_rsa.pub README.md";
        for (paths, expected) in [(of_keys, true), (others, false)] {
            for path in paths.split_whitespace() {
                assert_eq!(is_key_file(&Path::new("/shop").join(path)), expected, "{path}");
            }
        }
    }
}
