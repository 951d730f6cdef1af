//! Whether a text of no known shape looks random, as a key does.
//!
//! Each test sets a key apart from another kind of text: a secret's name, a part of a URL, a host or a setting.

const SHORTEST_RANDOM_RUN: usize = 16;
const SHORTEST_TOKEN: usize = 20;
const SHORTEST_IN_HEX: usize = 32;
/// A shorter text could turn up in an ordinary reply.
const SHORTEST_CERTAIN_KEY: usize = 12;

/// Whether someone may have pasted a key where its name belongs.
pub fn looks_like_a_key(name: &str) -> bool {
    // One digit is usual in a name, as in `oauth2clientsecret`.
    let is_random = |run: &str| run.len() >= 20 || (run.len() >= 12 && digits(run) >= 2);
    let has_both_cases = name.contains(char::is_uppercase) && name.contains(char::is_lowercase);
    let is_mixed = name.len() >= 16 && has_both_cases && digits(name) >= 2 && switches(name) >= 6;
    is_mixed || name.split(|character: char| !character.is_ascii_alphanumeric()).any(is_random)
}

/// Whether more of `text` is random than a person would type for an example.
pub(crate) fn is_long_and_random(text: &str) -> bool {
    switches(text) >= 12
}

/// How often a letter meets a digit, or a capital follows a small letter. That is rare in names and usual in keys.
fn switches(text: &str) -> usize {
    let is_switch = |pair: &&[u8]| match **pair {
        [one, next] if one.is_ascii_alphanumeric() && next.is_ascii_alphanumeric() => {
            one.is_ascii_digit() != next.is_ascii_digit() || (one.is_ascii_lowercase() && next.is_ascii_uppercase())
        }
        _ => false,
    };
    text.as_bytes().windows(2).filter(is_switch).count()
}

/// Whether a person seems to have typed a text that has a key's shape, as for a test or a manual.
pub(crate) fn is_made_up(key: &str) -> bool {
    const KEYBOARD_RUN: usize = 6;
    let body = key.split(['_', '-']).max_by_key(|part| part.len()).unwrap_or(key);
    let is_typed =
        |run: &[u8]| [0, 1].iter().any(|step| run.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == *step));
    let is_words = is_made_of_words(key) || (digits(body) == 0 && switches(body) < 3 && !key.starts_with('A'));
    // Our own placeholders and stand-ins are hexadecimal, as real keys of only a few kinds are.
    let is_of_hexadecimal_kind = key.starts_with("dop_")
        || key.starts_with("sk-or-")
        || key.starts_with("xox")
        || key.starts_with("xapp-1-")
        || key.strip_prefix("sk-") == Some(body);
    let is_stand_in =
        !is_of_hexadecimal_kind && body.trim_start_matches("AIza").bytes().all(|byte| byte.is_ascii_hexdigit());
    is_words
        || is_stand_in
        || key.to_ascii_lowercase().contains("fake")
        || body.as_bytes().windows(KEYBOARD_RUN).any(is_typed)
}

/// Whether a part of a URL or an argument is a key, rather than a word or the name of a route or a model.
pub(crate) fn is_random(text: &str) -> bool {
    let is_long = |run: &str| run.len() >= 24 || (run.len() >= SHORTEST_RANDOM_RUN && digits(run) >= 2);
    let has_long_run = text.split(|character: char| !character.is_ascii_alphanumeric()).any(is_long);
    let fewest_switches = if digits(text) > 0 { 4 } else { 6 };
    has_long_run || (text.len() >= SHORTEST_RANDOM_RUN && switches(text) >= fewest_switches)
}

/// Whether `text` looks random, unlike a host's or a database's name.
pub fn is_token(text: &str) -> bool {
    let is_random = |run: &str| {
        let has = |test: fn(&u8) -> bool| run.as_bytes().iter().any(test);
        run.len() >= SHORTEST_RANDOM_RUN && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic)
    };
    let is_hex = text.len() >= SHORTEST_IN_HEX && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    text.len() >= SHORTEST_TOKEN
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-+/=.~".contains(&byte))
        && (is_hex || text.split(['_', '-', '.']).any(is_random))
}

