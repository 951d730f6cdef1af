//! Finding and reading the files that may hold keys.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clients::document::Format;
use clients::files::{Files, Scope, label_for};
use clients::known::CLIENTS;

use super::findings::{self, Finding};
use super::tools;
use super::tools::known::{TOOLS, Tool};

const SAMPLE_ENDINGS: [&str; 4] = [".example", ".sample", ".template", ".dist"];

#[derive(Default)]
pub struct Search {
    pub files: Files,
    /// The findings of each tool's file. Nothing edits those files, so their text is not kept.
    of_tools: Vec<Vec<Finding>>,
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

    pub fn files_checked(&self) -> usize {
        self.files.sources.len() + self.of_tools.len()
    }

    pub fn findings(&self) -> Vec<Finding> {
        let of_sources = self.files.sources.iter().flat_map(|source| findings::in_source(source, &self.files.sources));
        of_sources.chain(self.of_tools.concat()).collect()
    }

    fn read_project(&mut self, project: &Path, scope: Scope) -> Result<()> {
        ensure!(project.is_dir(), "{} is not a directory", project.display());
        for client in &CLIENTS {
            self.files.read_client(client, project, scope)?;
        }
        for tool in &TOOLS {
            self.read_tool(tool, project, scope)?;
        }
        for path in self.files.files_in(project) {
            if is_dotenv(&path) {
                self.files.read_file(&path, None, Some(project), ".env", Format::Dotenv);
            }
        }
        Ok(())
    }

    fn read_tool(&mut self, tool: &Tool, project: &Path, scope: Scope) -> Result<()> {
        for pattern in tool.files.iter().filter(|pattern| scope.covers(pattern)) {
            for path in self.files.files_at(pattern, project)? {
                if !self.files.is_new(&path) {
                    continue;
                }
                match tools::file::findings_in(&path, tool, &label_for(tool.label, pattern)) {
                    Ok(findings) => self.of_tools.push(findings),
                    Err(error) => self.files.report(&path, format!("{error:#}")),
                }
            }
        }
        Ok(())
    }
}

fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let is_sample = SAMPLE_ENDINGS.iter().any(|ending| name.ends_with(ending));
    (name == ".env" || name.starts_with(".env.")) && !is_sample
}
