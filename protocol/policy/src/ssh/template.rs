//! Putting values into a command's template. A value is quoted as one word, which holds only where the template
//! itself is outside quotes.

/// Where a POSIX shell would be, after reading the template so far.
#[derive(Default)]
struct Shell {
    open_quote: Option<char>,
    is_after_backslash: bool,
    is_after_dollar: bool,
    /// Quotes nest inside "$(…)" and "${…}", so after either of them no place is known to be outside quotes.
    is_quoting_unknown: bool,
}

pub(super) fn fill(
    template: &str,
    is_parameter: impl Fn(&str) -> bool,
    mut value_of: impl FnMut(&str) -> String,
) -> Result<String, String> {
    if template.trim().is_empty() || template.contains(char::is_control) {
        return Err("must be one line of text".to_owned());
    }
    let mut line = String::new();
    let mut shell = Shell::default();
    let mut rest = template;
    while let Some(character) = rest.chars().next() {
        match placeholder_at(rest) {
            Some(name) if is_parameter(name) && shell.is_bare() => {
                line += &value_of(name);
                rest = &rest[name.len() + 2..];
                continue;
            }
            Some(name) if is_parameter(name) => {
                return Err(format!(
                    "has {{{name}}} in quotes, or after $, \\ or a quoted substitution. \
                     Leave it bare: its value is quoted for you"
                ));
            }
            Some(name) if shell.is_bare() => return Err(format!("has {{{name}}}, which is not under `params`")),
            _ => {}
        }
        shell.read(character, rest)?;
        line.push(character);
        rest = &rest[character.len_utf8()..];
    }
    if shell.open_quote.is_some() {
        return Err("has a quote that is never closed".to_owned());
    }
    Ok(line)
}

/// The name, if `text` starts with `{name}`.
fn placeholder_at(text: &str) -> Option<&str> {
    let (name, _) = text.strip_prefix('{')?.split_once('}')?;
    let is_name =
        !name.is_empty() && name.chars().all(|character| character.is_ascii_alphanumeric() || "_-".contains(character));
    is_name.then_some(name)
}

impl Shell {
    fn is_bare(&self) -> bool {
        self.open_quote.is_none() && !self.is_quoting_unknown && !self.is_after_backslash && !self.is_after_dollar
    }

    /// `rest` is the template from `character` on.
    fn read(&mut self, character: char, rest: &str) -> Result<(), String> {
        if !self.is_after_backslash {
            let opens_a_substitution = ["$(", "${", "`"].iter().any(|opener| rest.starts_with(opener));
            self.is_quoting_unknown |= self.open_quote == Some('"') && opens_a_substitution;
            match (self.open_quote, character) {
                (None, '\'') if self.is_after_dollar => {
                    return Err("has $'…' quoting, which shells read differently".to_owned());
                }
                (None, '\'' | '"' | '`') => self.open_quote = Some(character),
                (Some(open), _) if open == character => self.open_quote = None,
                _ => {}
            }
        }
        self.is_after_backslash = !self.is_after_backslash && character == '\\' && self.open_quote != Some('\'');
        self.is_after_dollar = character == '$';
        Ok(())
    }
}
