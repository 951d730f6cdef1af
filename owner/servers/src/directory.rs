//! Whether a server's command depends on the directory that it starts in.

use std::path::Path;

use policy::LocalCommand;

/// A server creates a file with one of these endings if it is missing.
const DATA_FILE_ENDINGS: [&str; 7] = [".db", ".duckdb", ".json", ".jsonl", ".log", ".sqlite", ".sqlite3"];

/// Whether the command or an argument is a path relative to `directory`. The file need not exist yet.
pub fn has_relative_path(local: &LocalCommand, directory: &Path) -> bool {
    let is_found_from_here = local.command.contains('/') && Path::new(&local.command).is_relative();
    let mut words_before = local.words();
    // A module's name does not count: whoever makes a package of that name must not draw the server to it.
    let mut arguments = local.args.iter().filter(|_| words_before.next().is_some_and(|before| before != "-m"));
    is_found_from_here || arguments.any(|argument| is_relative_path(argument, directory))
}

fn is_relative_path(argument: &str, directory: &Path) -> bool {
    let starts_with_dots = |text: &str| matches!(text.split('/').next(), Some("." | ".."));
    // As in `--db=./a`, `./a:/data` and `sqlite:///./a`.
    if argument.replace(":///", ":").split(['=', ':', ',']).any(starts_with_dots) {
        return true;
    }
    let value = argument.split_once('=').map_or(argument, |(_, value)| value);
    let first = value.split('/').next().unwrap_or_default();
    if first.is_empty() || first.starts_with(['-', '@', '~']) || first.contains(':') {
        return false;
    }
    directory.join(first).exists() || DATA_FILE_ENDINGS.iter().any(|ending| value.ends_with(ending))
}

/// Whether the command finds its code by looking in `directory`, as `python -m` and `npm start` do.
fn loads_code_from(words: &[String], directory: &Path) -> bool {
    let has_module = |name: &str| {
        let top = name.split('.').next().unwrap_or_default();
        !top.is_empty() && (directory.join(format!("{top}.py")).is_file() || directory.join(top).is_dir())
    };
    let manifest = match Path::new(&words[0]).file_name().and_then(|program| program.to_str()) {
        Some("uv" | "poetry" | "pdm") => Some("pyproject.toml"),
        Some("npm" | "pnpm" | "yarn" | "bun") => Some("package.json"),
        Some("cargo") => Some("Cargo.toml"),
        _ => None,
    };
    let runs_the_project = matches!(words.get(1).map(String::as_str), Some("run" | "start"))
        && manifest.is_some_and(|manifest| directory.join(manifest).is_file())
        && !words[1..].iter().any(|word| word.starts_with('/') || word.starts_with("--with"));
    runs_the_project || words.windows(2).any(|pair| pair[0] == "-m" && has_module(&pair[1]))
}

/// The `cwd` for a new entry whose command works only in `project`.
pub fn directory_needed(words: &[String], project: &Path) -> Option<String> {
    let project = project.canonicalize().ok().filter(|project| loads_code_from(words, project))?;
    project.to_str().map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_argument_is_a_relative_path_by_its_dots_its_ending_or_a_file_of_that_name() {
        // This crate's own directory has a `src`.
        let directory = Path::new(env!("CARGO_MANIFEST_DIR"));
        for argument in ["../new", "--out=./new", "sqlite:///./new", "src", "src/new", "new.db"] {
            assert!(is_relative_path(argument, directory), "{argument}");
        }
        for argument in ["stdio", "", "--mode=", "https://wiki.test/a.json", "@scope/server"] {
            assert!(!is_relative_path(argument, directory), "{argument}");
        }
    }
}
