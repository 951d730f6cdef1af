//! The clients that we know, and where each keeps its servers.

use std::path::Path;

use serde_json::Value;

use self::File::{IfThere, Main, Other};

/// A file's place, spelled as `place.rs` says. `scan` reads them all, since a key stays in a file that is out of use.
#[derive(Clone, Copy)]
pub enum File {
    /// `install` uses it, unless its variable is not set.
    Main(&'static str),
    /// `install` uses it if it exists.
    IfThere(&'static str),
    /// `install` never uses it.
    Other(&'static str),
}

pub struct Client {
    /// As `install` takes it.
    pub id: &'static str,
    pub label: &'static str,
    /// The paths of keys that hold servers. `*` stands for every key, and `install` uses the first.
    pub keys: &'static [&'static [&'static str]],
    /// `install` takes the first that it can use.
    pub files: &'static [File],
}

const USUAL: &[&[&str]] = &[&["mcpServers"]];
/// In `mcp.json`, in `settings.json` and in `devcontainer.json`.
const OF_VS_CODE: &[&[&str]] = &[&["servers"], &["mcp", "servers"], &["customizations", "vscode", "mcp", "servers"]];

#[rustfmt::skip]
pub const CLIENTS: [Client; 14] = [
    Client { id: "claude-code", label: "Claude Code", keys: &[&["mcpServers"], &["projects", "*", "mcpServers"]], files: &[
        // An early version's file comes first for as long as it exists.
        IfThere("$CLAUDE_CONFIG_DIR/.config.json"),
        Main("$CLAUDE_CONFIG_DIR/.claude.json"),
        IfThere("~/.claude/.config.json"),
        Main("~/.claude.json"),
        Main("./.mcp.json"),
    ] },
    Client { id: "claude-desktop", label: "Claude Desktop", keys: USUAL, files: &[
        Main("{settings}/Claude/claude_desktop_config.json"),
    ] },
    Client { id: "cursor", label: "Cursor", keys: USUAL, files: &[
        Main("~/.cursor/mcp.json"),
        Main("./.cursor/mcp.json"),
    ] },
    Client { id: "cline", label: "Cline", keys: USUAL, files: &[
        Main("$CLINE_MCP_SETTINGS_PATH"),
        Main("$CLINE_DATA_DIR/settings/cline_mcp_settings.json"),
        Main("$CLINE_DIR/data/settings/cline_mcp_settings.json"),
        // Cline 4 copies Cline 3's file once, and never reads it again.
        IfThere("~/.cline/data/settings/cline_mcp_settings.json"),
        IfThere("{settings}/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"),
        Main("~/.cline/data/settings/cline_mcp_settings.json"),
        Other("{settings}/Code - Insiders/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"),
        Other("{settings}/Cursor/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"),
        Other("~/.vscode-server/data/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"),
    ] },
    Client { id: "codex", label: "Codex", keys: &[&["mcp_servers"]], files: &[
        Main("$CODEX_HOME/config.toml"),
        Main("~/.codex/config.toml"),
        Main("./.codex/config.toml"),
    ] },
    Client { id: "continue", label: "Continue", keys: &[&["mcpServers"], &["experimental", "modelContextProtocolServers"]], files: &[
        Main("$CONTINUE_GLOBAL_DIR/mcpServers/"),
        Other("$CONTINUE_GLOBAL_DIR/config.yaml"),
        Other("$CONTINUE_GLOBAL_DIR/config.json"),
        Main("~/.continue/mcpServers/"),
        Other("~/.continue/config.yaml"),
        Other("~/.continue/config.json"),
        Main("./.continue/mcpServers/"),
    ] },
    Client { id: "copilot", label: "Copilot CLI", keys: USUAL, files: &[
        Main("$COPILOT_HOME/mcp-config.json"),
        Main("~/.copilot/mcp-config.json"),
        Other("$XDG_CONFIG_HOME/.copilot/mcp-config.json"),
        // It hides the next one.
        IfThere("./.mcp.json"),
        Main("./.github/mcp.json"),
    ] },
    Client { id: "devin", label: "Devin", keys: USUAL, files: &[
        Main("{xdg}/devin/mcp_config.json"),
        Other("{xdg}/devin/config.json"),
        Other("~/.config/devin/mcp_config.json"),
        Other("~/.config/devin/config.json"),
        Main("./.devin/mcp_config.json"),
        Other("./.devin/mcp_config.local.json"),
        Other("./.devin/config.json"),
        Other("./.devin/config.local.json"),
    ] },
    Client { id: "vscode", label: "VS Code", keys: OF_VS_CODE, files: &[
        Main("$VSCODE_PORTABLE/user-data/User/mcp.json"),
        Other("$VSCODE_PORTABLE/user-data/User/profiles/*/mcp.json"),
        Main("$VSCODE_APPDATA/Code/User/mcp.json"),
        Other("$VSCODE_APPDATA/Code/User/profiles/*/mcp.json"),
        Main("{settings}/Code/User/mcp.json"),
        Other("{settings}/Code/User/profiles/*/mcp.json"),
        Other("{settings}/Code/User/settings.json"),
        Other("~/.vscode-server/data/User/mcp.json"),
        Main("./.vscode/mcp.json"),
        Other("./.devcontainer/devcontainer.json"),
    ] },
    Client { id: "vscode-insiders", label: "VS Code Insiders", keys: OF_VS_CODE, files: &[
        Main("$VSCODE_PORTABLE/user-data/User/mcp.json"),
        Main("$VSCODE_APPDATA/Code - Insiders/User/mcp.json"),
        Other("$VSCODE_APPDATA/Code - Insiders/User/profiles/*/mcp.json"),
        Main("{settings}/Code - Insiders/User/mcp.json"),
        Other("{settings}/Code - Insiders/User/profiles/*/mcp.json"),
        Other("{settings}/Code - Insiders/User/settings.json"),
        Other("~/.vscode-server-insiders/data/User/mcp.json"),
        Main("./.vscode/mcp.json"),
    ] },
    Client { id: "windsurf", label: "Windsurf", keys: USUAL, files: &[
        Main("~/.codeium/windsurf/mcp_config.json"),
    ] },
    Client { id: "zed", label: "Zed", keys: &[&["context_servers"]], files: &[
        Main("$FLATPAK_XDG_CONFIG_HOME/zed/settings.json"),
        Main(if cfg!(target_os = "macos") { "~/.config/zed/settings.json" } else { "{xdg}/zed/settings.json" }),
        Main("./.zed/settings.json"),
    ] },
    Client { id: "gemini", label: "Gemini CLI", keys: USUAL, files: &[
        Main("$GEMINI_CLI_HOME/.gemini/settings.json"),
        Main("~/.gemini/settings.json"),
        Main("./.gemini/settings.json"),
    ] },
    Client { id: "opencode", label: "OpenCode", keys: &[&["mcp", "servers"], &["mcp"]], files: &[
        Other("$OPENCODE_CONFIG"),
        Other("$OPENCODE_CONFIG_DIR/opencode.json"),
        Other("$OPENCODE_CONFIG_DIR/opencode.jsonc"),
        Other("{xdg}/opencode/config.json"),
        Other("{xdg}/opencode/opencode.json"),
        Other("{xdg}/opencode/opencode.jsonc"),
        Other("./opencode.json"),
        Other("./opencode.jsonc"),
        Other("./.opencode/opencode.json"),
        Other("./.opencode/opencode.jsonc"),
    ] },
];

impl File {
    pub fn spelled(self) -> &'static str {
        let (Main(spelled) | IfThere(spelled) | Other(spelled)) = self;
        spelled
    }
}

impl Client {
    /// Whether it fills in `$NAME`, and not only `${NAME}`.
    pub fn expands_bare_variables(&self) -> bool {
        matches!(self.id, "gemini" | "copilot")
    }

    /// Whether an entry's `PATH` is added to the client's own, instead of replacing it.
    pub fn appends_to_path(&self) -> bool {
        self.is_vs_code()
    }

    /// Whether its entries say `"type": "stdio"`.
    pub fn names_the_transport(&self) -> bool {
        self.is_vs_code() || matches!(self.id, "claude-code" | "copilot")
    }

    /// Whether it takes, or once took, a `url` with no `type` for the old SSE transport.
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

/// The key below which an entry says how its server is reached, if it has one. Cline 4 and Continue write it.
pub fn nesting(entry: &Value) -> Option<&'static str> {
    entry["transport"].is_object().then_some("transport")
}
