//! Keys after a name: `NAME=value`, `name: value`, `"name": "value"` and `--name value`, in any of the usual quotings.

use super::format::Format;
use super::place::{KeyPlace, range_of};
use crate::embedded::secrets_in;
use crate::named_value::{detect, is_path, is_placeholder};
use crate::names::{Purpose, ends_in_a_public_word, is_key_name, is_public_name};
use crate::random::{is_made_of_words, is_token};

const BLANKS: [char; 2] = [' ', '\t'];
const QUOTES: [&str; 5] = ["\"\"\"", "'''", "\"", "'", "`"];
const NO_SECRETS: [&str; 9] = ["true", "false", "yes", "no", "on", "off", "none", "null", "nil"];
const LONGEST_NAME: usize = 200;
const LONGEST_ADDRESS: usize = 4096;
/// Values overlap where one holds further assignments, but only a planted file has them overlap more often than this.
const MOST_OVERLAPS: usize = 64;
/// Words that only tell one key from another of its kind, as in `DB_PASSWORD_PROD`.
const QUALIFIERS: [&str; 12] =
    ["", "dev", "development", "live", "local", "new", "old", "prod", "production", "stage", "staging", "test"];

pub(super) fn keys_in<'a>(text: &'a str, format: Format, is_known_name: &dyn Fn(&str) -> bool) -> Vec<KeyPlace<'a>> {
    let mut keys = Vec::new();
    // What looks like an assignment inside a key is part of that key.
    let mut end_of_last_key = 0;
    let mut bytes_read = 0;
    for (at, sign) in text.match_indices(['=', ':']) {
        let (before, after) = (&text[..at], &text[at + 1..]);
        let name = name_at_end_of(before);
        let is_quoted = before.trim_end_matches(BLANKS).ends_with(['"', '\'']);
        // Java's properties need no space after the colon.
        let is_property = || name.contains('.') && names_only_a_key(&in_snake_case(name));
        let assigns = sign == "=" || is_quoted || after.starts_with(char::is_whitespace) || is_property();
        let is_known = is_known_name(name);
        let is_of_interest = is_known || format == Format::Secrets || could_name_a_key(name);
        if at < end_of_last_key || name.is_empty() || !assigns || !is_of_interest {
            continue;
        }
        let indent = indent_if_first_in_line(&text[..range_of(name, text).start]).filter(|_| format != Format::Shell);
        for value in values(after, sign, indent).into_iter().map(without_scheme) {
            bytes_read += value.len();
            if bytes_read > MOST_OVERLAPS * text.len() {
                return vec![KeyPlace::unnamed(0..text.len())];
            }
            let value = without_public_key(name, value);
            if is_key(name, value)
                || (is_known && is_literal(value))
                || (format == Format::Secrets && is_random(name, value))
            {
                end_of_last_key = range_of(value, text).end;
                keys.push(KeyPlace { range: range_of(value, text), name });
            } else if format == Format::Secrets
                && value.len() <= LONGEST_ADDRESS
                && value.contains(['@', '/'])
                && !value.contains('\n')
                && !is_path(value)
            {
                keys.extend(embedded_in(value).map(|key| KeyPlace::unnamed(range_of(key, text))));
            }
        }
    }
    keys.extend(after_flags(text));
    keys.extend(after_set_commands(text));
    keys
}

/// Whether `value` is a key, given the `name` that it is kept under.
pub(super) fn is_key(name: &str, value: &str) -> bool {
    let name = in_snake_case(name);
    if !could_name_a_key(&name) || !is_literal(value) || is_published(&name) {
        return false;
    }
    let is_login = name.trim_start_matches('_') == "auth" && value.ends_with('=');
    if names_only_a_key(&name) || is_login {
        return true;
    }
    // `auth_flow` and `keybindings` only sound like a key's name, and their values are words.
    let could_be_words = name.ends_with("_key") || name.contains("secret") || name.contains("passw");
    let is_words = is_made_of_words(value) || value.contains(char::is_whitespace);
    // A bare `key` is mostly the name of a setting or a key on the keyboard.
    let is_words = is_words || (name == "key" && !value.contains(|character: char| character.is_ascii_digit()));
    // A key inside an address is found by itself, so that the rest of the address stays.
    !is_public_name(&name) && !value.contains("://") && (could_be_words || !is_words) && detect(&name, value).is_some()
}

