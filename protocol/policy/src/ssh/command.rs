//! Named commands, whose values are quoted into a template.

use std::collections::BTreeMap;
use std::fmt;

use protocol::text::{clip, shell_word, some_of, visible};
use serde::{Deserialize, Serialize};

use super::parameter::Parameter;
use super::template;
use crate::approval::Approval;
use crate::pattern::matches_wildcards;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NamedCommand {
    pub name: String,
    pub description: String,
    pub template: String,
    pub approval: Option<Approval>,
    pub max_output_bytes: Option<usize>,
    pub parameters: BTreeMap<String, Parameter>,
}

/// Exactly what the remote shell gets.
#[derive(Debug, Serialize)]
pub struct Command {
    pub line: String,
    pub max_output_bytes: Option<usize>,
}

impl NamedCommand {
    pub fn check_template(&self) -> Result<(), String> {
        let mut used = Vec::new();
        self.fill(|name| {
            used.push(name.to_owned());
            String::new()
        })?;
        let unused = self.parameters.keys().find(|name| !used.contains(name));
        unused.map_or(Ok(()), |name| Err(format!("never uses the parameter `{}`", visible(name))))
    }

    pub(super) fn render(&self, values: &[(String, String)]) -> Result<String, String> {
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
            let value = value.map_err(|problem| format!("the parameter `{name}` {problem}"))?;
            quoted.insert(name.as_str(), shell_word(&value));
        }
        self.check_joined_paths(&quoted)?;
        self.fill(|name| quoted[name].clone())
    }

    /// A `path` value has no `..`, but it could form `..` together with what stands beside it.
    fn check_joined_paths(&self, quoted: &BTreeMap<&str, String>) -> Result<(), String> {
        // Neither a template nor a value has control characters, so this can mark where a path starts and ends.
        const EDGE: char = '\u{1}';
        let marked = self.fill(|name| match self.parameters[name] {
            Parameter::Path { .. } => format!("{EDGE}{}{EDGE}", quoted[name]),
            _ => quoted[name].clone(),
        })?;
        for segment in
            marked.split(|character| " /=:;|&<>()".contains(character)).filter(|segment| segment.contains(EDGE))
        {
            let as_read = segment.replace([EDGE, '\'', '"', '\\'], "");
            if as_read.starts_with('.') && matches_wildcards(&as_read, "..") {
                return Err("a path parameter makes `..` together with what stands beside it".to_owned());
            }
        }
        Ok(())
    }

    /// Whether some values could turn the template into `line`, which is plain words.
    pub(super) fn could_render(&self, line: &str) -> bool {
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

    fn fill(&self, value_of: impl FnMut(&str) -> String) -> Result<String, String> {
        template::fill(&self.template, |name| self.parameters.contains_key(name), value_of)
    }
}

impl fmt::Display for NamedCommand {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)?;
        if let Some(approval) = self.approval {
            write!(formatter, " ({approval})")?;
        }
        write!(formatter, " runs {}", self.template)?;
        for (name, parameter) in &self.parameters {
            write!(formatter, "; {name} is {}", parameter.describe())?;
        }
        Ok(())
    }
}
