//! How a client is told to start this binary.

use std::path::Path;

use anyhow::{Context, Result};
use plan::directories::default_config_dir;

/// This binary's path, and `--config-dir` unless the directory is the default. Clients pass on few variables.
pub fn our_command(config_dir: &Path) -> Result<Vec<String>> {
    let mut words = vec![as_text(&std::env::current_exe()?)?];
    let usual_dir = if cfg!(target_os = "macos") {
        default_config_dir()?
    } else {
        std::env::home_dir().context("HOME is not set")?.join(".config/mcp-warden")
    };
    let is_usual = usual_dir.canonicalize().is_ok_and(|usual| usual == config_dir);
    if !is_usual {
        words.push("--config-dir".to_owned());
        words.push(as_text(config_dir)?);
    }
    Ok(words)
}

fn as_text(path: &Path) -> Result<String> {
    path.to_str().map(str::to_owned).context("a path is not UTF-8")
}