/// Go's `GOSUMDB` is the public key of a checksum database, and then perhaps its address.
fn without_public_key<'a>(name: &str, value: &'a str) -> &'a str {
    if name == "GOSUMDB" { value[value.find(' ').unwrap_or(value.len())..].trim_start() } else { value }
}

/// A header's value without a word such as `Bearer`.
pub(super) fn without_scheme(value: &str) -> &str {
    let is_scheme = |word: &str| ["bearer", "basic", "token"].iter().any(|scheme| word.eq_ignore_ascii_case(scheme));
    let longest = &value[..value.floor_char_boundary("bearer ".len())];
    longest.split_once(' ').filter(|(word, _)| is_scheme(word)).map_or(value, |(word, _)| &value[word.len() + 1..])
}

fn could_name_a_key(name: &str) -> bool {
    is_key_name(name, Purpose::Report) || is_key_name(name, Purpose::Withhold) || names_only_a_key(&in_snake_case(name))
}

/// Whether any value under this name is a key, however short. `name` is in snake case.
fn names_only_a_key(name: &str) -> bool {
    let mut words = name.rsplit(['_', '.']).map(|word| word.trim_end_matches(|digit: char| digit.is_ascii_digit()));
    let last = words.find(|word| !QUALIFIERS.contains(word)).unwrap_or_default();
    let unqualified = &name[..if last.is_empty() { 0 } else { range_of(last, name).end }];
    is_key_name(unqualified, Purpose::Withhold) || last.ends_with("password") || matches!(last, "pass" | "pw")
}

/// As `NEXT_PUBLIC_API_KEY` is, and `PUBLISH_TOKEN` is not. `name` is in snake case.
fn is_published(name: &str) -> bool {
    (name.contains("public") || name.contains("publishable")) && !name.contains("passw") && !name.contains("secret")
}

/// Whether `value` is neither a switch, nor a dummy, nor a pointer to where the key is.
fn is_literal(value: &str) -> bool {
    let is_switch = NO_SECRETS.iter().any(|word| value.eq_ignore_ascii_case(word));
    // As in Codex's `env_key = "OPENAI_API_KEY"`.
    let names_a_variable = value.contains('_') && value.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    let is_file = is_path(value) && value[1..].contains(['/', '.']) && !value.contains(['+', '=']);
    // The inside of a private key is found by itself, so that its armour stays.
    let is_other = is_switch || names_a_variable || is_file || value.starts_with("$(") || value.contains("-----BEGIN");
    value.len() > 1 && !is_other && !is_placeholder(value)
}

fn is_random(name: &str, value: &str) -> bool {
    let name = in_snake_case(name);
    let is_public = ends_in_a_public_word(&name) || is_published(&name);
    is_token(value) && !is_public && !is_path(value) && !is_placeholder(value)
}

/// The secrets inside an address, such as the last part of a webhook's.
fn embedded_in(value: &str) -> impl Iterator<Item = &str> {
    let secrets = secrets_in(value).into_iter().filter(|secret| !is_placeholder(secret));
    secrets.filter_map(|secret| value.rfind(secret.as_str()).map(|at| &value[at..at + secret.len()]))
}

fn in_snake_case(name: &str) -> String {
    let mut snake = String::new();
    let mut follows_small_letter = false;
    for character in name.chars() {
        if follows_small_letter && character.is_ascii_uppercase() {
            snake.push('_');
        }
        follows_small_letter = character.is_ascii_lowercase();
        snake.push(if character == '-' { '_' } else { character.to_ascii_lowercase() });
    }
    snake
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-' | '.')
}

