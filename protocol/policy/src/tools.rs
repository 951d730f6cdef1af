//! Named commands that are offered as tools of their own.

use crate::check::Rules;
use crate::kinds::Allow;
use crate::ssh::command::NamedCommand;

const MOST_TOOLS: usize = 32;
const LONGEST_TOOL_NAME: usize = 64;

#[derive(Clone)]
pub struct ExposedTool {
    pub name: String,
    pub preset: String,
    pub command: NamedCommand,
}

/// Of two with one name, the first wins.
pub fn exposed_tools<'a>(presets: impl Iterator<Item = &'a Rules>) -> Vec<ExposedTool> {
    let mut tools: Vec<ExposedTool> = Vec::new();
    for rules in presets {
        let Allow::Ssh(ssh) = &rules.allow else { continue };
        for command in ssh.commands.iter().filter(|_| ssh.expose_as_tools) {
            let name = format!("ssh_{}_{}", rules.name, command.name);
            let name = name.replace(|sign: char| !sign.is_ascii_alphanumeric() && sign != '-', "_");
            let is_taken = tools.iter().any(|tool| tool.name == name);
            if tools.len() < MOST_TOOLS && name.len() <= LONGEST_TOOL_NAME && !is_taken {
                tools.push(ExposedTool { name, preset: rules.name.clone(), command: command.clone() });
            }
        }
    }
    tools
}
