//! MCP clients: where each keeps its servers, and reading and editing those files.

mod document;
pub mod edit;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use document::{Format, parse};

use self::Root::{Home, Project, Settings, Xdg};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Root {
    Home,
    /// Where this system keeps programs' settings.
    Settings,
    /// `~/.config`, on macOS too.
    Xdg,
    Project,
}

pub struct Client {
    /// As `install` takes it.
    pub id: &'static str,
    pub label: &'static str,
    /// The paths of keys that hold servers. `*` stands for every key, and `install` uses the first.
    pub keys: &'static [&'static [&'static str]],
    /// `install` uses the first that exists, or else the first. A final `/` means every file in the directory.
    pub files: &'static [(Root, &'static str)],
}

const USUAL: &[&[&str]] = &[&["mcpServers"]];

#[rustfmt::skip]
pub const CLIENTS: [Client; 11] = [
    Client { id: "claude-code", label: "Claude Code", keys: &[&["mcpServers"], &["projects", "*", "mcpServers"]], files: &[
        (Home, ".claude.json"), (Project, ".mcp.json")] },
    Client { id: "claude-desktop", label: "Claude Desktop", keys: USUAL, files: &[(Settings, "Claude/claude_desktop_config.json")] },
    Client { id: "cursor", label: "Cursor", keys: USUAL, files: &[(Home, ".cursor/mcp.json"), (Project, ".cursor/mcp.json")] },
    Client { id: "cline", label: "Cline", keys: USUAL, files: &[
        (Settings, "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"),
        (Home, ".cline/data/settings/cline_mcp_settings.json")] },
    Client { id: "codex", label: "Codex", keys: &[&["mcp_servers"]], files: &[(Home, ".codex/config.toml"), (Project, ".codex/config.toml")] },
    Client { id: "continue", label: "Continue", keys: &[&["mcpServers"], &["experimental", "modelContextProtocolServers"]], files: &[
        (Home, ".continue/mcpServers/"), (Home, ".continue/config.yaml"), (Home, ".continue/config.json"), (Project, ".continue/mcpServers/")] },
    Client { id: "vscode", label: "VS Code", keys: &[&["servers"]], files: &[(Settings, "Code/User/mcp.json"), (Project, ".vscode/mcp.json")] },
    Client { id: "windsurf", label: "Windsurf", keys: USUAL, files: &[(Home, ".codeium/windsurf/mcp_config.json")] },
    Client { id: "zed", label: "Zed", keys: &[&["context_servers"]], files: &[(Xdg, "zed/settings.json"), (Project, ".zed/settings.json")] },
    Client { id: "gemini", label: "Gemini CLI", keys: USUAL, files: &[(Home, ".gemini/settings.json"), (Project, ".gemini/settings.json")] },
    Client { id: "opencode", label: "OpenCode", keys: &[&["mcp", "servers"], &["mcp"]], files: &[
        (Xdg, "opencode/opencode.json"), (Xdg, "opencode/opencode.jsonc"), (Project, "opencode.json"), (Project, "opencode.jsonc"),
        (Project, ".opencode/opencode.json"), (Project, ".opencode/opencode.jsonc")] },
];

impl Root {
    pub fn directory(self, project: &Path) -> Result<PathBuf> {
        let home = || std::env::home_dir().context("HOME is not set");
        match self {
            Home => home(),
            Xdg if cfg!(target_os = "macos") => Ok(home()?.join(".config")),
            Settings | Xdg => crate::cli::os_config_root(),
            Project => Ok(project.to_owned()),
        }
    }
}

/// The command and first arguments with which a client starts this binary. Clients pass on few variables.
pub fn our_command(config_dir: &Path) -> Result<Vec<String>> {
    let text = |path: &Path| path.to_str().map(str::to_owned).context("a path is not UTF-8");
    let mut words = vec![text(&std::env::current_exe()?)?];
    let usual = if cfg!(target_os = "macos") {
        crate::cli::default_config_dir()?
    } else {
        Home.directory(config_dir)?.join(".config/mcp-warden")
    };
    if usual.canonicalize().ok().as_deref() != Some(config_dir) {
        words.extend(["--config-dir".to_owned(), text(config_dir)?]);
    }
    Ok(words)
}