fn name_at_end_of(before: &str) -> &str {
    let before = before.trim_end_matches(BLANKS).trim_end_matches(['"', '\'', '\\']);
    &before[before.trim_end_matches(is_in_name).len()..]
}

/// How far a name is indented, if it is the first on its line. `before` is the text before the name.
fn indent_if_first_in_line(before: &str) -> Option<usize> {
    let length = before.bytes().rev().take(LONGEST_NAME).take_while(|byte| !matches!(byte, b'\n' | b'\r')).count();
    let line = before.get(before.len() - length..).filter(|_| length < LONGEST_NAME)?;
    let start = line.trim_start_matches([' ', '\t', '#', ';', '-']);
    // npm puts a registry's address before the name.
    let is_first = matches!(start.trim_end(), "" | "export") || (start.starts_with("//") && start.ends_with(':'));
    is_first.then_some(length)
}

/// The value that `after` starts with, or each of a list or a block. A name with an `indent` has its line to itself.
fn values<'a>(after: &'a str, sign: &str, indent: Option<usize>) -> Vec<&'a str> {
    let rest = after.trim_start_matches(BLANKS);
    if let Some(value) = quoted(rest) {
        return vec![value];
    }
    if let Some(list) = rest.strip_prefix('[').filter(|list| list.trim_start().starts_with(['"', '\'', ']'])) {
        return quoted_items(list);
    }
    let Some(indent) = indent else {
        if rest.starts_with(['{', '[', '$']) {
            return Vec::new();
        }
        let value = unquoted(without_scheme(rest));
        let is_number = sign == ":" && value.parse::<f64>().is_ok();
        return if is_number || value.starts_with(['{', '[', '$']) { Vec::new() } else { vec![value] };
    };
    let line = rest.split(['\n', '\r']).next().unwrap_or(rest);
    let value = without_comment(line, after.starts_with(BLANKS));
    let starts_block = value.len() <= 3 && value.starts_with(['|', '>']);
    if sign == ":" && (starts_block || value.is_empty()) {
        return block(&rest[line.len()..], indent, starts_block);
    }
    let is_nested = value == "[" || value == "{" || (value.starts_with('{') && value.contains([':', '=']));
    // YAML's anchors, aliases and tags.
    let is_yaml_mark = sign == ":" && value.starts_with(['&', '*', '!']);
    match value.split_once(' ') {
        Some((_, marked)) if is_yaml_mark => vec![quoted(marked).unwrap_or(marked)],
        _ if is_nested || is_yaml_mark => Vec::new(),
        _ => vec![value],
    }
}

/// The word that `text` starts with. As in a shell, a backslash keeps the sign after it in the word.
fn unquoted(text: &str) -> &str {
    let mut characters = text.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        let is_escape = character == '\\' && characters.next_if(|(_, next)| " !#$&()*;<>?|".contains(*next)).is_some();
        if !is_escape && (character.is_whitespace() || "\"'`;&,<)}\\".contains(character)) {
            return &text[..at];
        }
    }
    text
}

fn without_comment(line: &str, follows_blank: bool) -> &str {
    let starts_comment = |at: &usize| if *at == 0 { follows_blank } else { line[..*at].ends_with(BLANKS) };
    line[..line.match_indices('#').map(|(at, _)| at).find(starts_comment).unwrap_or(line.len())].trim_end()
}