/// Whether a stored value cannot be a setting, such as a server's address. To blank a setting in every reply would
/// spoil unrelated results.
pub fn could_only_be_a_key(text: &str) -> bool {
    // A key in base64 can start with a slash too.
    let is_path = text.starts_with("~/") || (text.starts_with('/') && !is_token(text) && !text.contains(['+', '=']));
    let is_address = is_path || text.contains("://");
    let is_host_or_mailbox = text.contains('.')
        && !is_token(text)
        && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b".-_@:".contains(&byte));
    // An AWS access key's id stands in every signed link, which must keep working.
    let is_access_key_id =
        text.len() == 20 && text.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
    text.len() >= SHORTEST_CERTAIN_KEY
        && !is_guessable(text)
        && !is_made_of_words(text)
        && !is_address
        && !is_host_or_mailbox
        && !is_access_key_id
}

/// Whether an agent could find this value by having an upstream repeat guesses, and watching for the mark.
pub fn is_guessable(value: &str) -> bool {
    const COMMON_WORDS: [&str; 8] =
        ["password", "passw0rd", "secret", "changeme", "admin", "qwerty", "letmein", "123456"];
    let value = value.trim().to_lowercase();
    let length = value.chars().count();
    let is_one_kind = value.chars().all(char::is_alphabetic) || value.chars().all(char::is_numeric);
    let has_common_word = COMMON_WORDS.iter().any(|word| value.contains(word));
    length < 10 || (length < 16 && (is_one_kind || has_common_word))
}

/// A word as people write it: in one letter case, or with a capital first.
pub(crate) fn is_word(text: &str) -> bool {
    const LONGEST_WORD: usize = 15;
    let is_all = |test: fn(&u8) -> bool, from: usize| text.as_bytes().iter().skip(from).all(test);
    text.len() <= LONGEST_WORD
        && is_all(u8::is_ascii_alphabetic, 0)
        && (is_all(u8::is_ascii_lowercase, 1) || is_all(u8::is_ascii_uppercase, 0))
}

/// Whether `text` is a name of several words and numbers, as of a region, a bucket, a model or a time zone.
pub(crate) fn is_made_of_words(text: &str) -> bool {
    const LONGEST_ABBREVIATION: usize = 4;
    let is_plain = |part: &str| {
        let is_abbreviation = part.len() <= LONGEST_ABBREVIATION
            && part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
        is_word(part) || is_abbreviation || part.bytes().all(|byte| byte.is_ascii_digit())
    };
    let parts: Vec<&str> = text.split(['-', '_', '/', '.', ' ', ':', ',']).collect();
    // Google's and Apple's app passwords are random letters in groups of one length.
    let is_in_equal_groups = parts.len() >= 4 && parts.iter().all(|part| part.len() == parts[0].len());
    !is_in_equal_groups
        && parts.iter().any(|part| part.len() > 1 && is_word(part))
        && parts.len() > 1
        && parts.into_iter().all(is_plain)
}

fn digits(text: &str) -> usize {
    text.bytes().filter(u8::is_ascii_digit).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_random_key_passes_every_test_and_a_setting_none() {
        let tests = [looks_like_a_key, is_random, is_token, could_only_be_a_key];
        for key in ["q7Lm2XvB9nKp4Zr8Tc1W", "023e105f4ecef8ad9ca31a8372d0c353", "ntn_4aB7cD1eF3gH5iJ9kL2mN"] {
            assert_eq!(tests.map(|test| test(key)), [true; 4], "{key}");
        }
        for setting in ["github_token", "eu-central-1", "America/New_York", "db.example.com", "/usr/local/bin", ""] {
            assert_eq!(tests.map(|test| test(setting)), [false; 4], "{setting}");
        }
    }

    #[test]
    fn a_short_or_common_value_is_guessable() {
        for (value, expected) in
            [("hunter2", true), ("Password2024!", true), ("123456789012", true), ("Xk9$(mQ2vLp8", false)]
        {
            assert_eq!(is_guessable(value), expected, "{value}");
        }
    }
}
