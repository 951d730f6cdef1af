//! The keys of an SSH preset.

use std::collections::BTreeMap;

use super::keys::Keys;
use super::preset::{Approval, Target};
use crate::limits;
use crate::policy::{Allow, NamedCommand, Parameter, SftpRules, SshRules};

pub(super) const KEYS: &[&str] = &[
    "host",
    "port",
    "user",
    "secret",
    "passphrase_secret",
    "known_hosts",
    "jump",
    "allowed_commands",
    "commands",
    "expose_as_tools",
    "max_output_bytes",
    "allow_sftp",
    "sftp_allowed_paths",
    "allowed_local_paths",
];

/// Whom to log in as, and where.
#[derive(Debug, Clone)]
pub struct Login {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub secret: String,
    /// The SSH preset to tunnel through.
    pub through: Option<String>,
}

#[derive(Debug, Clone)]
pub struct SshTarget {
    pub login: Login,
    pub passphrase_secret: Option<String>,
    pub known_hosts: String,
}

impl Login {
    pub(super) fn read(keys: &mut Keys, default_port: u16, tunnel_key: &str) -> Result<Self, String> {
        let host = keys.required::<String>("host")?.trim().trim_matches(['[', ']']).to_owned();
        let is_name =
            !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        let is_socket = host.starts_with('/') && default_port == 5432;
        if !is_name && !is_socket && host.parse::<std::net::IpAddr>().is_err() {
            return Err(keys.problem("host", "must be a host's name or address, with no user or port"));
        }
        Ok(Self {
            host,
            port: keys.optional("port")?.unwrap_or(default_port),
            user: keys.required("user")?,
            secret: keys.secret("secret")?,
            through: keys.optional(tunnel_key)?,
        })
    }

    pub fn address(&self) -> String {
        format!("{}@{}:{}", self.user, self.host, self.port)
    }
}

pub(super) fn read(keys: &mut Keys, warnings: &mut Vec<String>) -> Result<(Allow, Target), String> {
    let target = SshTarget {
        login: Login::read(keys, 22, "jump")?,
        passphrase_secret: keys.optional_secret("passphrase_secret")?,
        known_hosts: keys.optional("known_hosts")?.unwrap_or_else(|| "~/.ssh/known_hosts".to_owned()),
    };
    let max_output_bytes = output_limit(keys)?;
    let (allow_sftp, remote, local) =
        (keys.or_default("allow_sftp")?, roots(keys, "sftp_allowed_paths")?, roots(keys, "allowed_local_paths")?);
    if allow_sftp && remote.is_empty() {
        warnings.push("it has no `sftp_allowed_paths`, so it refuses every transfer".to_owned());
    }
    let rules = SshRules {
        patterns: keys.patterns("allowed_commands")?,
        commands: keys.named_tables("commands", command)?,
        expose_as_tools: keys.or_default("expose_as_tools")?,
        max_output_bytes,
        sftp: allow_sftp
            .then(|| SftpRules { remote, local: crate::policy::LocalRules { roots: local, ..Default::default() } }),
    };
    Ok((Allow::Ssh(rules), Target::Ssh(target)))
}

fn output_limit(keys: &mut Keys) -> Result<Option<usize>, String> {
    Ok(keys.number("max_output_bytes", 1..=u64::MAX)?.map(|bytes| bytes.min(limits::OUTPUT_BYTES as u64) as usize))
}

fn roots(keys: &mut Keys, key: &str) -> Result<Vec<String>, String> {
    let roots: Vec<String> = keys.or_default(key)?;
    let is_anchored = |root: &String| root.starts_with('/') || (key == "allowed_local_paths" && root.starts_with("~/"));
    if !roots.iter().all(|root| is_anchored(root) && !root.split('/').any(|part| part == "..")) {
        return Err(keys.problem(key, "may hold only absolute paths, with no `..`"));
    }
    Ok(roots)
}

fn command(name: String, mut keys: Keys) -> Result<NamedCommand, String> {
    keys.only(&["description", "template", "approval", "max_output_bytes", "params"])?;
    let mut parameters = BTreeMap::new();
    if let Some(mut all) = keys.table("params")? {
        for name in all.names() {
            let parameter = all.table(&name)?.map(parameter).transpose()?;
            parameters.extend(parameter.map(|parameter| (name, parameter)));
        }
    }
    let command = NamedCommand {
        name,
        description: keys.or_default("description")?,
        template: keys.required("template")?,
        approval: keys.word("approval", &Approval::WORDS)?,
        max_output_bytes: output_limit(&mut keys)?,
        parameters,
    };
    command.check_template().map_err(|problem| keys.problem("template", problem))?;
    Ok(command)
}

fn parameter(mut keys: Keys) -> Result<Parameter, String> {
    keys.only(&["type", "description", "pattern", "min", "max", "values"])?;
    keys.optional::<String>("description")?;
    let parameter = match keys.required_word("type", &["string", "path", "int", "enum"].map(|word| (word, word)))? {
        "string" => Parameter::String { pattern: keys.pattern("pattern")? },
        "path" => Parameter::Path { pattern: keys.pattern("pattern")? },
        "int" => Parameter::Int { min: keys.optional("min")?, max: keys.optional("max")? },
        _ => Parameter::Enum { values: keys.required("values")? },
    };
    keys.names().first().map_or(Ok(parameter), |key| Err(keys.problem(key, "does not go with this `type`")))
}