/// The lines of a YAML block, the items of a list, or a value on the line below its name.
fn block(below: &str, indent: usize, is_text: bool) -> Vec<&str> {
    let is_inside = |line: &&str| {
        let own_indent = line.len() - line.trim_start().len();
        own_indent > indent || (own_indent == indent && line.trim_start().starts_with("- "))
    };
    let lines = below.lines().filter(|line| !line.trim().is_empty()).take_while(is_inside).map(str::trim);
    let lines: Vec<&str> = lines.collect();
    let is_mapping = |line: &&str| line.ends_with(':') || line.contains(": ");
    if lines.iter().any(|line| line.starts_with("-----BEGIN")) || (!is_text && lines.iter().any(is_mapping)) {
        return Vec::new();
    }
    let items = lines.into_iter().filter(|line| is_text || !line.starts_with('#'));
    items.map(|line| line.strip_prefix("- ").unwrap_or(line)).map(|item| quoted(item).unwrap_or(item)).collect()
}

fn quoted_items(mut list: &str) -> Vec<&str> {
    let mut items = Vec::new();
    while let Some(item) = quoted(list.trim_start_matches([',', ' ', '\t', '\r', '\n'])) {
        items.push(item);
        list = list.get(range_of(item, list).end + 1..).unwrap_or_default();
    }
    items
}

/// The inside of the quotes that `text` starts with. A quote that is never closed ends with its line.
fn quoted(text: &str) -> Option<&str> {
    // JSON inside a JSON string.
    if let Some(inside) = text.strip_prefix("\\\"") {
        return inside.split("\\\"").next().and_then(|value| value.lines().next());
    }
    let quote = QUOTES.into_iter().find(|quote| text.starts_with(quote))?;
    let inside = &text[quote.len()..];
    until_quote(inside, quote).or_else(|| inside.lines().next())
}

/// `inside` up to its closing quote.
pub(super) fn until_quote<'a>(inside: &'a str, quote: &str) -> Option<&'a str> {
    let mut from = 0;
    loop {
        let at = from + inside[from..].find(quote)?;
        let backslashes = inside[..at].bytes().rev().take_while(|byte| *byte == b'\\').count();
        if quote == "\"" && backslashes % 2 == 1 {
            from = at + 1;
        } else if quote == "'" && inside[at + 1..].starts_with('\'') {
            // YAML writes a quote twice.
            from = at + 2;
        } else {
            return Some(&inside[..at]);
        }
    }
}

/// As in `--api-key VALUE`, and in `["--api-key", "VALUE"]` among a server's arguments.
fn after_flags(text: &str) -> Vec<KeyPlace<'_>> {
    let mut keys = Vec::new();
    for (at, _) in text.match_indices("--").filter(|(at, _)| !text[..*at].ends_with(is_in_name)) {
        let rest = text[at..].trim_start_matches(is_in_name);
        let name = &text[at + 2..text.len() - rest.len()];
        let next = match rest.strip_prefix(['"', '\'']) {
            Some(in_list) => in_list.trim_start().strip_prefix(',').map(str::trim_start),
            None => rest.strip_prefix(' '),
        };
        let Some(next) = next.filter(|_| could_name_a_key(name)) else { continue };
        let ends_word = |character: char| character.is_whitespace() || "\"';)".contains(character);
        let value = quoted(next).or_else(|| next.split(ends_word).next()).unwrap_or(next);
        if !value.starts_with('-') && is_key(name, value) {
            keys.push(KeyPlace { range: range_of(value, text), name });
        }
    }
    keys
}

/// As in fish's `set -gx NAME VALUE`, csh's `setenv NAME VALUE` and tmux's `set-environment -g NAME VALUE`.
fn after_set_commands(text: &str) -> impl Iterator<Item = KeyPlace<'_>> {
    text.lines().filter_map(move |line| {
        let mut words = line.split_whitespace().filter(|word| !word.starts_with('-') && *word != "#");
        words.next().filter(|command| ["set", "setenv", "set-environment"].contains(command))?;
        let (name, word) = (words.next()?, words.next().filter(|word| !word.starts_with(['(', '$']))?);
        let value = quoted(&line[range_of(word, line).start..]).unwrap_or(word);
        is_key(name, value).then(|| KeyPlace { range: range_of(value, text), name })
    })
}
