//! SSH commands: plain ones that match a pattern, and named ones whose values are quoted into a template.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::pattern::{Pattern, nearest};
use super::{Allowed, Request, SftpRules};
use crate::config::Approval;
use crate::text::{all_of, clip, matches_wildcards, shell_word, some_of, visible};

const PLAIN_SIGNS: &str = "-_./:=@,+%";
const MOST_TOOLS: usize = 32;
const LONGEST_TOOL_NAME: usize = 64;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SshRules {
    pub patterns: Vec<Pattern>,
    pub commands: Vec<NamedCommand>,
    pub expose_as_tools: bool,
    pub max_output_bytes: Option<usize>,
    pub sftp: Option<SftpRules>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NamedCommand {
    pub name: String,
    pub description: String,
    pub template: String,
    pub approval: Option<Approval>,
    pub max_output_bytes: Option<usize>,
    pub parameters: BTreeMap<String, Parameter>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Parameter {
    String { pattern: Option<Pattern> },
    Path { pattern: Option<Pattern> },
    Int { min: Option<i64>, max: Option<i64> },
    Enum { values: Vec<String> },
}

/// Exactly what the remote shell gets.
#[derive(Debug, Serialize)]
pub struct Command {
    pub line: String,
    pub max_output_bytes: Option<usize>,
}

impl SshRules {
    pub(super) fn check_line(&self, line: &str, usual: Approval) -> Result<Allowed, String> {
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
        let request = Request::Ssh(Command { line: line.to_owned(), max_output_bytes: self.max_output_bytes });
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

    pub(super) fn check_named(&self, name: &str, values: &[(String, String)]) -> Result<Allowed, String> {
        let command = self.commands.iter().find(|command| command.name == name);
        let command =
            command.ok_or_else(|| format!("the preset has no such named command. It has: {}", self.command_names()))?;
        let line = command.render(values)?;
        let because = format!("the values fit, and the command is: {line}");
        let max_output_bytes = command.max_output_bytes.or(self.max_output_bytes);
        Ok(Allowed { request: Request::Ssh(Command { line, max_output_bytes }), approval: command.approval, because })
    }

    fn command_names(&self) -> String {
        some_of(self.commands.iter().map(|command| &command.name), 20)
    }

    pub(super) fn describe(&self) -> Vec<(&'static str, String)> {
        let mut lines = vec![("Commands", all_of(self.patterns.iter().map(Pattern::as_str)))];
        lines.extend(self.commands.iter().map(|command| ("Named", command.describe())));
        if let Some(sftp) = &self.sftp {
            lines.extend([("Remote files", all_of(&sftp.remote)), ("Local files", all_of(&sftp.local.roots))]);
        }
        lines
    }
}

/// The commands that are tools of their own, as (tool, preset, command). Of two with one name, the first wins.
pub fn exposed_tools<'a>(presets: impl Iterator<Item = &'a super::Rules>) -> Vec<(String, &'a str, &'a NamedCommand)> {
    let mut tools: Vec<(String, &str, &NamedCommand)> = Vec::new();
    for rules in presets {
        let super::Allow::Ssh(ssh @ SshRules { expose_as_tools: true, .. }) = &rules.allow else { continue };
        for command in &ssh.commands {
            let name = format!("ssh_{}_{}", rules.name, command.name)
                .replace(|sign: char| !sign.is_ascii_alphanumeric() && sign != '-', "_");
            if tools.len() < MOST_TOOLS
                && name.len() <= LONGEST_TOOL_NAME
                && tools.iter().all(|(taken, ..)| *taken != name)
            {
                tools.push((name, &rules.name, command));
            }
        }
    }
    tools
}

impl NamedCommand {
    pub(crate) fn check_template(&self) -> Result<(), String> {
        let mut used = Vec::new();
        self.fill(|name| {
            used.push(name.to_owned());
            String::new()
        })?;
        let unused = self.parameters.keys().find(|name| !used.contains(name));
        unused.map_or(Ok(()), |name| Err(format!("never uses the parameter `{}`", visible(name))))
    }

    fn render(&self, values: &[(String, String)]) -> Result<String, String> {
        if let Some((name, _)) = values.iter().find(|(name, _)| !self.parameters.contains_key(name)) {
            return Err(format!(
                "there is no parameter `{}`. The command takes: {}",
                visible(&clip(name, 60)),
                some_of(self.parameters.keys(), 16)
            ));
        }
        let mut quoted = BTreeMap::new();
        for (name, parameter) in &self.parameters {
            let given: Vec<&str> =
                values.iter().filter(|(key, _)| key == name).map(|(_, value)| value.as_str()).collect();
            let value = match given[..] {
                [value] => parameter.check(value),
                _ => Err(format!("needs one value, {}", parameter.describe())),
            };
            quoted.insert(
                name.as_str(),
                shell_word(&value.map_err(|problem| format!("the parameter `{name}` {problem}"))?),
            );
        }
        self.check_joined_paths(&quoted)?;
        self.fill(|name| quoted[name].clone())
    }

    /// A `path` value has no `..`, but it could make one together with what stands beside it.
    fn check_joined_paths(&self, quoted: &BTreeMap<&str, String>) -> Result<(), String> {
        // Neither a template nor a value has control characters, so this can mark where a path starts and ends.
        const EDGE: char = '\u{1}';
        let marked = self.fill(|name| match self.parameters[name] {
            Parameter::Path { .. } => format!("{EDGE}{}{EDGE}", quoted[name]),
            _ => quoted[name].clone(),
        })?;
        for segment in marked.split(|sign| " /=:;|&<>()".contains(sign)).filter(|segment| segment.contains(EDGE)) {
            let as_read = segment.replace([EDGE, '\'', '"', '\\'], "");
            if as_read.starts_with('.') && matches_wildcards(&as_read, "..") {
                return Err("a path parameter makes `..` together with what stands beside it".to_owned());
            }
        }
        Ok(())
    }

    /// Whether some values could turn the template into `line`, which is plain words.
    fn could_render(&self, line: &str) -> bool {
        let Ok(unquoted) = self.fill(|name| format!("{{{name}}}")).map(|text| text.replace(['\'', '"'], "")) else {
            return false;
        };
        let fits = |(part, word): (&str, &str)| {
            let whole_value = part.strip_prefix('{').and_then(|rest| self.parameters.get(rest.strip_suffix('}')?));
            if let Some(parameter) = whole_value {
                return parameter.check(word).is_ok();
            }
            let mut pattern = part.to_owned();
            for name in self.parameters.keys() {
                pattern = pattern.replace(&format!("{{{name}}}"), "*");
            }
            matches_wildcards(&pattern, word)
        };
        unquoted.split_whitespace().count() == line.split(' ').count()
            && unquoted.split_whitespace().zip(line.split(' ')).all(fits)
    }

    pub(super) fn describe(&self) -> String {
        let approval = self.approval.map_or(String::new(), |approval| format!(" ({approval})"));
        let mut text = format!("{}{approval} runs {}", self.name, self.template);
        for (name, parameter) in &self.parameters {
            text += &format!("; {name} is {}", parameter.describe());
        }
        text
    }

    /// A value is quoted as one word, which holds only where the template itself is outside quotes.
    fn fill(&self, mut value_of: impl FnMut(&str) -> String) -> Result<String, String> {
        if self.template.trim().is_empty() || self.template.contains(char::is_control) {
            return Err("must be one line of text".to_owned());
        }
        let (mut line, mut rest, mut quote, mut escaped) = (String::new(), self.template.as_str(), None, false);
        let mut is_unsure = false;
        while let Some(sign) = rest.chars().next() {
            let is_name = |name: &&str| {
                !name.is_empty() && name.chars().all(|sign| sign.is_ascii_alphanumeric() || "_-".contains(sign))
            };
            let name =
                rest.strip_prefix('{').and_then(|rest| rest.split_once('}')).map(|(name, _)| name).filter(is_name);
            // Quotes nest inside "$(…)" and "${…}", so past one of those nothing is known to be outside them.
            is_unsure |=
                quote == Some('"') && !escaped && ["$(", "${", "`"].iter().any(|opener| rest.starts_with(opener));
            let is_bare = quote.is_none() && !is_unsure && !escaped && !line.ends_with('$');
            match name.map(|name| (name, self.parameters.contains_key(name))) {
                Some((name, true)) if is_bare => {
                    line += &value_of(name);
                    rest = &rest[name.len() + 2..];
                    continue;
                }
                Some((name, true)) => {
                    return Err(format!(
                        "has {{{name}}} in quotes, or after $, \\ or a quoted substitution. Leave it bare: its value is quoted for you"
                    ));
                }
                Some((name, false)) if is_bare => return Err(format!("has {{{name}}}, which is not under `params`")),
                _ => {}
            }
            match (quote, sign) {
                _ if escaped => {}
                (None, '\'') if line.ends_with('$') => {
                    return Err("has $'…' quoting, which shells read differently".to_owned());
                }
                (None, '\'' | '"' | '`') => quote = Some(sign),
                (Some(open), _) if open == sign => quote = None,
                _ => {}
            }
            escaped = !escaped && sign == '\\' && quote != Some('\'');
            line.push(sign);
            rest = &rest[sign.len_utf8()..];
        }
        if quote.is_some() { Err("has a quote that is never closed".to_owned()) } else { Ok(line) }
    }
}

impl Parameter {
    fn check(&self, value: &str) -> Result<String, String> {
        if value.starts_with('-') || value.contains(char::is_control) {
            return Err("must not start with `-` or hold a control character".to_owned());
        }
        let matches = |pattern: &Option<Pattern>| pattern.as_ref().is_none_or(|pattern| pattern.matches(value));
        let fits = match self {
            Self::String { pattern } => matches(pattern),
            Self::Path { pattern } => {
                matches(pattern) && !value.is_empty() && !value.split('/').any(|part| part == "..")
            }
            Self::Enum { values } => values.iter().any(|allowed| allowed == value),
            Self::Int { min, max } => {
                let range = min.unwrap_or(0)..=max.unwrap_or(i64::MAX);
                // Written afresh, since a shell reads a leading zero as octal.
                let number = value.parse::<i64>().ok().filter(|number| range.contains(number));
                return number.map(|number| number.to_string()).ok_or_else(|| format!("must be {}", self.describe()));
            }
        };
        if fits { Ok(value.to_owned()) } else { Err(format!("must be {}", self.describe())) }
    }

    pub fn describe(&self) -> String {
        let matching = |pattern: &Option<Pattern>| {
            pattern.as_ref().map_or(String::new(), |pattern| format!(" that matches `{}`", pattern.as_str()))
        };
        match self {
            Self::String { pattern } => format!("text{}", matching(pattern)),
            Self::Path { pattern } => format!("a path without `..`{}", matching(pattern)),
            Self::Int { min, max } => format!(
                "a whole number from {}{}",
                min.unwrap_or(0).max(0),
                max.map_or(String::new(), |max| format!(" to {max}"))
            ),
            Self::Enum { values } => format!("one of {}", all_of(values)),
        }
    }
}
