//! Finding and reading the files that may hold keys.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::findings::{self, Finding};
use super::source::Source;
use super::tools;
use super::tools::known::{TOOLS, Tool};
use crate::clients::document::Format;
use crate::clients::known::{CLIENTS, Client};
use crate::clients::place;

const SAMPLE_ENDINGS: [&str; 4] = [".example", ".sample", ".template", ".dist"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Projects,
    /// Also the user's own files: those in the home directory, and in a project's `.git`.
    ProjectsAndHome,
}

#[derive(Default)]
pub struct Search {
    pub sources: Vec<Source>,
    pub unreadable: Vec<Unreadable>,
    /// The findings of each tool's file. Nothing edits those files, so their text is not kept.
    of_tools: Vec<Vec<Finding>>,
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
            search.read_project(&std::path::absolute(project)?, scope)?;
        }
        Ok(search)
    }

    /// Only the clients' files. A project that is gone is passed over.
    pub fn of_clients(projects: &[PathBuf]) -> Self {
        let mut search = Self::default();
        for (index, project) in projects.iter().enumerate() {
            let scope = if index == 0 { Scope::ProjectsAndHome } else { Scope::Projects };
            for client in &CLIENTS {
                if let Err(error) = search.read_client(client, project, scope) {
                    search.report(project, format!("{error:#}"));
                }
            }
        }
        search
    }

    pub fn files_checked(&self) -> usize {
        self.sources.len() + self.of_tools.len()
    }

    pub fn findings(&self) -> Vec<Finding> {
        let of_sources = self.sources.iter().flat_map(|source| findings::in_source(source, &self.sources));
        of_sources.chain(self.of_tools.concat()).collect()
    }

    fn read_project(&mut self, project: &Path, scope: Scope) -> Result<()> {
        ensure!(project.is_dir(), "{} is not a directory", project.display());
        for client in &CLIENTS {
            self.read_client(client, project, scope)?;
        }
        for tool in &TOOLS {
            self.read_tool(tool, project, scope)?;
        }
        for path in self.files_in(project) {
            if is_dotenv(&path) {
                self.read_file(&path, None, Some(project), ".env", Format::Dotenv);
            }
        }
        Ok(())
    }

    fn read_client(&mut self, client: &'static Client, project: &Path, scope: Scope) -> Result<()> {
        for spelled in client.files.iter().map(|file| file.spelled()).filter(|spelled| scope.covers(spelled)) {
            for path in self.files_at(spelled, project)? {
                // A variable may name a file with any ending.
                let format = Format::of(&path).unwrap_or(Format::Json);
                let project = place::is_in_project(spelled).then_some(project);
                self.read_file(&path, Some(client), project, &label_for(client.label, spelled), format);
            }
        }
        Ok(())
    }

    fn read_tool(&mut self, tool: &Tool, project: &Path, scope: Scope) -> Result<()> {
        for spelled in tool.files.iter().filter(|spelled| scope.covers(spelled)) {
            for path in self.files_at(spelled, project)? {
                if !self.is_new(&path) {
                    continue;
                }
                match tools::file::findings_in(&path, tool, &label_for(tool.label, spelled)) {
                    Ok(findings) => self.of_tools.push(findings),
                    Err(error) => self.report(&path, format!("{error:#}")),
                }
            }
        }
        Ok(())
    }

    fn read_file(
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

    /// Whether it exists, and this is the first time that it is asked about.
    fn is_new(&mut self, path: &Path) -> bool {
        match path.canonicalize() {
            // A variable that names /dev/null switches its file off.
            Ok(real_path) => real_path != Path::new("/dev/null") && self.seen.insert(real_path),
            Err(error) => {
                self.report_unless_missing(path, &error);
                false
            }
        }
    }

    fn files_at(&mut self, spelled: &str, project: &Path) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        if let Some((parent, name)) = spelled.split_once("/*/") {
            for directory in place::expand(parent, project)? {
                files.extend(self.listing(&directory).iter().map(|child| child.join(name)));
            }
        } else if spelled.ends_with('/') {
            for directory in place::expand(spelled, project)? {
                files.extend(self.files_in(&directory).into_iter().filter(|file| Format::of(file).is_some()));
            }
        } else {
            files = place::expand(spelled, project)?;
        }
        Ok(files)
    }

    fn files_in(&mut self, directory: &Path) -> Vec<PathBuf> {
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

    fn report(&mut self, path: &Path, problem: String) {
        let file = path.display().to_string();
        if !self.unreadable.iter().any(|known| known.file == file) {
            self.unreadable.push(Unreadable { file, problem });
        }
    }
}

impl Scope {
    fn covers(self, spelled: &str) -> bool {
        // `.git` is never committed, and CI keeps the job's own token there.
        self == Self::ProjectsAndHome || (place::is_in_project(spelled) && !spelled.starts_with("./.git/"))
    }
}

fn label_for(owner: &str, spelled: &str) -> String {
    if place::is_in_project(spelled) { format!("{owner} (project)") } else { owner.to_owned() }
}

fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let is_sample = SAMPLE_ENDINGS.iter().any(|ending| name.ends_with(ending));
    (name == ".env" || name.starts_with(".env.")) && !is_sample
}
