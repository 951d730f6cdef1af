//! The entries in clients' files that start one of our servers with `mcp-warden run NAME`.

use std::path::{Path, PathBuf};

use admin::{Home, starts};
use plan::directories::config_dir;

use super::entry::Entry;
use super::files::Files;
use super::source::Source;

pub struct WrappedEntries<'a> {
    files: Files,
    home: &'a Home,
    server: &'a str,
}

impl<'a> WrappedEntries<'a> {
    /// Looks in the user's own files, in `directory` and above it, and in the projects where an entry was seen before.
    pub fn find(home: &'a Home, server: &'a str, directory: &Path) -> Self {
        let mut projects: Vec<PathBuf> = directory.ancestors().map(Path::to_owned).collect();
        projects.extend(starts::projects(home, server));
        Self { files: Files::of_clients(&projects), home, server }
    }

    /// Each file that has such entries, with those entries.
    pub fn by_file(&self) -> Vec<(&Source, Vec<Entry<'_>>)> {
        let mut files = Vec::new();
        for source in &self.files.sources {
            let entries: Vec<_> = source.servers().into_iter().filter(|entry| self.is_started_by(entry)).collect();
            if !entries.is_empty() {
                files.push((source, entries));
            }
        }
        files
    }

    /// Records the entries' projects, so that a command which runs elsewhere finds these entries too.
    pub fn remember_projects(&self) {
        for project in self.by_file().iter().filter_map(|(source, _)| source.project.as_ref()) {
            let _ = starts::note_project(self.home, self.server, project);
        }
    }

    fn is_started_by(&self, entry: &Entry<'_>) -> bool {
        let Some(RunCommand { server, directory }) = RunCommand::read(&entry.command_line().unwrap_or_default()) else {
            return false;
        };
        let directory = directory.or(entry.variable("MCP_WARDEN_CONFIG_DIR").map(PathBuf::from));
        let is_this_config = |directory: PathBuf| directory.canonicalize().is_ok_and(|real| real == self.home.dir());
        server == self.server && config_dir(directory).is_ok_and(is_this_config)
    }
}

#[derive(Debug, PartialEq)]
struct RunCommand {
    server: String,
    /// The value of `--config-dir`.
    directory: Option<PathBuf>,
}

impl RunCommand {
    fn read(words: &[String]) -> Option<Self> {
        let this_binary = std::env::current_exe().ok();
        let is_ours = |word: &String| Path::new(word).ends_with("mcp-warden") || this_binary == Some(word.into());
        let mut arguments = words[words.iter().position(is_ours)? + 1..].iter();
        let (mut directory, mut positional) = (None, Vec::new());
        while let Some(argument) = arguments.next() {
            match argument.strip_prefix("--config-dir=") {
                Some(given) => directory = Some(given.into()),
                None if argument == "--config-dir" => directory = Some(arguments.next()?.into()),
                None if argument == "--" => {}
                None => positional.push(argument.as_str()),
            }
        }
        let ["run", server] = positional[..] else { return None };
        Some(Self { server: server.to_owned(), directory })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_the_command_is_read() {
        let read = |line: &str| RunCommand::read(&line.split(' ').map(str::to_owned).collect::<Vec<_>>());
        for (line, directory) in [
            ("mcp-warden run wiki", None),
            ("env A=1 /usr/bin/mcp-warden run -- wiki", None),
            ("mcp-warden --config-dir /c run wiki", Some("/c")),
            ("mcp-warden run wiki --config-dir=/c", Some("/c")),
        ] {
            let expected = RunCommand { server: "wiki".to_owned(), directory: directory.map(PathBuf::from) };
            assert_eq!(read(line), Some(expected), "{line}");
        }
        for line in ["mcp-warden mcp", "docker run wiki", "not-mcp-warden run wiki", "mcp-warden exec run wiki"] {
            assert_eq!(read(line), None, "{line}");
        }
    }
}
