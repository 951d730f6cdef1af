//! The secrets inside a secret: the password of a URL or a connection string, a token in JSON or after `Bearer`.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use protocol::json::{is_container, members, string};
use zeroize::Zeroizing;

use crate::names::{Purpose, is_public_name, key_words_in};
use crate::random::{is_token, is_word};

/// A shorter password would be found in ordinary words.
const SHORTEST_PASSWORD: usize = 6;
/// Under a name such as `auth`, shorter values are words such as `bearer`.
const SHORTEST_NAMED: usize = 8;

type Found = Vec<Zeroizing<String>>;

/// The secrets inside `text`. Each is shorter than `text`, and may hold further secrets.
pub fn secrets_in(text: &str) -> Vec<Zeroizing<String>> {
    let mut found = Found::new();
    match protocol::json::Json::parse(text).map(|json| Zeroizing::new(json.into_text())) {
        Some(json) if is_container(&json) => in_json(&json, "", &mut found),
        // Redaction already looks for each line of a PEM file.
        _ if text.contains("-----BEGIN") => {}
        _ => in_text(text, &mut found),
    }
    found.retain(|secret| secret.len() < text.len());
    found.sort_unstable_by(|left, right| left.cmp(right));
    found.dedup();
    found
}

/// `name` is the key under which `value` stands.
fn in_json(value: &str, name: &str, found: &mut Found) {
    if is_container(value) {
        for member in members(value) {
            let name = if value.starts_with('{') { member.name() } else { name.to_owned() };
            in_json(member.value, &name, found);
        }
    } else if let Some(text) = string(value).map(Zeroizing::new) {
        if is_named_secret(name, &text) || (is_token(&text) && !is_public_name(name)) {
            found.push(Zeroizing::new(text.trim().to_owned()));
        } else if !is_public_name(name) {
            found.extend(secrets_in(&text));
        } else {
            text.split_whitespace().for_each(|word| passwords_of_logins(word, found));
        }
    }
}

fn in_text(text: &str, found: &mut Found) {
    for word in text.split_whitespace() {
        passwords_of_logins(word, found);
        for part in places_for_a_token(word) {
            let (name, value) = match part.split_once('=') {
                // Base64 has `=` only at its end.
                Some((name, value)) if is_name(name) && !value.trim_matches('=').is_empty() => (name, value),
                _ => ("", part),
            };
            if is_token(value) && !is_public_name(name) {
                found.push(Zeroizing::new(value.to_owned()));
            }
        }
    }
    // An assignment inside a value is skipped here, and found when the caller searches that value.
    let mut end_of_last_value = 0;
    for (at, sign) in text.match_indices(['=', ':']) {
        let (before, after) = (text[..at].trim_end(), &text[at + 1..]);
        let name = before.rsplit(|character: char| !is_in_name(character)).next().unwrap_or_default();
        let is_assignment = (sign == "=" || after.starts_with(' ')) && is_name(name);
        if !is_assignment || at < end_of_last_value {
            continue;
        }
        let value = assigned_value(after);
        if is_named_secret(name, value) {
            push_with_decoded(value, found);
            end_of_last_value = at + value.len();
        }
    }
}

/// The stretches of a word between its separators, less a URL's host and the id in `id:token`.
fn places_for_a_token(word: &str) -> Vec<&str> {
    let (login, rest) = match word.split_once("://") {
        Some((_, rest)) => {
            let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
            (authority.rsplit_once('@').map_or("", |(login, _)| login), rest)
        }
        None => (word, ""),
    };
    let login = login.split_once(':').filter(|(_, password)| is_token(password)).map_or(login, |(_, token)| token);
    login.split([':', ',', ';', '"', '\'']).chain(rest.split(['/', ':', '@', '?', '&', '=', '#', ';', ','])).collect()
}

/// Finds each `user:password@host` in a word. A password may have an `@` or a `/`, and a word several URLs or no scheme.
fn passwords_of_logins(word: &str, found: &mut Found) {
    /// After this many, an `@` is in a path or a query.
    const MOST_AT_SIGNS: usize = 4;
    let has_scheme = word.contains("://");
    for url in word.split("://").skip(usize::from(has_scheme)) {
        let Some((_, rest)) = url.split_once(':').filter(|(user, _)| !user.contains('/')) else { continue };
        let after_port = rest.trim_start_matches(|character: char| character.is_ascii_digit());
        let starts_with_a_port = after_port.len() < rest.len() && after_port.starts_with('/');
        for (at, _) in rest.match_indices('@').take(MOST_AT_SIGNS) {
            let (password, after) = (&rest[..at], &rest[at + 1..]);
            let is_last = has_scheme && !after.contains('@');
            // In `postgres://postgres:postgres@host`, the password is a word that any reply may have.
            let is_public = is_word(password) && word.matches(password).count() > 1;
            let is_a_path = starts_with_a_port && password.contains(['?', '=']);
            if (is_last || starts_with_a_host(after)) && password.len() >= SHORTEST_PASSWORD && !is_public && !is_a_path
            {
                push_with_decoded(password, found);
            }
        }
    }
}

/// A random password can have a `:` and an `@` too, and the part between them must not count as a password.
fn starts_with_a_host(text: &str) -> bool {
    let is_in_host =
        |character: char| character.is_ascii_lowercase() || character.is_ascii_digit() || ".-_".contains(character);
    let after = text.trim_start_matches(is_in_host);
    let host = &text[..text.len() - after.len()];
    let has_port = after.strip_prefix(':').is_some_and(|port| port.starts_with(|digit: char| digit.is_ascii_digit()));
    let ends_well = has_port || after.starts_with(['/', ',', '?']) || (after.is_empty() && host.contains('.'));
    (host.len() >= 2 && ends_well) || text.starts_with("tcp(") || text.starts_with("unix(")
}

