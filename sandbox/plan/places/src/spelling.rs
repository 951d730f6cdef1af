//! From the spelling of a path in the table to the paths that it means.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

pub(crate) const XDG_DEFAULT: &str = ".config";
pub(crate) const MACOS_SETTINGS: &str = "Library/Application Support";
/// Variables that hold several paths, as `PATH` does.
const LISTS: [&str; 1] = ["KUBECONFIG"];

/// The directory that a spelled path starts at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start<'a> {
    Root,
    Home,
    Project,
    Anywhere,
    Variable(&'a str),
    Xdg,
    Settings,
}

/// Where `spelled` starts, and the rest of it.
pub fn split(spelled: &str) -> (Start<'_>, &str) {
    let (first, rest) = spelled.split_once('/').unwrap_or((spelled, ""));
    let start = match first {
        "" => Start::Root,
        "~" => Start::Home,
        "." => Start::Project,
        "**" => Start::Anywhere,
        "{xdg}" => Start::Xdg,
        "{settings}" => Start::Settings,
        variable => Start::Variable(variable.trim_start_matches('$')),
    };
    (start, rest)
}

/// The path from the project's directory, if `spelled` starts there.
pub fn in_project(spelled: &str) -> Option<&str> {
    spelled.strip_prefix("./")
}

/// The paths that the variable `name` names with this `value`.
pub fn paths_in_variable(name: &str, value: &OsStr) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        if LISTS.contains(&name) { std::env::split_paths(value).collect() } else { vec![value.into()] };
    paths.retain(|path| !path.as_os_str().is_empty());
    paths
}

/// Every absolute path that `spelled` may mean, given the value of each `variable`. The path in use comes first.
///
/// `~/.config` counts also where `XDG_CONFIG_HOME` is set, since a key stays in a file that is out of use.
pub fn locations(spelled: &str, variable: impl Fn(&str) -> Option<OsString>) -> Vec<PathBuf> {
    let below = |name: &str, directory: &str| -> Vec<PathBuf> {
        let paths = paths_in_variable(name, &variable(name).unwrap_or_default());
        paths.iter().filter(|path| path.is_absolute()).map(|path| path.join(directory)).collect()
    };
    let (start, rest) = split(spelled);
    let directories = match start {
        Start::Root => vec![Path::new("/").to_owned()],
        Start::Home => below("HOME", ""),
        Start::Project | Start::Anywhere => Vec::new(),
        Start::Variable(name) => below(name, ""),
        Start::Settings if cfg!(target_os = "macos") => below("HOME", MACOS_SETTINGS),
        Start::Xdg | Start::Settings => [below("XDG_CONFIG_HOME", ""), below("HOME", XDG_DEFAULT)].concat(),
    };
    directories.iter().map(|directory| directory.join(rest).components().collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spelling_means_every_place_that_its_file_may_be_in() {
        let variable = |name: &str| match name {
            "HOME" => Some("/home/me".into()),
            "XDG_CONFIG_HOME" => Some("/moved/".into()),
            "KUBECONFIG" => Some("/a::relative:/b".into()),
            "NETRC" => Some("/a:b".into()),
            "GNUPGHOME" => Some("relative".into()),
            _ => None,
        };
        let cases: [(&str, &[&str]); _] = [
            ("/etc/shadow", &["/etc/shadow"]),
            ("~/.ssh", &["/home/me/.ssh"]),
            ("{xdg}/gh", &["/moved/gh", "/home/me/.config/gh"]),
            ("$KUBECONFIG", &["/a", "/b"]),
            ("$NETRC", &["/a:b"]),
            ("$GNUPGHOME", &[]),
            ("$CARGO_HOME/credentials", &[]),
            ("./.env", &[]),
            ("**/id_rsa", &[]),
        ];
        for (spelled, expected) in cases {
            let found = locations(spelled, variable);
            assert_eq!(found.iter().map(|path| path.to_str().unwrap()).collect::<Vec<_>>(), expected, "{spelled}");
        }
    }
}
