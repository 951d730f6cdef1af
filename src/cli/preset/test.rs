//! `preset test`: the policy function that broker and vault run, with nothing sent.

use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;
use policy::Approval;
use policy::{self, Allow, Request, SshRules};
use protocol::git::{Push, RefUpdate};
use protocol::operation::{Action, Direction, HttpCall, SqlCall, Transfer};
use protocol::program::ProgramCall;
use protocol::text::{shell_word, visible};
use serde::Serialize;
use serde_json::value::RawValue;
use vault::{Catalog, LoadedPreset};

use super::change::missing_secrets;
use crate::cli::values::Format;
use crate::context::Context;
use crate::output::{exit_code, warn, warn_of_each};

/// Say whether a preset would allow a call, and why. Nothing is sent. With no call, check the preset itself
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden preset test github GET /user/repos")]
pub struct Test {
    /// The preset
    name: String,
    /// An HTTP method
    #[arg(requires = "path", group = "call")]
    method: Option<String>,
    /// The path, with a query if you like
    path: Option<String>,
    /// The HTTP body, as JSON or text
    #[arg(long, value_name = "BODY", requires = "method")]
    body: Option<String>,
    /// A git fetch from this repository
    #[arg(long, value_name = "REPOSITORY", group = "call")]
    fetch: Option<String>,
    /// A git push of this branch or refs/tags/NAME. With a colon first it is deleted, and with a plus it is forced
    #[arg(long, num_args = 2, value_names = ["REPOSITORY", "REF"], group = "call")]
    push: Vec<String>,
    /// An SSH command
    #[arg(long, value_name = "LINE", group = "call")]
    command: Option<String>,
    /// A named SSH command
    #[arg(long, value_name = "NAME", group = "call")]
    run: Option<String>,
    /// A value for --run. Repeat it for several
    #[arg(long, value_name = "NAME=VALUE", requires = "run", value_parser = pair)]
    param: Vec<(String, String)>,
    /// A download
    #[arg(long, num_args = 2, value_names = ["REMOTE", "LOCAL"], group = "call")]
    get: Vec<String>,
    /// An upload
    #[arg(long, num_args = 2, value_names = ["REMOTE", "LOCAL"], group = "call")]
    put: Vec<String>,
    /// A named query
    #[arg(long, value_name = "NAME", groups = ["call", "statement"])]
    query: Option<String>,
    /// A statement for db_sql
    #[arg(long, value_name = "STATEMENT", groups = ["call", "statement"], allow_hyphen_values = true)]
    sql: Option<String>,
    /// How many parameters --query or --sql is given [default: 0]
    #[arg(long, value_name = "N", requires = "statement")]
    params: Option<u8>,
    /// The output's form
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Serialize)]
struct Verdict<'a> {
    preset: &'a str,
    tool: Option<&'a str>,
    allowed: bool,
    approval: Option<Approval>,
    approval_window_seconds: Option<u64>,
    reason: String,
}

/// Why a call is allowed, and with which approval.
struct Allowed {
    approval: Approval,
    because: String,
}

impl Test {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let catalog = Catalog::read(&context.home)?;
        let action = self.action(&catalog)?;
        warn_of_each(catalog.all_warnings());
        let loaded = catalog.find(&self.name);
        let preset = loaded.as_ref().ok().map(|loaded| &loaded.preset);
        let mut verdict = Verdict {
            preset: &self.name,
            tool: action.as_ref().map(Action::tool),
            allowed: false,
            approval: preset.map(|preset| preset.rules.approval),
            approval_window_seconds: preset.and_then(|preset| preset.window_seconds),
            reason: String::new(),
        };
        match loaded.clone().and_then(|loaded| judge(loaded, action.as_ref())) {
            Ok(Allowed { approval, because }) => {
                verdict.allowed = true;
                verdict.approval = Some(approval);
                verdict.reason = because;
            }
            Err(reason) => verdict.reason = reason,
        }
        match (self.format, verdict.approval) {
            (Format::Json, _) => println!("{}", serde_json::to_string_pretty(&verdict)?),
            (Format::Text, Some(approval)) if verdict.allowed => {
                println!("ALLOWED (approval: {approval}): {}", visible(&verdict.reason))
            }
            (Format::Text, _) => println!("REFUSED: {}", visible(&verdict.reason)),
        }
        if let Ok(loaded) = loaded {
            warn_of_store(context, loaded)?;
        }
        Ok(exit_code(verdict.allowed))
    }

    fn action(&self, catalog: &Catalog) -> Result<Option<Action>> {
        if let (Some(method), Some(path)) = (self.method.clone(), self.path.clone()) {
            let body: Option<Box<RawValue>> = self.body.as_ref().map(serde_json::value::to_raw_value).transpose()?;
            return Ok(Some(Action::Http(Box::new(HttpCall { method, path, body, ..HttpCall::default() }))));
        }
        if let Some(repository) = &self.fetch {
            return Ok(Some(git_call(repository, "git-upload-pack", None)));
        }
        if let [repository, name] = &self.push[..] {
            return Ok(Some(git_call(repository, "git-receive-pack", Some(push_of(name)))));
        }
        for (direction, paths) in [(Direction::Get, &self.get), (Direction::Put, &self.put)] {
            if let [remote, local] = paths.as_slice() {
                return Ok(Some(Action::Transfer(Transfer {
                    direction,
                    remote: remote.clone(),
                    local: local.clone(),
                })));
            }
        }
        if let Some(line) = self.command.clone() {
            return Ok(Some(Action::SshCommand { line }));
        }
        if let Some(command) = self.run.clone() {
            return Ok(Some(Action::SshNamedCommand { command, values: self.param.clone() }));
        }
        // Only the count is known, so each value is one that every type takes.
        let is_redis = catalog.get(&self.name).is_some_and(|loaded| loaded.preset.kind() == "redis");
        let any_value = RawValue::from_string(if is_redis { "0" } else { "null" }.to_owned())?;
        let values = vec![any_value; self.params.unwrap_or(0).into()];
        if let Some(sql) = self.sql.clone() {
            return Ok(Some(Action::Sql(SqlCall { sql, values, write: false })));
        }
        Ok(self.query.clone().map(|name| Action::Query { name, values, by_name: Vec::new() }))
    }
}

