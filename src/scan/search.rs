//! Finding and reading the files that may hold keys.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::source::Source;
use crate::clients::document::Format;
use crate::clients::known::{CLIENTS, Client, Root};

const SAMPLE_ENDINGS: [&str; 4] = [".example", ".sample", ".template", ".dist"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Projects,
    /// Also the clients' own files in the user's home.
    ProjectsAndHome,
}

#[derive(Default)]
pub struct Search {
    pub sources: Vec<Source>,
    pub unreadable: Vec<Unreadable>,
    /// Real paths, so that a file with two names is read once.
    seen: HashSet<PathBuf>,
}

#[derive(Serialize)]
pub struct Unreadable {
    pub file: String,
    pub problem: String,
}

impl Search {
    /// The current directory is always a project.
    pub fn run(more_projects: &[PathBuf], scope: Scope) -> Result<Self> {
        let mut search = Self::default();
        search.read_project(&std::env::current_dir()?, scope)?;
        for project in more_projects {
            search.read_project(&std::path::absolute(project)?, Scope::Projects)?;
        }
        Ok(search)
    }

    fn read_project(&mut self, project: &Path, scope: Scope) -> Result<()> {
        ensure!(project.is_dir(), "{} is not a directory", project.display());
        for client in &CLIENTS {
            self.read_client(client, project, scope)?;
        }
        for path in self.files_in(project) {
            if is_dotenv(&path) {
                self.read_file(&path, None, ".env", Format::Dotenv);
            }
        }
        Ok(())
    }

    fn read_client(&mut self, client: &'static Client, project: &Path, scope: Scope) -> Result<()> {
        for (root, name) in client.files {
            let label = match (root, scope) {
                (Root::Project, _) => format!("{} (project)", client.label),
                (_, Scope::ProjectsAndHome) => client.label.to_owned(),
                (_, Scope::Projects) => continue,
            };
            let path = root.directory(project)?.join(name);
            let files = if name.ends_with('/') { self.files_in(&path) } else { vec![path] };
            for file in files {
                if let Some(format) = Format::of(&file) {
                    self.read_file(&file, Some(client), &label, format);
                }
            }
        }
        Ok(())
    }

    fn read_file(&mut self, path: &Path, client: Option<&'static Client>, label: &str, format: Format) {
        let real_path = match path.canonicalize() {
            Ok(real_path) => real_path,
            Err(error) => return self.report_unless_missing(path, &error),
        };
        if !self.seen.insert(real_path) {
            return;
        }
        match Source::read(path, client, label, format) {
            Ok(source) => self.sources.push(source),
            Err(error) => self.report(path, format!("{error:#}")),
        }
    }

    fn files_in(&mut self, directory: &Path) -> Vec<PathBuf> {
        let mut files = Vec::new();
        match directory.read_dir() {
            Ok(listing) => files.extend(listing.flatten().map(|entry| entry.path())),
            Err(error) => self.report_unless_missing(directory, &error),
        }
        files.retain(|path| !path.is_dir());
        files.sort();
        files
    }

    fn report_unless_missing(&mut self, path: &Path, error: &std::io::Error) {
        if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
            self.report(path, error.to_string());
        }
    }

    fn report(&mut self, path: &Path, problem: String) {
        self.unreadable.push(Unreadable { file: path.display().to_string(), problem });
    }
}

fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let is_sample = SAMPLE_ENDINGS.iter().any(|ending| name.ends_with(ending));
    (name == ".env" || name.starts_with(".env.")) && !is_sample
}
