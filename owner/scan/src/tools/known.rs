//! The command-line tools that we know, and where each keeps its keys.

use clients::document::Format::{Json, Toml, Yaml};

use super::advice;
use super::formats::Form;
use super::stored::Stored;

pub struct Tool {
    pub label: &'static str,
    /// Spelled as `clients/place.rs` says.
    pub files: &'static [&'static str],
    pub form: Form,
    advice: &'static str,
    /// For a key that is for one of these hosts.
    advice_by_host: &'static [(&'static str, &'static str)],
}

const FORGES: &[(&str, &str)] = &[("github.com", advice::GIT_AT_GITHUB), ("gitlab.com", advice::GIT_AT_GITLAB)];
const REGISTRY_LOGINS: Form = Form::Tree(Json, &["auth", "password", "identitytoken", "registrytoken"]);

#[rustfmt::skip]
pub const TOOLS: [Tool; 18] = [
    Tool { label: "netrc", form: Form::Netrc, advice: advice::NETRC, advice_by_host: FORGES,
        files: &["$NETRC", "~/.netrc", "~/_netrc"] },
    Tool { label: "git", form: Form::Urls, advice: advice::GIT, advice_by_host: FORGES,
        files: &["~/.git-credentials", "{xdg}/git/credentials"] },
    Tool { label: "git", form: Form::GitConfig, advice: advice::GIT, advice_by_host: FORGES,
        files: &["$GIT_CONFIG_GLOBAL", "~/.gitconfig", "{xdg}/git/config", "./.git/config"] },
    Tool { label: "gh", form: Form::Tree(Yaml, &["oauth_token"]),
        advice: advice::GH_ENTERPRISE, advice_by_host: &[("github.com", advice::GH)],
        files: &["$GH_CONFIG_DIR/hosts.yml", "{xdg}/gh/hosts.yml", "~/.config/gh/hosts.yml"] },
    Tool { label: "glab", form: Form::Tree(Yaml, &["token", "job_token", "oauth2_refresh_token"]),
        advice: advice::GLAB, advice_by_host: &[],
        files: &["$GLAB_CONFIG_DIR/config.yml", "~/.config/glab-cli/config.yml", "{xdg}/glab-cli/config.yml",
            "{settings}/glab-cli/config.yml", "./.git/glab-cli/config.yml"] },
    Tool { label: "aws", form: Form::Ini(&["aws_secret_access_key", "aws_session_token", "aws_security_token"]),
        advice: advice::AWS, advice_by_host: &[],
        files: &["$AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", "$AWS_CONFIG_FILE", "~/.aws/config"] },
    Tool { label: "npm", form: Form::Ini(&["_authToken", "_auth", "_password"]), advice: advice::NPM, advice_by_host: &[],
        files: &["$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig", "~/.npmrc", "./.npmrc"] },
    Tool { label: "Yarn", form: Form::Tree(Yaml, &["npmAuthToken", "npmAuthIdent"]), advice: advice::NPM, advice_by_host: &[],
        files: &["~/.yarnrc.yml", "./.yarnrc.yml"] },
    Tool { label: "twine", form: Form::PythonIni(&["password"]), advice: advice::TWINE, advice_by_host: &[],
        files: &["~/.pypirc"] },
    Tool { label: "pip", form: Form::Ini(&[]), advice: advice::PIP, advice_by_host: &[],
        files: &["$PIP_CONFIG_FILE", "{xdg}/pip/pip.conf", "{settings}/pip/pip.conf", "~/.pip/pip.conf"] },
    Tool { label: "cargo", form: Form::Tree(Toml, &["token", "secret-key"]), advice: advice::CARGO, advice_by_host: &[],
        files: &["$CARGO_HOME/credentials.toml", "$CARGO_HOME/credentials", "$CARGO_HOME/config.toml",
            "~/.cargo/credentials.toml", "~/.cargo/credentials", "~/.cargo/config.toml", "./.cargo/config.toml"] },
    Tool { label: "Hugging Face", form: Form::Whole, advice: advice::HUGGING_FACE, advice_by_host: &[],
        files: &["$HF_TOKEN_PATH", "$HF_HOME/token", "$XDG_CACHE_HOME/huggingface/token", "~/.cache/huggingface/token"] },
    Tool { label: "Hugging Face", form: Form::Ini(&["hf_token"]), advice: advice::HUGGING_FACE, advice_by_host: &[],
        files: &["$HF_HOME/stored_tokens", "$XDG_CACHE_HOME/huggingface/stored_tokens", "~/.cache/huggingface/stored_tokens"] },
    Tool { label: "Docker", form: REGISTRY_LOGINS, advice: advice::DOCKER, advice_by_host: &[],
        files: &["$DOCKER_CONFIG/config.json", "~/.docker/config.json"] },
    Tool { label: "Podman", form: REGISTRY_LOGINS, advice: advice::PODMAN, advice_by_host: &[],
        files: &["$REGISTRY_AUTH_FILE", "$XDG_RUNTIME_DIR/containers/auth.json", "{xdg}/containers/auth.json"] },
    Tool { label: "kubectl", advice: advice::KUBECTL, advice_by_host: &[],
        form: Form::Tree(Yaml, &["token", "password", "client-key-data", "client-secret",
            "access-token", "id-token", "refresh-token"]),
        files: &["$KUBECONFIG", "~/.kube/config"] },
    Tool { label: "PostgreSQL", form: Form::Pgpass, advice: advice::DATABASE, advice_by_host: &[],
        files: &["$PGPASSFILE", "~/.pgpass"] },
    Tool { label: "MySQL", form: Form::Ini(&["password"]), advice: advice::DATABASE, advice_by_host: &[],
        files: &["~/.my.cnf"] },
];

impl Tool {
    pub fn advice_for(&self, stored: &Stored) -> &'static str {
        if let Some(advice) = stored.own_advice {
            return advice;
        }
        let host = stored.host.as_deref();
        let for_host = self.advice_by_host.iter().find(|(known, _)| Some(*known) == host);
        for_host.map_or(self.advice, |(_, advice)| advice)
    }
}