fn git_call(repository: &str, service: &str, push: Option<Push>) -> Action {
    Action::ProxiedHttp(Box::new(ProgramCall {
        method: "POST".to_owned(),
        target: format!("/{}.git/{service}", repository.strip_suffix(".git").unwrap_or(repository)),
        headers: vec![("content-type".to_owned(), format!("application/x-{service}-request"))],
        push,
        ..ProgramCall::default()
    }))
}

/// The commits are made up, so an update that moves its ref stands for a forced one.
fn push_of(given: &str) -> Push {
    let (name, new) = given.strip_prefix(':').map_or((given, "2"), |name| (name, "0"));
    let is_forced = name.starts_with('+');
    let name = name.strip_prefix('+').unwrap_or(name);
    let name = if name.starts_with("refs/") { name.to_owned() } else { format!("refs/heads/{name}") };
    // An ordinary push passes the same rules as one that creates its ref.
    let old = if is_forced || new == "0" { "1" } else { "0" };
    Push { updates: vec![RefUpdate { old: old.repeat(40), new: new.repeat(40), name }], ..Push::default() }
}

/// With no action, the preset itself is judged. The error is the reason for a refusal.
fn judge(loaded: &LoadedPreset, action: Option<&Action>) -> Result<Allowed, String> {
    let preset = &loaded.preset;
    let now = Timestamp::now();
    let Some(action) = action else {
        preset.rules.check_expiry(now)?;
        let reach: Vec<String> =
            preset.describe_reach().iter().map(|field| format!("{}: {}", field.label, field.value)).collect();
        let because = format!("the preset is valid. It {}. {}", preset.describe_trust(), reach.join(". "));
        let because = preset.without_keys(&because);
        return Ok(Allowed { approval: preset.rules.approval, because });
    };
    let checked = policy::check(&preset.rules, action, now).map_err(|refusal| refusal.reason)?;
    if let (Request::Transfer(transfer), Allow::Ssh(SshRules { sftp: Some(sftp), .. })) =
        (checked.request(), &preset.rules.allow)
        && std::path::Path::new(&transfer.local).parent().is_some_and(std::path::Path::exists)
    {
        desk::files::resolve(transfer.local.as_ref(), &sftp.local).map_err(|error| format!("{error:#}"))?;
    }
    if let Request::Program(request) = checked.request()
        && let Some(update) = request.unforced.first()
    {
        return Err(policy::GitRules::refusal_of_forced(preset.name(), update, None).reason);
    }
    Ok(Allowed { approval: checked.approval(), because: checked.because().to_owned() })
}

/// What would keep a real call from running as the policy says.
fn warn_of_store(context: &Context, loaded: &LoadedPreset) -> Result<()> {
    for secret in missing_secrets(context, &loaded.preset)? {
        warn(format!("calls fail while {}", policy::missing_secret(secret)));
    }
    if loaded.preset.needs_seal()
        && let Ok(admin) = context.admin()
        && let Ok(is_sealed) = admin.seal_checker()
        && !is_sealed(loaded)
    {
        warn(format!(
            "every call prompts until you run `mcp-warden preset confirm {}`",
            shell_word(loaded.preset.name())
        ));
    }
    Ok(())
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write it as NAME=VALUE")
}
