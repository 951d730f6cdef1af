//! The table, and the questions that its users ask of it.

use std::collections::BTreeSet;

use crate::place::Holds::{self, Code, Devices, Keys, Programs, Settings, Sockets, Store};
use crate::place::Place;
use crate::spelling::{Start, split};
use crate::{clients, tools};

/// The rows that no other code names. They come first, so that a refusal names a directory before a file in it.
#[rustfmt::skip]
const PLACES: &[Place] = &[
    Place { name: "mcp-warden's config and key file", holds: &[Store], paths: &[
        "{xdg}/mcp-warden", "{settings}/io.mcp-warden.mcp-warden", "$XDG_STATE_HOME/mcp-warden",
        "~/.local/state/mcp-warden",
    ] },
    Place { name: "what mcp-warden keeps for confined projects", holds: &[Store], paths: &[
        "$XDG_DATA_HOME/mcp-warden", "~/.local/share/mcp-warden",
    ] },
    Place { name: "SSH's keys", holds: &[Keys], paths: &[
        "~/.ssh", "**/id_dsa", "**/id_ecdsa", "**/id_ecdsa_sk", "**/id_ed25519", "**/id_ed25519_sk", "**/id_rsa",
    ] },
    Place { name: "keyrings and password managers", holds: &[Keys], paths: &[
        "~/.gnupg", "$GNUPGHOME", "~/.password-store", "$PASSWORD_STORE_DIR", "~/.local/share/keyrings",
        "$XDG_DATA_HOME/keyrings", "~/.local/share/kwalletd", "$XDG_DATA_HOME/kwalletd", "~/.pki", "{xdg}/op",
        "{xdg}/sops", "$SOPS_AGE_KEY_FILE", "~/.vault-token", "**/keyrings", "**/kwalletd", "**/*.keyring",
        "**/*.kwl",
    ] },
    Place { name: "the X server's cookie", holds: &[Keys], paths: &["~/.Xauthority", "$XAUTHORITY"] },
    Place { name: "the logins of clouds and services", holds: &[Keys], paths: &[
        "~/.aws", "$AWS_WEB_IDENTITY_TOKEN_FILE", "~/.azure", "~/.oci", "~/.s3cfg", "~/.boto", "~/.config/gcloud",
        "$CLOUDSDK_CONFIG", "$GOOGLE_APPLICATION_CREDENTIALS", "~/.kube", "~/.docker", "$DOCKER_CONFIG",
        "~/.terraform.d", "~/.terraformrc", "{xdg}/rclone", "{xdg}/stripe", "{xdg}/doctl", "~/.mylogin.cnf",
    ] },
    Place { name: "the logins of git's hosts", holds: &[Keys], paths: &[
        "{xdg}/gh", "$GH_CONFIG_DIR", "{xdg}/glab-cli", "$GLAB_CONFIG_DIR", "{xdg}/hub", "{xdg}/tea",
        "{xdg}/github-copilot",
    ] },
    Place { name: "the logins of package registries", holds: &[Keys], paths: &[
        "{xdg}/pypoetry", "~/.local/share/uv/credentials", "~/.gem/credentials", "~/.m2/settings-security.xml",
    ] },
    Place { name: "Claude Code's state, of which a confined command gets a copy", holds: &[Keys], paths: &[
        "~/.claude.json",
    ] },
    Place { name: "browsers' cookies and shells' histories", holds: &[Keys], paths: &[
        "~/.mozilla", "{xdg}/google-chrome", "{xdg}/chromium", "~/.bash_history", "~/.zsh_history",
    ] },
    Place { name: "a project's variables", holds: &[Keys], paths: &[
        "./.env", "./.env.local", "**/*.env", "**/.env.*",
    ] },
    Place { name: "the system's keys", holds: &[Keys], paths: &[
        "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssl/private", "/etc/letsencrypt",
        "/etc/krb5.keytab", "/etc/ssh/ssh_host_rsa_key", "/etc/ssh/ssh_host_ecdsa_key",
        "/etc/ssh/ssh_host_ed25519_key", "/etc/wireguard", "/etc/NetworkManager/system-connections",
        "/etc/apt/auth.conf", "/etc/apt/auth.conf.d", "/etc/kubernetes", "/etc/rancher", "/run/secrets",
    ] },
    Place { name: "the sockets of the session, the system and containers", holds: &[Sockets], paths: &[
        "$XDG_RUNTIME_DIR", "/run/user", "/run/dbus", "/run/systemd/private", "$SSH_AUTH_SOCK", "/tmp/.X11-unix",
        "/run/docker.sock", "/run/containerd", "/run/podman", "/run/WSL", "/dev/pts",
    ] },
    Place { name: "further start-up files of shells", holds: &[Code], paths: &[
        "~/.zlogout", "$ZDOTDIR", "{xdg}/fish", "~/.cshrc", "~/.tcshrc", "~/.kshrc",
    ] },
    Place { name: "what a login or a desktop starts", holds: &[Code], paths: &[
        "~/.xprofile", "~/.xinitrc", "~/.pam_environment", "~/.forward", "{xdg}/autostart", "{xdg}/systemd",
        "{xdg}/environment.d", "~/.local/share/systemd", "~/.local/share/dbus-1", "~/.local/share/applications",
        "**/autostart", "**/environment.d", "**/systemd/user",
    ] },
    Place { name: "who may log in", holds: &[Code], paths: &[
        "~/.rhosts", "~/.k5login", "**/authorized_keys", "**/authorized_keys2", "**/administrators_authorized_keys",
    ] },
    Place { name: "git's hooks and aliases", holds: &[Code], paths: &[
        "~/.gitconfig", "{xdg}/git", "**/.git", "./.husky", "./.githooks", "./.pre-commit-config.yaml",
        "./lefthook.yml",
    ] },
    Place { name: "what an editor runs in a project", holds: &[Code], paths: &[
        "./.vscode", "./.idea", "./.zed", "./.cursor", "./.devcontainer", "./.devcontainer.json",
    ] },
    Place { name: "what a shell runs on entering a project", holds: &[Code, Settings], paths: &[
        "./.envrc", "./mise.toml", "./.mise.toml",
    ] },
    Place { name: "what an agent runs in a project", holds: &[Code], paths: &[
        "./.claude/settings.json", "./.claude/settings.local.json", "./.claude/hooks", "./.claude/commands",
        "./.claude/agents", "./.claude/skills", "./.codex", "./.continue", "./.devin", "./.gemini", "./.opencode",
        "./.clinerules/hooks", "./.github/hooks", "./.windsurf/hooks.json",
    ] },
    Place { name: "the user's programs", holds: &[Programs], paths: &["~/bin", "~/.local/bin", "~/.cargo/bin"] },
    Place { name: "the system", holds: &[Programs], paths: &[
        "/bin", "/sbin", "/lib", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/local/bin", "/boot", "/etc",
        "/private/etc", "/proc", "/sys", "/var/spool/cron",
    ] },
    Place { name: "agents' own directories", holds: &[Settings], paths: &[
        "~/.claude", "~/.cline", "~/.codeium", "~/.codex", "~/.continue", "~/.copilot", "~/.cursor", "~/.gemini",
    ] },
    Place { name: "the logins that agents need themselves", holds: &[Settings], paths: &[
        "~/.claude/.credentials.json", "$CLAUDE_CONFIG_DIR/.credentials.json", "~/.claude/settings.json",
        "~/.codex/auth.json", "$CODEX_HOME/auth.json", "~/.gemini/oauth_creds.json",
        "$GEMINI_CLI_HOME/.gemini/oauth_creds.json", "~/.gemini/.env", "$GEMINI_CLI_HOME/.gemini/.env",
    ] },
    Place { name: "devices and running services", holds: &[Devices], paths: &["/dev", "/run"] },
];

