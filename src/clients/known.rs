//! The clients that we know, and where each keeps its servers.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use self::Root::{Home, Project, Settings, Xdg};

/// The directory that a client's file is named from.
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

impl Client {
    /// Whether it fills in `$NAME`, and not only `${NAME}`.
    pub fn expands_bare_variables(&self) -> bool {
        self.id == "gemini"
    }

    /// Whether an entry's `PATH` is added to the client's own, instead of replacing it.
    pub fn appends_to_path(&self) -> bool {
        self.id == "vscode"
    }

    /// Whether its entries say `"type": "stdio"`.
    pub fn names_the_transport(&self) -> bool {
        matches!(self.id, "claude-code" | "vscode")
    }
}

impl Root {
    pub fn directory(self, project: &Path) -> Result<PathBuf> {
        let home = || std::env::home_dir().context("HOME is not set");
        match self {
            Home => home(),
            Xdg if cfg!(target_os = "macos") => Ok(home()?.join(".config")),
            Settings | Xdg => crate::directories::os_config_root(),
            Project => Ok(project.to_owned()),
        }
    }
}
