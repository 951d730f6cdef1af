//! `preset allow` and `preset deny`.

use admin::edit::ConfigEdit;
use anyhow::{Result, anyhow, bail, ensure};
use policy::{Allow, Approval, GIT_LISTS, HttpRules, Pattern, Rule, SshRules};
use protocol::text::visible;
use regex::Regex;
use toml_edit::{InlineTable, Value};

use super::change::{self, Saving};
use crate::context::Context;

/// Allow one more request or command, with the owner's approval. Running sessions follow at once
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcp-warden preset allow github GET '/repos/[^/]+/[^/]+/tags'\n  \
    mcp-warden preset allow prod 'systemctl status [a-z-]+'\n  mcp-warden preset allow --header=Range s3\n  \
    mcp-warden preset allow --git=push github-git acme/shop")]
pub struct AllowCommand {
    /// Let agents set this header
    #[arg(long, value_name = "NAME", conflicts_with = "words")]
    header: Option<String>,
    /// Add a repository, a branch or a tag to this list of the preset's `git`
    #[arg(long, value_name = "LIST", value_parser = GIT_LISTS, conflicts_with = "header")]
    git: Option<String>,
    /// The preset
    name: String,
    /// Methods and a path, or a command for SSH. A path or a command is a regular expression that matches all of it
    #[arg(value_name = "RULE", required_unless_present = "header")]
    words: Vec<String>,
}

/// Refuse a request or a command, whatever allows it. Running sessions follow at once
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcp-warden preset deny github DELETE '/.*'\n  \
    mcp-warden preset deny github '/user/keys.*'\n  mcp-warden preset deny prod 'reboot.*'")]
pub struct DenyCommand {
    /// The preset
    name: String,
    /// Methods and a path, a path for every method, or a command for SSH
    #[arg(value_name = "RULE", required = true)]
    words: Vec<String>,
}

impl AllowCommand {
    pub fn run(self, context: &Context) -> Result<()> {
        let name = &self.name;
        if let Some(header) = &self.header {
            let done = format!("Preset `{name}` now lets agents set the header {}.", visible(header));
            return change::adjust(context, name, &done, Saving::AfterYes, &|edit| allow_header(edit, name, header));
        }
        if let Some(list) = &self.git {
            let [pattern] = &self.words[..] else { bail!("give one repository, branch or tag at a time") };
            let done = format!("Preset `{name}` now has {} in `git.{list}`.", visible(pattern));
            return change::adjust(context, name, &done, Saving::AfterYes, &|edit| {
                allow_git(edit, name, list, pattern)
            });
        }
        let text = rule_in(&self.words)?;
        let done = format!("Preset `{name}` now allows {}.", visible(&text));
        change::adjust(context, name, &done, Saving::AfterYes, &|edit| allow(edit, name, &text))
    }
}

impl DenyCommand {
    pub fn run(self, context: &Context) -> Result<()> {
        let name = &self.name;
        let text = rule_in(&self.words)?;
        let done = format!("Preset `{name}` now refuses {}.", visible(&text));
        change::adjust(context, name, &done, Saving::AsNarrowing, &|edit| deny(edit, name, &text))
    }
}

/// The words as one rule. A second path, or a query, would make a pattern that misses what was meant.
fn rule_in(words: &[String]) -> Result<String> {
    let text = words.join(" ");
    let is_route = Rule::parse(&text).is_ok();
    let is_paths = words.len() > 1 && words.iter().all(|word| word.starts_with('/'));
    ensure!(
        !(is_paths || (is_route && words.len() > 2)),
        "give one rule at a time, and quote a path or a command that has several words"
    );
    let has_query = Regex::new(r"[^(\[]\?[\w-]+=")?.is_match(&text);
    ensure!(
        !(has_query && (is_route || text.starts_with('/'))),
        "a rule matches the path alone, so leave the query out"
    );
    Ok(text)
}

/// Adds a rule, and takes back a denial of exactly the same.
pub fn allow(edit: &mut ConfigEdit, name: &str, text: &str) -> Result<()> {
    match allow_list_of(edit, name)? {
        Allow::Http(http) => allow_route(edit, name, &http, route(text)?),
        Allow::Ssh(ssh) => allow_command(edit, name, &ssh, text),
        Allow::Db(_) | Allow::Mcp(_) => {
            bail!("a database preset has named queries. Add one with `mcp-warden preset add-query`")
        }
    }
}

fn deny(edit: &mut ConfigEdit, name: &str, text: &str) -> Result<()> {
    match allow_list_of(edit, name)? {
        Allow::Http(http) if text.starts_with('/') => add_pattern(edit, name, "denied_paths", &http.denied_paths, text),
        Allow::Http(http) => {
            let rule = Rule { approval: Some(Approval::Deny), ..route(text)? };
            if http.rules.contains(&rule) { Ok(()) } else { add_rule(edit, name, &rule) }
        }
        Allow::Ssh(ssh) => add_pattern(edit, name, "denied_commands", &ssh.denied, text),
        Allow::Db(_) | Allow::Mcp(_) => {
            bail!("a database preset has named queries. Remove one with `mcp-warden preset remove-query`")
        }
    }
}