/// Every path of the table, with what it holds.
fn paths() -> impl Iterator<Item = (&'static str, &'static [Holds])> {
    let rows = PLACES.iter().chain(&tools::ALL);
    let of_rows = rows.flat_map(|place| place.paths.iter().map(|path| (*path, place.holds)));
    let of_clients = clients::ALL.iter().flat_map(|files| files.iter()).map(|file| (file.spelled(), clients::HOLDS));
    of_rows.chain(of_clients)
}

/// The spelled paths of the places that hold any of `wanted`.
pub fn holding(wanted: &[Holds]) -> impl Iterator<Item = &'static str> {
    paths().filter(|(_, holds)| holds.iter().any(|held| wanted.contains(held))).map(|(path, _)| path)
}

/// The places that are at the same absolute path for every user.
pub fn system_paths() -> impl Iterator<Item = &'static str> {
    paths().map(|(path, _)| path).filter(|path| split(path).0 == Start::Root)
}

/// The variables that move a place out of the home directory.
pub fn variables() -> BTreeSet<&'static str> {
    let variable_of = |(path, _)| match split(path).0 {
        Start::Variable(name) => Some(name),
        Start::Xdg | Start::Settings => Some("XDG_CONFIG_HOME"),
        Start::Root | Start::Home | Start::Project | Start::Anywhere => None,
    };
    paths().filter_map(variable_of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_path_is_spelled_as_documented() {
        for (path, holds) in paths() {
            let (start, rest) = split(path);
            let is_variable = matches!(start, Start::Variable(_));
            assert_eq!(is_variable, path.starts_with('$'), "{path}");
            assert!(is_variable || !rest.is_empty(), "{path}");
            assert!(!holds.is_empty() && !rest.contains("//") && !rest.contains(".."), "{path}");
        }
    }

    #[test]
    fn transfers_follow_every_variable_that_the_sandbox_or_scan_follows() {
        let expected = "XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_CACHE_HOME XDG_RUNTIME_DIR AWS_CONFIG_FILE \
            AWS_SHARED_CREDENTIALS_FILE CARGO_HOME CLAUDE_CONFIG_DIR CLINE_DATA_DIR CLINE_DIR \
            CLINE_MCP_SETTINGS_PATH CODEX_HOME CONTINUE_GLOBAL_DIR COPILOT_HOME DOCKER_CONFIG \
            FLATPAK_XDG_CONFIG_HOME GEMINI_CLI_HOME GH_CONFIG_DIR GIT_CONFIG_GLOBAL GLAB_CONFIG_DIR GNUPGHOME \
            HF_HOME HF_TOKEN_PATH KUBECONFIG NETRC NPM_CONFIG_USERCONFIG OPENCODE_CONFIG OPENCODE_CONFIG_DIR \
            PASSWORD_STORE_DIR PGPASSFILE PIP_CONFIG_FILE REGISTRY_AUTH_FILE VSCODE_APPDATA VSCODE_PORTABLE \
            ZDOTDIR npm_config_userconfig AWS_WEB_IDENTITY_TOKEN_FILE CLOUDSDK_CONFIG \
            GOOGLE_APPLICATION_CREDENTIALS SOPS_AGE_KEY_FILE SSH_AUTH_SOCK UV_CONFIG_FILE XAUTHORITY GOENV \
            GRADLE_USER_HOME";
        assert_eq!(variables(), expected.split_whitespace().collect());
    }

    #[test]
    fn transfers_avoid_the_parts_of_the_system_that_the_sandbox_protects() {
        for path in "/etc /private/etc /proc /sys /dev /run /boot /usr/bin /var/spool/cron /etc/shadow".split(' ') {
            assert!(system_paths().any(|known| known == path), "{path}");
        }
    }
}
