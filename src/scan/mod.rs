//! Finding keys in MCP clients' files and in `.env` files. A finding never holds any part of the value.

pub mod detect;
pub mod import;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::Value;

use crate::clients::{self, CLIENTS, Format, Root};
use crate::edit::TextFile;

const SAMPLE_ENDINGS: [&str; 4] = [".example", ".sample", ".template", ".dist"];

/// A file that was read.
pub struct Source {
    pub path: PathBuf,
    pub client: String,
    pub format: Format,
    pub file: TextFile,
    pub tree: Value,
    keys: &'static [&'static [&'static str]],
}

#[derive(Default)]
pub struct Scan {
    pub sources: Vec<Source>,
    pub unreadable: Vec<Unreadable>,
}

#[derive(Serialize)]
pub struct Unreadable {
    pub file: String,
    pub problem: String,
}

#[derive(Serialize)]
pub struct Finding {
    pub file: String,
    pub client: String,
    pub location: String,
    pub kind: &'static str,
    pub confidence: &'static str,
    /// Only the length.
    pub redacted: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub import: Option<Importable>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<&'static str>,
}

#[derive(Serialize)]
pub struct Importable {
    pub server_path: Vec<String>,
    pub server: String,
    pub var: String,
}

impl Scan {
    pub fn run(more_projects: &[PathBuf], with_home: bool) -> Result<Self> {
        let (mut scan, mut seen) = (Self::default(), HashSet::new());
        let projects: Vec<PathBuf> = [std::env::current_dir()]
            .into_iter()
            .chain(more_projects.iter().map(std::path::absolute))
            .collect::<Result<_, _>>()?;
        for (index, project) in projects.iter().enumerate() {
            ensure!(project.is_dir(), "{} is not a directory", project.display());
            for client in &CLIENTS {
                for (root, name) in
                    client.files.iter().filter(|(root, _)| *root == Root::Project || (with_home && index == 0))
                {
                    let path = root.directory(project)?.join(name);
                    let label = if *root == Root::Project {
                        format!("{} (project)", client.label)
                    } else {
                        client.label.to_owned()
                    };
                    for path in if name.ends_with('/') { scan.files_in(&path) } else { vec![path] } {
                        Format::of(&path)
                            .into_iter()
                            .for_each(|format| scan.read(&path, &label, format, client.keys, &mut seen));
                    }
                }
            }
            for path in scan.files_in(project).iter().filter(|path| is_dotenv(path)) {
                scan.read(path, ".env", Format::Dotenv, &[], &mut seen);
            }
        }
        Ok(scan)
    }

    fn files_in(&mut self, directory: &Path) -> Vec<PathBuf> {
        let listing = directory.read_dir().inspect_err(|error| self.note(directory, error));
        let mut files: Vec<PathBuf> =
            listing.into_iter().flatten().flatten().map(|entry| entry.path()).filter(|path| !path.is_dir()).collect();
        files.sort();
        files
    }

    fn note(&mut self, path: &Path, error: &std::io::Error) {
        if !matches!(error.kind(), std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory) {
            self.unreadable.push(Unreadable { file: path.display().to_string(), problem: error.to_string() });
        }
    }

    fn read(
        &mut self,
        path: &Path,
        client: &str,
        format: Format,
        keys: &'static [&'static [&'static str]],
        seen: &mut HashSet<PathBuf>,
    ) {
        if !path.canonicalize().inspect_err(|error| self.note(path, error)).is_ok_and(|real| seen.insert(real)) {
            return;
        }
        match TextFile::read(path).and_then(|file| Ok((clients::parse(file.text(), format)?, file))) {
            Ok((tree, file)) => {
                self.sources.push(Source { path: path.to_owned(), client: client.to_owned(), format, file, tree, keys })
            }
            Err(error) => {
                self.unreadable.push(Unreadable { file: path.display().to_string(), problem: format!("{error:#}") })
            }
        }
    }
}

fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    (name == ".env" || name.starts_with(".env.")) && !SAMPLE_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

impl Source {
    /// Each server's entry, with the keys that lead to it.
    pub fn servers(&self) -> Vec<(Vec<String>, &Value)> {
        let mut found: Vec<(Vec<String>, &Value)> = Vec::new();
        for keys in self.keys {
            let level = keys.iter().chain(&["*"]).fold(
                vec![(Vec::new(), &self.tree)],
                |level: Vec<(Vec<String>, &Value)>, key| {
                    let below = level.into_iter().flat_map(|(path, value)| {
                        children(value).map(move |(name, child)| ([&path[..], &[name]].concat(), child))
                    });
                    below.filter(|(path, _)| *key == "*" || path.last().is_some_and(|name| name == key)).collect()
                },
            );
            let new: Vec<_> =
                level.into_iter().filter(|(path, _)| !found.iter().any(|(known, _)| known.starts_with(path))).collect();
            found.extend(new);
        }
        found
    }

    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let entries = if self.format == Format::Dotenv { vec![(Vec::new(), &self.tree)] } else { self.servers() };
        for (server_path, entry) in entries {
            let mut found = Vec::new();
            walk(entry, "", &mut Vec::new(), &mut found);
            let obstacle = import::obstacle(self.format, entry, found.iter().any(|(place, _)| is_in_arguments(place)));
            for (place, detected) in found {
                let variable = import::variable_at(entry, &place).filter(|_| obstacle.is_none());
                let server = server_path.last().cloned().unwrap_or_default();
                findings.push(Finding {
                    file: self.path.display().to_string(),
                    client: self.client.clone(),
                    location: [&server_path[..], &place].concat().join(".").replace(".[", "["),
                    kind: detected.kind,
                    confidence: if detected.is_certain { "high" } else { "medium" },
                    redacted: format!("{} chars", detected.length),
                    hint: variable.is_none().then(|| {
                        obstacle.unwrap_or("store it with `mcp-warden secret add`, and use it through a preset")
                    }),
                    import: variable.map(|var| Importable {
                        server_path: server_path.clone(),
                        server,
                        var: var.to_owned(),
                    }),
                });
            }
        }
        findings
    }
}

fn is_in_arguments(place: &[String]) -> bool {
    matches!(place.first().map(String::as_str), Some("args" | "command"))
}

fn children(value: &Value) -> impl Iterator<Item = (String, &Value)> {
    let members = value.as_object().into_iter().flatten().map(|(name, child)| (name.clone(), child));
    members
        .chain(value.as_array().into_iter().flatten().enumerate().map(|(index, child)| (format!("[{index}]"), child)))
}

fn walk(value: &Value, name: &str, place: &mut Vec<String>, found: &mut Vec<(Vec<String>, detect::Detected)>) {
    // Codex's settings that hold a variable's name, and not its value.
    if name.ends_with("_env_var") || matches!(name, "env_http_headers" | "env_vars") {
        return;
    }
    if let Some(text) = value.as_str() {
        // An argument may carry its own name: `--token=…`, `TOKEN=…` or `Authorization: …`.
        let named = text
            .split_once(['=', ':'])
            .filter(|_| is_in_arguments(place))
            .and_then(|(name, value)| detect::detect(name, value));
        found.extend(detect::detect(name, text).or(named).map(|detected| (place.clone(), detected)));
    }
    let mut flag = None;
    for (key, child) in children(value) {
        let child_name = if value.is_array() { flag.unwrap_or(name) } else { &key };
        place.push(key.clone());
        walk(child, child_name, place, found);
        place.pop();
        flag = child.as_str().filter(|word| word.starts_with('-') && !word.contains('='));
    }
}
