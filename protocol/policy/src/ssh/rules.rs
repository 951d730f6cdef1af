//! The SSH allow-list: plain commands that match a pattern, named commands, and transfers.

use protocol::operation::Transfer;
use protocol::prompt::Field;
use protocol::text::{all_of, some_of};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::command::{Command, NamedCommand};
use super::sftp::{CheckedTransfer, SftpRules};
use crate::allow_list::{AllowList, Allowed, Listed, strings};
use crate::approval::Approval;
use crate::pattern::{Pattern, nearest};

const PLAIN_SIGNS: &str = "-_./:=@,+%";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SshRules {
    pub patterns: Vec<Pattern>,
    pub commands: Vec<NamedCommand>,
    pub expose_as_tools: bool,
    pub max_output_bytes: Option<usize>,
    pub sftp: Option<SftpRules>,
}

impl SshRules {
    pub(crate) fn check_line(&self, line: &str, usual: Approval) -> Result<Allowed<Command>, String> {
        let is_plain = |word: &str| {
            !word.is_empty()
                && !word.starts_with(['=', '%'])
                && word.chars().all(|sign| sign.is_ascii_alphanumeric() || PLAIN_SIGNS.contains(sign))
        };
        if !line.split(' ').all(is_plain) || line.split(' ').next().is_some_and(|program| program.contains('=')) {
            return Err(format!(
                "the command has shell syntax. It may hold only words of letters, digits and {PLAIN_SIGNS} between single spaces, \
                 none starting with = or %, and no leading assignment. Named commands, for ssh_run: {}",
                self.command_names()
            ));
        }
        let Some(pattern) = self.patterns.iter().find(|pattern| pattern.matches(line)) else {
            let allowed = nearest(self.patterns.iter().map(Pattern::as_str), line);
            return Err(format!(
                "the command matches none of the preset's `allowed_commands`. Allowed: {allowed}. For ssh_run: {}",
                self.command_names()
            ));
        };
        let request = Command { line: line.to_owned(), max_output_bytes: self.max_output_bytes };
        let mut because = format!("the command matches `{}`", pattern.as_str());
        let mut approval = usual;
        // A named command's stricter approval must not be dodged by writing its line out.
        for command in &self.commands {
            if let Some(stricter) = command.approval.filter(|own| *own > approval && command.could_render(line)) {
                because = format!("the command is the named command `{}`, written out", command.name);
                approval = stricter;
            }
        }
        Ok(Allowed { request, approval: Some(approval), because })
    }

    pub(crate) fn check_named(&self, name: &str, values: &[(String, String)]) -> Result<Allowed<Command>, String> {
        let command = self.commands.iter().find(|command| command.name == name);
        let command =
            command.ok_or_else(|| format!("the preset has no such named command. It has: {}", self.command_names()))?;
        let line = command.render(values)?;
        let because = format!("the values fit, and the command is: {line}");
        let max_output_bytes = command.max_output_bytes.or(self.max_output_bytes);
        Ok(Allowed { request: Command { line, max_output_bytes }, approval: command.approval, because })
    }

    fn command_names(&self) -> String {
        some_of(self.commands.iter().map(|command| &command.name), 20)
    }

    pub(crate) fn check_transfer(&self, transfer: &Transfer) -> Result<Allowed<CheckedTransfer>, String> {
        self.sftp.as_ref().ok_or("the preset allows no transfers: `allow_sftp` is off")?.check(transfer)
    }
}

impl AllowList for SshRules {
    fn kind(&self) -> &'static str {
        "ssh"
    }

    fn tools(&self) -> &'static str {
        "ssh_exec, ssh_run or sftp_transfer"
    }

    fn own_approvals(&self) -> Vec<Approval> {
        self.commands.iter().filter_map(|command| command.approval).collect()
    }

    fn describe(&self) -> Vec<Field> {
        let mut fields = vec![Field::new("Commands", all_of(self.patterns.iter().map(Pattern::as_str)))];
        fields.extend(self.commands.iter().map(|command| Field::new("Named", command.describe())));
        if let Some(sftp) = &self.sftp {
            fields.push(Field::new("Remote files", all_of(&sftp.remote)));
            fields.push(Field::new("Local files", all_of(&sftp.local.roots)));
        }
        fields
    }

    fn list(&self, listed: &mut dyn Listed) {
        listed.set_list("allowed_commands", strings(&self.patterns));
        let mut commands = Vec::new();
        for command in &self.commands {
            commands.push(json!({
                "name": command.name,
                "description": command.description,
                "template": command.template,
                "params": command.parameters,
                "approval": listed.approval_of(command.approval),
                "tool": listed.tool_of(&command.name),
            }));
        }
        listed.set_list("commands", commands);
        if let Some(sftp) = &self.sftp {
            listed.set_list("sftp_allowed_paths", strings(&sftp.remote));
            listed.set_list("allowed_local_paths", strings(&sftp.local.roots));
        }
    }
}
