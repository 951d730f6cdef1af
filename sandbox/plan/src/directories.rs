//! Where the config directory is.

use std::path::PathBuf;

use anyhow::{Context, Result};

/// The directory that `--config-dir` names, or else the environment's, or else the default.
pub fn config_dir(flag: Option<PathBuf>) -> Result<PathBuf> {
    if let Some(directory) = flag {
        return Ok(directory);
    }
    match std::env::var_os("MCP_WARDEN_CONFIG_DIR") {
        Some(directory) if !directory.is_empty() => Ok(directory.into()),
        _ => default_config_dir(),
    }
}

pub fn default_config_dir() -> Result<PathBuf> {
    let name = if cfg!(target_os = "macos") { "io.mcp-warden.mcp-warden" } else { "mcp-warden" };
    Ok(os_config_root()?.join(name))
}

/// Where programs keep their settings on this system.
pub fn os_config_root() -> Result<PathBuf> {
    if cfg!(target_os = "macos") {
        return Ok(user_home()?.join("Library/Application Support"));
    }
    match std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from) {
        Some(directory) if directory.is_absolute() => Ok(directory),
        _ => Ok(user_home()?.join(".config")),
    }
}

fn user_home() -> Result<PathBuf> {
    std::env::home_dir().context("HOME is not set. Set it, or pass --config-dir")
}
