//! Finding and reading files by the places that the tables of clients and tools give.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use crate::document::Format;
use crate::known::{CLIENTS, Client};
use crate::place;
use crate::source::Source;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Projects,
    /// The projects, and the user's own files in the home directory and in a project's `.git`.
    ProjectsAndHome,
}

#[derive(Default)]
pub struct Files {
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

impl Files {
    /// Reads the clients' files in these projects and in the home directory. A project that is gone is skipped.
    pub fn of_clients(projects: &[PathBuf]) -> Self {
        let mut files = Self::default();
        for (index, project) in projects.iter().enumerate() {
            let scope = if index == 0 { Scope::ProjectsAndHome } else { Scope::Projects };
            for client in &CLIENTS {
                if let Err(error) = files.read_client(client, project, scope) {
                    files.report(project, format!("{error:#}"));
                }
            }
        }
        files
    }

    pub fn read_client(&mut self, client: &'static Client, project: &Path, scope: Scope) -> Result<()> {
        for pattern in client.files.iter().map(|file| file.spelled()).filter(|pattern| scope.covers(pattern)) {
            for path in self.files_at(pattern, project)? {
                // A variable may name a file with any ending.
                let format = Format::of(&path).unwrap_or(Format::Json);
                let project = place::is_in_project(pattern).then_some(project);
                self.read_file(&path, Some(client), project, &label_for(client.label, pattern), format);
            }
        }
        Ok(())
    }

    pub fn read_file(
        &mut self,
        path: &Path,
        client: Option<&'static Client>,
        project: Option<&Path>,
        label: &str,
        format: Format,
    ) {
        if !self.is_new(path) {
            return;
        }
        match Source::read(path, client, label, format) {
            Ok(source) => self.sources.push(Source { project: project.map(Path::to_owned), ..source }),
            Err(error) => self.report(path, format!("{error:#}")),
        }
    }

    /// Whether the file exists and has not been seen before, under any name. From now on it counts as seen.
    pub fn is_new(&mut self, path: &Path) -> bool {
        match path.canonicalize() {
            // A variable that names /dev/null switches its file off.
            Ok(real_path) => real_path != Path::new("/dev/null") && self.seen.insert(real_path),
            Err(error) => {
                self.report_unless_missing(path, &error);
                false
            }
        }
    }

    pub fn files_at(&mut self, pattern: &str, project: &Path) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        if let Some((parent, name)) = pattern.split_once("/*/") {
            for directory in place::expand(parent, project)? {
                files.extend(self.listing(&directory).iter().map(|child| child.join(name)));
            }
        } else if pattern.ends_with('/') {
            for directory in place::expand(pattern, project)? {
                files.extend(self.files_in(&directory).into_iter().filter(|file| Format::of(file).is_some()));
            }
        } else {
            files = place::expand(pattern, project)?;
        }
        Ok(files)
    }

    pub fn files_in(&mut self, directory: &Path) -> Vec<PathBuf> {
        self.listing(directory).into_iter().filter(|path| !path.is_dir()).collect()
    }

    fn listing(&mut self, directory: &Path) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        match directory.read_dir() {
            Ok(listing) => paths.extend(listing.flatten().map(|entry| entry.path())),
            Err(error) => self.report_unless_missing(directory, &error),
        }
        paths.sort();
        paths
    }

    fn report_unless_missing(&mut self, path: &Path, error: &std::io::Error) {
        if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
            self.report(path, error.to_string());
        }
    }

    pub fn report(&mut self, path: &Path, problem: String) {
        let file = path.display().to_string();
        if !self.unreadable.iter().any(|known| known.file == file) {
            self.unreadable.push(Unreadable { file, problem });
        }
    }
}

impl Scope {
    pub fn covers(self, pattern: &str) -> bool {
        // `.git` is never committed, and CI keeps the job's own token there.
        self == Self::ProjectsAndHome || (place::is_in_project(pattern) && !pattern.starts_with("./.git/"))
    }
}

pub fn label_for(owner: &str, pattern: &str) -> String {
    if place::is_in_project(pattern) { format!("{owner} (project)") } else { owner.to_owned() }
}
