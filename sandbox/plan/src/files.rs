//! Reading settings files, and finding programs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::unistd::{AccessFlags, access};

const LARGEST_FILE: u64 = 64 << 20;

/// The text of a file in UTF-8, or in the UTF-16 that its BOM names. `None` if there is no such file.
pub fn read_text(file: &Path) -> Result<Option<String>> {
    let context = || format!("cannot read {}", file.display());
    if !file.try_exists().with_context(context)? {
        return Ok(None);
    }
    let bytes = read_bytes(file).with_context(context)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "{}: it is not UTF-8 text. Save it as UTF-8", context());
    Ok(Some(text.into_owned()))
}

/// For a search, in which one byte that is not UTF-8 must not hide the rest. `None` if the file cannot be read.
pub fn lossy_text(file: &Path) -> Option<String> {
    Some(encoding_rs::UTF_8.decode(&read_bytes(file).ok()?).0.into_owned())
}

fn read_bytes(file: &Path) -> Result<Vec<u8>> {
    let metadata = file.metadata()?;
    ensure!(metadata.is_file() && metadata.len() <= LARGEST_FILE, "it is not a file of at most 64 MiB");
    Ok(std::fs::read(file)?)
}

/// The absolute path of `command`, looked for in `search` or else in our own `PATH`.
pub fn find_program(command: &str, search: Option<&str>) -> Result<PathBuf> {
    let search = search.map(OsString::from).or(std::env::var_os("PATH")).unwrap_or_default();
    let candidates: Vec<PathBuf> = if command.contains('/') {
        vec![std::path::absolute(command)?]
    } else {
        let directories = std::env::split_paths(&search).filter(|directory| directory.is_absolute());
        directories.map(|directory| directory.join(command)).collect()
    };
    let can_run = |path: &Path| path.is_file() && access(path, AccessFlags::X_OK).is_ok();
    candidates
        .into_iter()
        .find(|path| can_run(path))
        .with_context(|| format!("there is no program `{command}`, or it is not executable"))
}
