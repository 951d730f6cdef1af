//! The clients that we know, and how each lists its servers.

use std::path::Path;

use places::clients::{self as files, File};
use serde_json::Value;

pub struct Client {
    /// The client's name on the command line.
    pub id: &'static str,
    pub label: &'static str,
    /// The paths of keys that hold servers. `*` stands for every key. `install` uses the first path.
    pub keys: &'static [&'static [&'static str]],
    /// `install` takes the first file that it can use.
    pub files: &'static [File],
}

const USUAL_KEYS: &[&[&str]] = &[&["mcpServers"]];
/// Where VS Code keeps servers in `mcp.json`, in `settings.json` and in `devcontainer.json`.
const VS_CODE_KEYS: &[&[&str]] = &[&["servers"], &["mcp", "servers"], &["customizations", "vscode", "mcp", "servers"]];

#[rustfmt::skip]
pub const CLIENTS: [Client; 14] = [
    Client { id: "claude-code", label: "Claude Code", keys: &[&["mcpServers"], &["projects", "*", "mcpServers"]], files: files::CLAUDE_CODE },
    Client { id: "claude-desktop", label: "Claude Desktop", keys: USUAL_KEYS, files: files::CLAUDE_DESKTOP },
    Client { id: "cursor", label: "Cursor", keys: USUAL_KEYS, files: files::CURSOR },
    Client { id: "cline", label: "Cline", keys: USUAL_KEYS, files: files::CLINE },
    Client { id: "codex", label: "Codex", keys: &[&["mcp_servers"]], files: files::CODEX },
    Client { id: "continue", label: "Continue", keys: &[&["mcpServers"], &["experimental", "modelContextProtocolServers"]], files: files::CONTINUE },
    Client { id: "copilot", label: "Copilot CLI", keys: USUAL_KEYS, files: files::COPILOT },
    Client { id: "devin", label: "Devin", keys: USUAL_KEYS, files: files::DEVIN },
    Client { id: "vscode", label: "VS Code", keys: VS_CODE_KEYS, files: files::VSCODE },
    Client { id: "vscode-insiders", label: "VS Code Insiders", keys: VS_CODE_KEYS, files: files::VSCODE_INSIDERS },
    Client { id: "windsurf", label: "Windsurf", keys: USUAL_KEYS, files: files::WINDSURF },
    Client { id: "zed", label: "Zed", keys: &[&["context_servers"]], files: files::ZED },
    Client { id: "gemini", label: "Gemini CLI", keys: USUAL_KEYS, files: files::GEMINI },
    Client { id: "opencode", label: "OpenCode", keys: &[&["mcp", "servers"], &["mcp"]], files: files::OPENCODE },
];

impl Client {
    /// Whether the client fills in `$NAME`, and not only `${NAME}`.
    pub fn expands_bare_variables(&self) -> bool {
        matches!(self.id, "gemini" | "copilot")
    }

    /// Whether an entry's `PATH` is added to the client's own, instead of replacing it.
    pub fn appends_to_path(&self) -> bool {
        self.is_vs_code()
    }

    /// Whether the client's entries say `"type": "stdio"`.
    pub fn names_the_transport(&self) -> bool {
        self.is_vs_code() || matches!(self.id, "claude-code" | "copilot")
    }

    /// Whether the client takes, or once took, a `url` with no `type` for the old SSE transport.
    pub fn defaults_to_sse(&self) -> bool {
        matches!(self.id, "cline" | "gemini")
    }

    pub fn is_opencode(&self) -> bool {
        self.id == "opencode"
    }

    pub fn is_vs_code(&self) -> bool {
        matches!(self.id, "vscode" | "vscode-insiders")
    }

    pub fn is_copilot(&self) -> bool {
        self.id == "copilot"
    }
}

/// Copilot CLI also takes a project's file whose servers are at the top, with no `mcpServers` around them.
pub fn has_servers_at_the_top(path: &Path, tree: &Value) -> bool {
    let is_copilots = path.ends_with(".mcp.json") || path.ends_with(".github/mcp.json");
    let is_server = |value: &Value| value["command"].is_string() || value["url"].is_string();
    is_copilots && tree["mcpServers"].is_null() && tree.as_object().is_some_and(|top| top.values().any(is_server))
}

/// The key below which an entry says how its server is reached, if there is such a key. Cline 4 and Continue write one.
pub fn nesting(entry: &Value) -> Option<&'static str> {
    entry["transport"].is_object().then_some("transport")
}
