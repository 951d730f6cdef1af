//! The command-line tools that we know, and how each keeps its keys.

use clients::document::Format::{Json, Toml, Yaml};
use places::tools;

use super::advice;
use super::formats::Form;
use super::stored::StoredKey;

pub struct Tool {
    pub label: &'static str,
    /// The paths of a row in the table of sensitive places.
    pub files: &'static [&'static str],
    pub form: Form,
    advice: &'static str,
    /// Replaces `advice` for a key that is for one of these hosts.
    advice_by_host: &'static [(&'static str, &'static str)],
}

const FORGES: &[(&str, &str)] = &[("github.com", advice::GIT_AT_GITHUB), ("gitlab.com", advice::GIT_AT_GITLAB)];
const CARGO_TOKENS: Form = Form::Tree(Toml, &["token", "secret-key"]);
const REGISTRY_LOGINS: Form = Form::Tree(Json, &["auth", "password", "identitytoken", "registrytoken"]);

#[rustfmt::skip]
pub const TOOLS: [Tool; 19] = [
    Tool { label: "netrc", form: Form::Netrc, advice: advice::NETRC, advice_by_host: FORGES,
        files: tools::NETRC.paths },
    Tool { label: "git", form: Form::Urls, advice: advice::GIT, advice_by_host: FORGES,
        files: tools::GIT_CREDENTIALS.paths },
    Tool { label: "git", form: Form::GitConfig, advice: advice::GIT, advice_by_host: FORGES,
        files: tools::GIT_CONFIG.paths },
    Tool { label: "gh", form: Form::Tree(Yaml, &["oauth_token"]),
        advice: advice::GH_ENTERPRISE, advice_by_host: &[("github.com", advice::GH)],
        files: tools::GH.paths },
    Tool { label: "glab", form: Form::Tree(Yaml, &["token", "job_token", "oauth2_refresh_token"]),
        advice: advice::GLAB, advice_by_host: &[],
        files: tools::GLAB.paths },
    Tool { label: "aws", form: Form::Ini(&["aws_secret_access_key", "aws_session_token", "aws_security_token"]),
        advice: advice::AWS, advice_by_host: &[],
        files: tools::AWS.paths },
    Tool { label: "npm", form: Form::Ini(&["_authToken", "_auth", "_password"]), advice: advice::NPM, advice_by_host: &[],
        files: tools::NPM.paths },
    Tool { label: "Yarn", form: Form::Tree(Yaml, &["npmAuthToken", "npmAuthIdent"]), advice: advice::NPM, advice_by_host: &[],
        files: tools::YARN.paths },
    Tool { label: "twine", form: Form::PythonIni(&["password"]), advice: advice::TWINE, advice_by_host: &[],
        files: tools::TWINE.paths },
    Tool { label: "pip", form: Form::Ini(&[]), advice: advice::PIP, advice_by_host: &[],
        files: tools::PIP.paths },
    Tool { label: "cargo", form: CARGO_TOKENS, advice: advice::CARGO, advice_by_host: &[],
        files: tools::CARGO_CREDENTIALS.paths },
    Tool { label: "cargo", form: CARGO_TOKENS, advice: advice::CARGO, advice_by_host: &[],
        files: tools::CARGO_CONFIG.paths },
    Tool { label: "Hugging Face", form: Form::Whole, advice: advice::HUGGING_FACE, advice_by_host: &[],
        files: tools::HUGGING_FACE_TOKEN.paths },
    Tool { label: "Hugging Face", form: Form::Ini(&["hf_token"]), advice: advice::HUGGING_FACE, advice_by_host: &[],
        files: tools::HUGGING_FACE_TOKENS.paths },
    Tool { label: "Docker", form: REGISTRY_LOGINS, advice: advice::DOCKER, advice_by_host: &[],
        files: tools::DOCKER.paths },
    Tool { label: "Podman", form: REGISTRY_LOGINS, advice: advice::PODMAN, advice_by_host: &[],
        files: tools::PODMAN.paths },
    Tool { label: "kubectl", advice: advice::KUBECTL, advice_by_host: &[],
        form: Form::Tree(Yaml, &["token", "password", "client-key-data", "client-secret",
            "access-token", "id-token", "refresh-token"]),
        files: tools::KUBECTL.paths },
    Tool { label: "PostgreSQL", form: Form::Pgpass, advice: advice::DATABASE, advice_by_host: &[],
        files: tools::POSTGRESQL.paths },
    Tool { label: "MySQL", form: Form::Ini(&["password"]), advice: advice::DATABASE, advice_by_host: &[],
        files: tools::MYSQL.paths },
];

impl Tool {
    pub fn advice_for(&self, stored: &StoredKey) -> &'static str {
        if let Some(advice) = stored.own_advice {
            return advice;
        }
        let host = stored.host.as_deref();
        let for_host = self.advice_by_host.iter().find(|(known, _)| Some(*known) == host);
        for_host.map_or(self.advice, |(_, advice)| advice)
    }
}
