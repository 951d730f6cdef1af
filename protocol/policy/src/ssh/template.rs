//! Putting values into a command's template. A value is quoted as one word, which holds only where the template
//! itself is outside quotes.

/// Where a POSIX shell would be, after reading the template so far.
#[derive(Default)]
struct Shell {
    open_quote: Option<char>,
    is_after_backslash: bool,
    is_after_dollar: bool,
    /// Quotes nest inside "$(…)" and "${…}", so past one of those nothing is known to be outside them.
    has_lost_track: bool,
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
    while let Some(sign) = rest.chars().next() {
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
        shell.read(sign, rest)?;
        line.push(sign);
        rest = &rest[sign.len_utf8()..];
    }
    if shell.open_quote.is_some() {
        return Err("has a quote that is never closed".to_owned());
    }
    Ok(line)
}

/// The name, if `text` starts with `{name}`.
fn placeholder_at(text: &str) -> Option<&str> {
    let (name, _) = text.strip_prefix('{')?.split_once('}')?;
    let is_name = !name.is_empty() && name.chars().all(|sign| sign.is_ascii_alphanumeric() || "_-".contains(sign));
    is_name.then_some(name)
}

impl Shell {
    fn is_bare(&self) -> bool {
        self.open_quote.is_none() && !self.has_lost_track && !self.is_after_backslash && !self.is_after_dollar
    }

    /// `rest` is the template from `sign` on.
    fn read(&mut self, sign: char, rest: &str) -> Result<(), String> {
        if !self.is_after_backslash {
            let opens_a_substitution = ["$(", "${", "`"].iter().any(|opener| rest.starts_with(opener));
            self.has_lost_track |= self.open_quote == Some('"') && opens_a_substitution;
            match (self.open_quote, sign) {
                (None, '\'') if self.is_after_dollar => {
                    return Err("has $'…' quoting, which shells read differently".to_owned());
                }
                (None, '\'' | '"' | '`') => self.open_quote = Some(sign),
                (Some(open), _) if open == sign => self.open_quote = None,
                _ => {}
            }
        }
        self.is_after_backslash = !self.is_after_backslash && sign == '\\' && self.open_quote != Some('\'');
        self.is_after_dollar = sign == '$';
        Ok(())
    }
}
