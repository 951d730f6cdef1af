//! A home directory for this crate's tests.

use std::path::PathBuf;

use tempfile::TempDir;

use crate::environment::Environment;

pub struct TestHome {
    real: PathBuf,
    _directory: TempDir,
}

impl TestHome {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self { real: directory.path().canonicalize().unwrap(), _directory: directory }
    }

    /// `name` may be absolute.
    pub fn path(&self, name: &str) -> PathBuf {
        self.real.join(name).components().collect()
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    /// `HOME` and `variables`, in whose values `~` stands for this home.
    pub fn environment(&self, variables: &[(&str, &str)]) -> Environment {
        let home = self.real.to_str().unwrap();
        let all = [("HOME", "~")].iter().chain(variables);
        all.map(|(name, value)| (name.into(), value.replace('~', home).into())).collect()
    }
}
