//! Where the programs that a confined command can run keep the certificate authorities that they trust.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use sandbox::Grants;

use crate::environment::Environment;

const BUNDLES: [&str; 8] = [
    "/etc/ssl/certs/ca-certificates.crt", // Debian, Ubuntu, Arch, Alpine and NixOS
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Red Hat and Fedora
    "/etc/pki/tls/certs/ca-bundle.crt",   // older Red Hat
    "/etc/ssl/ca-bundle.pem",             // SUSE
    "/etc/ssl/cert.pem",                  // Alpine's LibreSSL
    "/nix/var/nix/profiles/default/etc/ssl/certs/ca-bundle.crt",
    "~/.nix-profile/etc/ssl/certs/ca-bundle.crt",
    "/home/linuxbrew/.linuxbrew/etc/ca-certificates/cert.pem",
];
const DIRECTORIES: [&str; 5] = [
    // OpenSSL's.
    "/etc/ssl/certs",
    "/etc/pki/tls/certs",
    // p11-kit's, which GnuTLS and NSS use on Red Hat, SUSE and Arch.
    "/etc/pki/ca-trust/source/anchors",
    "/etc/pki/trust/anchors",
    "/etc/ca-certificates/trust-source/anchors",
];
/// Besides the JDKs that `PATH` leads to.
const JDKS: [&str; 9] = [
    "$JAVA_HOME",
    "/usr/lib/jvm/*",
    "/usr/lib64/jvm/*",
    "~/.sdkman/candidates/java/*",
    "~/.jdks/*",
    "~/.gradle/jdks/*",
    "~/.asdf/installs/java/*",
    "~/.local/share/mise/installs/java/*",
    "$CONDA_PREFIX/lib/jvm",
];
/// Java prefers `jssecacerts` where there is one.
const IN_JDK: [&str; 4] =
    ["lib/security/cacerts", "lib/security/jssecacerts", "jre/lib/security/cacerts", "jre/lib/security/jssecacerts"];
/// Besides the Pythons that `PATH` and the project's virtual environment lead to.
const PYTHONS: [&str; 6] = [
    "/usr",
    "$PYENV_ROOT/versions/*",
    "~/.pyenv/versions/*",
    "~/.local/share/uv/python/*",
    "~/.asdf/installs/python/*",
    "~/.local/share/mise/installs/python/*",
];
const IN_PYTHON: [&str; 2] = ["lib/python3.*", "lib64/python3.*"];
/// Every version of Chromium uses this directory if it exists.
pub const NSS_DIRECTORY: &str = ".pki/nssdb";
const NSS_DATABASES: [&str; 3] =
    ["~/.pki/nssdb/cert9.db", "$XDG_DATA_HOME/pki/nssdb/cert9.db", "~/.local/share/pki/nssdb/cert9.db"];

/// No path has a link in it, and the command can change none of them.
#[derive(Debug, PartialEq, Eq)]
pub struct TrustStores {
    /// The system's files of certificates, in PEM.
    pub bundles: BTreeSet<PathBuf>,
    /// The system's directories that have a file for each certificate.
    pub directories: BTreeSet<PathBuf>,
    pub java_key_stores: BTreeSet<PathBuf>,
    /// The directory of each Python's standard library. Virtual environments have none of their own.
    pub python_libraries: BTreeSet<PathBuf>,
    /// The certificates that the owner has added to Chromium. Their private keys are in another file.
    pub nss_database: Option<PathBuf>,
}