fn push_with_decoded(value: &str, found: &mut Found) {
    found.push(Zeroizing::new(value.to_owned()));
    if let Ok(Cow::Owned(decoded)) = percent_decode_str(value).decode_utf8() {
        found.push(Zeroizing::new(decoded));
    }
}

/// The value that `text` starts with, in quotes or up to the next separator.
fn assigned_value(text: &str) -> &str {
    let text = text.trim_start_matches(' ');
    let quoted = |open: char, close: char| Some(text.strip_prefix(open)?.split_once(close)?.0);
    let plain = || text.split(|character: char| character.is_whitespace() || matches!(character, '&' | ';')).next();
    let plain = || plain().map(without_further_assignments);
    quoted('"', '"').or_else(|| quoted('\'', '\'')).or_else(|| quoted('{', '}')).or_else(plain).unwrap_or_default()
}

/// A comma ends a value only where another `name=` follows, since a password may have a comma.
fn without_further_assignments(value: &str) -> &str {
    let is_assignment = |rest: &str| rest.trim_start_matches(is_in_name).starts_with('=') && !rest.starts_with('=');
    let end = value.match_indices(',').map(|(at, _)| at).find(|at| is_assignment(&value[at + 1..]));
    &value[..end.unwrap_or(value.len())]
}

fn is_named_secret(name: &str, value: &str) -> bool {
    let shortest = |word| if matches!(word, "pass" | "pwd") { SHORTEST_PASSWORD } else { SHORTEST_NAMED };
    !is_public_name(name) && key_words_in(name, Purpose::Embedded).any(|word| value.trim().len() >= shortest(word))
}

/// Whether `name` is a word that a person chose, and no stretch of a random key that happens to stand before a `=`.
fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(is_in_name) && name.bytes().filter(u8::is_ascii_digit).count() <= 1
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_is_secret_and_nothing_public() {
        const TOKEN: &str = "ntn_4aB7cD1eF3gH5iJ9kL2mN";
        let cases: [(&str, &[&str]); _] = [
            ("app:Xk29fjq0Lm7pw@tcp(db:3306)/shop", &["Xk29fjq0Lm7pw"]),
            ("amqp://a:Qw83hfLz01mx@h1,amqp://a:Zr55ndKe72vb@h2", &["Qw83hfLz01mx", "Zr55ndKe72vb"]),
            ("amqp://a:Qw83hfLz01mx@h1,amqp://a:Qw83hfLz01mx@h2", &["Qw83hfLz01mx"]),
            ("https://u:Pm47dkWq19zt@host/p?to=a@b.com", &["Pm47dkWq19zt", "Pm47dkWq19zt@host/p?to=a"]),
            ("https://host:443/p?to=ada@example.com", &[]),
            ("https://0123456789abcdef0123456789abcdef.r2.example.com/bucket", &[]),
            ("AC0123456789abcdef0123456789abcdef:ntn_4aB7cD1eF3gH5iJ9kL2mN", &[TOKEN]),
            ("https://ntn_4aB7cD1eF3gH5iJ9kL2mN@example.com/", &[TOKEN]),
            ("a_key=Zq0x81LmPw0,b_key=Zq1x,81LmPw1", &["Zq0x81LmPw0", "Zq1x,81LmPw1"]),
            ("aB3:xY7kLm@9Q", &[]),
            ("postgres://app:hunter2@db.example.com:5432/shop-production-2024?sslmode=require", &["hunter2"]),
            ("mysql://app:p%40ss%2Fw0rd@db/shop", &["p%40ss%2Fw0rd", "p@ss/w0rd"]),
            ("redis://:p@ss/w0rd@cache:6379/0", &["p@ss/w0rd"]),
            ("postgres://postgres:postgres@localhost/postgres", &[]),
            ("jdbc:mysql://db/shop?user=app&password=hunter2&ssl=true", &["hunter2"]),
            ("host=db user=app password='two words' dbname=shop", &["two words"]),
            ("Server=db;User Id=app;Pwd={a;b;cde};", &["a;b;cde"]),
            ("https://hooks.example.com/services/T012/B345/ntn_4aB7cD1eF3gH5iJ9kL2mN", &[TOKEN]),
            ("https://api.example.com/v1?api_key=abcdefgh&format=json", &["abcdefgh"]),
            ("Bearer ntn_4aB7cD1eF3gH5iJ9kL2mN", &[TOKEN]),
            ("ada@example.com:ntn_4aB7cD1eF3gH5iJ9kL2mN", &[TOKEN]),
            ("REGION=eu-west-1\r\nVALUE=ntn_4aB7cD1eF3gH5iJ9kL2mN\r\n", &[TOKEN]),
            (r#"{"a": [{"X-Custom": "ntn_4aB7cD1eF3gH5iJ9kL2mN"}], "Notion-Version": "2022-06-28"}"#, &[TOKEN]),
            (
                r#"{"token_uri": "https://example.com/token", "token_type": "bearer", "password": "a\"bcdef"}"#,
                &["a\"bcdef"],
            ),
            (r#"{"client_id": "4aB7cD1eF3gH5iJ9kL2mN", "url": "amqp://app:hunter2@queue"}"#, &["hunter2"]),
            (TOKEN, &[]),
            ("tok_T3st/9Zq+7xW=k2LmN5pR8", &[]),
            ("aB3:xY7kLm9Q", &[]),
        ];
        for (text, expected) in cases {
            assert_eq!(secrets_in(text).iter().map(|secret| secret.as_str()).collect::<Vec<_>>(), expected, "{text}");
        }
    }
}
