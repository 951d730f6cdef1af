//! Places that hold credentials or run code, which no transfer may touch on either side.

use std::path::{Path, PathBuf};

/// Guarded wherever they are.
const GUARDED_NAMES: &[&str] = &[
    ".aws",
    ".azure",
    ".bash_aliases",
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".claude",
    ".claude.json",
    ".cline",
    ".codeium",
    ".codex",
    ".continue",
    ".copilot",
    ".cshrc",
    ".cursor",
    ".devcontainer",
    ".devin",
    ".docker",
    ".env",
    ".envrc",
    ".forward",
    ".gemini",
    ".git",
    ".git-credentials",
    ".gitconfig",
    ".gnupg",
    ".k5login",
    ".kshrc",
    ".kube",
    ".mcp.json",
    ".my.cnf",
    ".netrc",
    ".npmrc",
    ".opencode",
    ".pam_environment",
    ".password-store",
    ".pgpass",
    ".profile",
    ".pypirc",
    ".rhosts",
    ".ssh",
    ".tcshrc",
    ".vscode",
    ".xinitrc",
    ".xprofile",
    ".yarnrc.yml",
    ".zed",
    ".zlogin",
    ".zlogout",
    ".zprofile",
    ".zshenv",
    ".zshrc",
    "_netrc",
    "administrators_authorized_keys",
    "authorized_keys",
    "authorized_keys2",
    "id_dsa",
    "id_ecdsa",
    "id_ecdsa_sk",
    "id_ed25519",
    "id_ed25519_sk",
    "id_rsa",
    "opencode.json",
    "opencode.jsonc",
    // These lie in the XDG directories, whose variables most clients do not pass on to us.
    "autostart",
    "environment.d",
    "keyrings",
    "kwalletd",
];
const GUARDED_ENDINGS: [&str; 3] = [".env", ".keyring", ".kwl"];
/// A directory and a name in it, where neither is guarded alone.
const GUARDED_PAIRS: &[[&str; 2]] = &[
    [".cargo", "config.toml"],
    [".cargo", "credentials"],
    [".cargo", "credentials.toml"],
    [".github", "mcp.json"],
    ["systemd", "user"],
];

/// Variables that move programs' settings out of home's dotfiles. A test checks that all those of `scan` are here.
pub const SETTINGS_VARIABLES: [&str; 37] = [
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "XDG_CACHE_HOME",
    "XDG_RUNTIME_DIR",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "CARGO_HOME",
    "CLAUDE_CONFIG_DIR",
    "CLINE_DATA_DIR",
    "CLINE_DIR",
    "CLINE_MCP_SETTINGS_PATH",
    "CODEX_HOME",
    "CONTINUE_GLOBAL_DIR",
    "COPILOT_HOME",
    "DOCKER_CONFIG",
    "FLATPAK_XDG_CONFIG_HOME",
    "GEMINI_CLI_HOME",
    "GH_CONFIG_DIR",
    "GIT_CONFIG_GLOBAL",
    "GLAB_CONFIG_DIR",
    "GNUPGHOME",
    "HF_HOME",
    "HF_TOKEN_PATH",
    "KUBECONFIG",
    "NETRC",
    "NPM_CONFIG_USERCONFIG",
    "OPENCODE_CONFIG",
    "OPENCODE_CONFIG_DIR",
    "PASSWORD_STORE_DIR",
    "PGPASSFILE",
    "PIP_CONFIG_FILE",
    "REGISTRY_AUTH_FILE",
    "VSCODE_APPDATA",
    "VSCODE_PORTABLE",
    "ZDOTDIR",
    "npm_config_userconfig",
];

pub(crate) fn has_guarded_name(path: &Path) -> bool {
    let path = lower_case(path);
    // Windows drops dots and spaces at the end of a name.
    let names: Vec<&str> =
        path.iter().filter_map(|name| name.to_str()).map(|name| name.trim_end_matches(['.', ' '])).collect();
    let is_guarded = |name: &&str| {
        GUARDED_NAMES.contains(name)
            || name.starts_with(".env.")
            || GUARDED_ENDINGS.iter().any(|ending| name.ends_with(ending))
    };
    names.iter().any(is_guarded) || names.windows(2).any(|pair| GUARDED_PAIRS.iter().any(|guarded| pair == guarded))
}

/// The entry of `home` that `path` lies in, if programs keep their settings and start-up files there.
pub(crate) fn settings_in_home(path: &Path, home: &Path) -> Option<PathBuf> {
    let (path, home) = (lower_case(path), lower_case(home));
    let entry = path.strip_prefix(&home).ok()?.iter().next()?.to_str()?;
    let holds_settings = entry.starts_with('.') || matches!(entry, "library" | "bin");
    holds_settings.then(|| home.join(entry))
}

/// macOS and WSL's drives ignore letter case.
pub(crate) fn lies_in(path: &Path, place: &Path) -> bool {
    lower_case(path).starts_with(lower_case(place))
}

fn lower_case(path: &Path) -> PathBuf {
    PathBuf::from(path.to_string_lossy().to_lowercase())
}