impl TrustStores {
    pub fn find(environment: &Environment, grants: &Grants, project: &Path) -> Self {
        let writable = grants.writable();
        // A store is copied into the sandbox, so a link that the command could have made must not choose the file.
        let is_owners = |path: &PathBuf| path.exists() && !writable.controls(path);
        let visible = |paths: Vec<PathBuf>| -> BTreeSet<PathBuf> {
            let real = paths.into_iter().filter(is_owners).flat_map(|path| path.canonicalize());
            real.filter(|real| grants.can_read(real)).collect()
        };
        let mut search: Vec<PathBuf> = std::env::split_paths(environment.text("PATH").unwrap_or_default()).collect();
        search.retain(|directory| directory.is_absolute());
        search.push(project.join(".venv/bin"));
        let files_of = |program: &str, usual: &[&str], files: &[&str]| -> Vec<PathBuf> {
            let usual = environment.expand_all(usual).into_iter().flat_map(matching);
            let programs = search.iter().map(|directory| directory.join(program));
            let mut prefixes: BTreeSet<PathBuf> = programs.filter_map(|program| prefix_of(&program)).collect();
            prefixes.extend(usual.flat_map(|prefix| prefix.canonicalize()));
            prefixes.retain(is_owners);
            prefixes.iter().flat_map(|prefix| files.iter().flat_map(|file| matching(prefix.join(file)))).collect()
        };
        let mut python_libraries = files_of("python3", &PYTHONS, &IN_PYTHON);
        python_libraries.retain(|library| library.join("ssl.py").exists());
        Self {
            bundles: visible(environment.expand_all(&BUNDLES)),
            directories: visible(environment.expand_all(&DIRECTORIES)),
            java_key_stores: visible(files_of("java", &JDKS, &IN_JDK)),
            python_libraries: visible(python_libraries),
            nss_database: environment.expand_all(&NSS_DATABASES).into_iter().find(is_owners),
        }
    }
}

/// The directory above the `bin` that a program really is in.
fn prefix_of(program: &Path) -> Option<PathBuf> {
    let real = program.exists().then(|| program.canonicalize())?.ok()?;
    real.ancestors().nth(2).map(Path::to_owned)
}

/// The paths that `pattern` stands for, if it ends in `*`. Any other path stands for itself.
fn matching(pattern: PathBuf) -> Vec<PathBuf> {
    let Some(start) = pattern.file_name().and_then(|name| name.to_str()?.strip_suffix('*')) else {
        return vec![pattern];
    };
    let entries = pattern.with_file_name("").read_dir().into_iter().flatten().flatten();
    let matches = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(start.as_bytes()));
    matches.map(|entry| entry.path()).collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::testing::TestHome;

    fn find(home: &TestHome, variables: &[(&str, &str)]) -> TrustStores {
        let grants = Grants { read: vec![home.path("")], write: vec![home.path("project")], ..Grants::default() };
        TrustStores::find(&home.environment(variables), &grants, &home.path("project"))
    }

    #[test]
    fn each_installation_is_found_once_by_its_real_path() {
        let home = TestHome::new();
        let stores = [".sdkman/candidates/java/21/lib/security/cacerts", "jdk8/jre/lib/security/cacerts"];
        let libraries = [".pyenv/versions/3.12.1/lib/python3.12", "python/lib/python3.13t"];
        for file in stores.into_iter().chain(["jdk8/bin/java", "python/bin/python3", "project/.venv/bin/activate"]) {
            home.write(file, "");
        }
        libraries.iter().for_each(|library| home.write(&format!("{library}/ssl.py"), ""));
        home.write("python/lib/python3.9/site-packages/left.py", "");
        symlink("21", home.path(".sdkman/candidates/java/current")).unwrap();
        symlink(home.path("python/bin/python3"), home.path("project/.venv/bin/python3")).unwrap();

        let found = find(&home, &[("PATH", "~/jdk8/bin:relative")]);
        assert_eq!(found.java_key_stores, stores.map(|store| home.path(store)).into());
        assert_eq!(found.python_libraries, libraries.map(|library| home.path(library)).into());
    }

    #[test]
    fn a_store_that_the_command_could_have_chosen_is_left_out() {
        let home = TestHome::new();
        for file in
            ["keys.jks", "project/jdk/lib/security/cacerts", "project/other/bin/java", ".jdks/17/lib/security/x"]
        {
            home.write(file, "");
        }
        symlink(home.path("keys.jks"), home.path("project/link")).unwrap();
        symlink(home.path("project/link"), home.path(".jdks/17/lib/security/cacerts")).unwrap();
        let found = find(&home, &[("JAVA_HOME", "~/project/jdk"), ("PATH", "~/project/other/bin")]);
        assert_eq!(found.java_key_stores, BTreeSet::new());
    }
}