/// As it is after the edits so far.
pub fn allow_list_of(edit: &ConfigEdit, name: &str) -> Result<Allow> {
    Ok(edit.after()?.find(name).map_err(anyhow::Error::msg)?.preset.rules.allow.clone())
}

fn route(text: &str) -> Result<Rule> {
    let rule = Rule::parse(text).map_err(|problem| anyhow!("the command {problem}"))?;
    ensure!(
        !rule.path.as_str().starts_with(char::is_alphanumeric),
        "a path starts with /, and comes after the preset's base URL"
    );
    Ok(rule)
}

fn allow_route(edit: &mut ConfigEdit, name: &str, http: &HttpRules, rule: Rule) -> Result<()> {
    let denial = Rule { approval: Some(Approval::Deny), ..rule.clone() };
    if let Some(index) = http.rules.iter().position(|listed| *listed == denial) {
        edit.remove_item("preset", name, "rules", index)?;
    }
    let others = http.rules.iter().filter(|listed| **listed != denial);
    let shares_a_method = |listed: &&Rule| listed.methods.iter().any(|method| rule.methods.contains(method));
    let denials = others.clone().filter(|listed| listed.approval == Some(Approval::Deny)).filter(shares_a_method);
    check_not_denied(&rule.path, denials.map(|denial| &denial.path), "rules")?;
    check_not_denied(&rule.path, &http.denied_paths, "denied_paths")?;
    let covers =
        |listed: &Rule| listed.path == rule.path && rule.methods.iter().all(|method| listed.methods.contains(method));
    if others.clone().any(covers) { Ok(()) } else { add_rule(edit, name, &rule) }
}

fn allow_command(edit: &mut ConfigEdit, name: &str, ssh: &SshRules, text: &str) -> Result<()> {
    let pattern = Pattern::new(text.to_owned()).map_err(|problem| anyhow!("the command {problem}"))?;
    if let Some(index) = ssh.denied.iter().position(|denied| *denied == pattern) {
        edit.remove_item("preset", name, "denied_commands", index)?;
    }
    check_not_denied(&pattern, ssh.denied.iter().filter(|denied| **denied != pattern), "denied_commands")?;
    add_pattern(edit, name, "allowed_commands", &ssh.patterns, text)
}

/// A denial wins, so a rule that lies inside one would only seem to allow something.
fn check_not_denied<'a>(wanted: &Pattern, denials: impl IntoIterator<Item = &'a Pattern>, key: &str) -> Result<()> {
    for denial in denials {
        let is_inside = denial == wanted || wanted.only_match().is_some_and(|text| denial.matches(&text));
        ensure!(
            !is_inside,
            "nothing was changed, as `{denial}` in the preset's `{key}` denies that. Remove it from config.toml first"
        );
    }
    Ok(())
}

fn allow_header(edit: &mut ConfigEdit, name: &str, header: &str) -> Result<()> {
    let Allow::Http(http) = allow_list_of(edit, name)? else { bail!("only an HTTP preset has headers") };
    if http.allowed_headers().iter().any(|allowed| allowed.eq_ignore_ascii_case(header)) {
        return Ok(());
    }
    edit.add_item("preset", name, "allowed_headers", header.into())
}

fn allow_git(edit: &mut ConfigEdit, name: &str, list: &str, pattern: &str) -> Result<()> {
    let Allow::Http(http) = allow_list_of(edit, name)? else { bail!("only an HTTP preset has `git`") };
    if http.git.is_some_and(|git| git.list(list).iter().any(|listed| listed.as_str() == pattern)) {
        return Ok(());
    }
    edit.add_item_inside("preset", name, (&["git"], list), pattern.into())
}

fn add_pattern(edit: &mut ConfigEdit, name: &str, key: &str, listed: &[Pattern], text: &str) -> Result<()> {
    if listed.iter().any(|pattern| pattern.as_str() == text) {
        return Ok(());
    }
    edit.add_item("preset", name, key, text.into())
}

/// Always to `rules`: a path in `allowed_paths` would go with every one of `allowed_methods`.
fn add_rule(edit: &mut ConfigEdit, name: &str, rule: &Rule) -> Result<()> {
    let text = Rule { approval: None, ..rule.clone() }.to_string();
    if rule.approval.is_none() && !edit.has_tables("preset", name, "rules") {
        return edit.add_item("preset", name, "rules", text.into());
    }
    let mut table = InlineTable::from_iter([("rule", text)]);
    if let Some(approval) = rule.approval {
        table.insert("approval", approval.to_string().into());
    }
    edit.add_item("preset", name, "rules", Value::InlineTable(table))
}
