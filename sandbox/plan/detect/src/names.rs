//! The one list of words that make a name sound like a key's, and the endings that say it is none.

use self::Position::{Anywhere, End, LastWord, Never, NotInAuthor, Suffix, Word};

/// Why a name is judged. Each purpose has a column in [`KEY_WORDS`], since a mistake has another cost in each.
#[derive(Debug, Clone, Copy)]
pub enum Purpose {
    /// Reporting a long value as a possible key. The value must look the part too, so a loose match will do.
    Report,
    /// Withholding a value from a command, however short the value is.
    Withhold,
    /// Passing a wrapped server's variable without a seal, and hiding its value from the owner.
    ServerVariable,
    /// Hiding a value that is written in the config, in a URL, a header or an argument.
    Inline,
    /// Redacting a part of a stored secret by itself.
    Embedded,
}

/// Where in a name a word counts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    Never,
    Anywhere,
    /// Anywhere but in `author`, as in `GIT_AUTHOR_EMAIL`.
    NotInAuthor,
    /// As a whole word, so that `pat` is not found in `PATH`.
    Word,
    /// As the whole last word.
    LastWord,
    /// At the end, also of a longer word.
    End,
    /// At the end, after a `_`.
    Suffix,
}

/// The columns are in the order of [`Purpose`]. `Never` is often there because a shorter word already covers the name.
#[rustfmt::skip]
const KEY_WORDS: [(&str, [Position; 5]); 22] = [
    //                 Report       Withhold  Server    Inline    Embedded
    ("token",         [Anywhere,    LastWord, End,      End,      Anywhere]),
    ("secret",        [Anywhere,    LastWord, End,      End,      Anywhere]),
    ("key",           [Anywhere,    Never,    End,      End,      Anywhere]),
    ("key_id",        [Never,       Never,    End,      Never,    Never]),
    ("api_key",       [Never,       End,      Never,    Never,    Never]),
    ("access_key",    [Never,       End,      Never,    Never,    Never]),
    ("apikey",        [Never,       LastWord, Never,    Never,    Never]),
    ("authtoken",     [Never,       LastWord, Never,    Never,    Never]),
    ("password",      [Anywhere,    LastWord, End,      End,      Never]),
    ("passwd",        [Anywhere,    LastWord, End,      End,      Never]),
    ("passphrase",    [Never,       LastWord, Never,    Never,    Never]),
    ("pgpassword",    [Never,       LastWord, Never,    Never,    Never]),
    ("pass",          [Word,        Suffix,   Suffix,   Never,    Anywhere]),
    ("pwd",           [Suffix,      Suffix,   Suffix,   End,      Anywhere]),
    ("pat",           [Word,        Never,    Suffix,   Never,    Never]),
    ("auth",          [NotInAuthor, Never,    Never,    End,      Anywhere]),
    ("authoriz",      [Anywhere,    Never,    Never,    Never,    Never]),
    ("authorization", [Never,       Never,    Never,    End,      Never]),
    ("credential",    [Anywhere,    Never,    Never,    End,      Anywhere]),
    ("cookie",        [Word,        Never,    Never,    Never,    Anywhere]),
    ("sig",           [Never,       Never,    Never,    End,      Anywhere]),
    ("signature",     [Never,       Never,    Never,    End,      Never]),
];

/// For [`Purpose::Report`]: a name such as `AUTH_MODE` holds a setting, whatever else is in it.
const SETTING_ENDINGS: [&str; 9] =
    ["_mode", "_model", "_layout", "_type", "_method", "_provider", "_name", "_sock", "_region"];
/// For [`Purpose::Embedded`]: a name such as `token_uri` describes a key, and holds none.
const PUBLIC_ENDINGS: [&str; 11] =
    ["id", "uri", "url", "endpoint", "type", "name", "file", "path", "method", "mode", "version"];
/// For [`Purpose::Inline`]: a name such as `tenant` announces an identifier, which looks as random as a key and is none.
#[rustfmt::skip]
const IDENTIFIER_ENDINGS: [&str; 20] = [
    "id", "ref", "rev", "commit", "version", "account", "app", "application", "base", "bucket", "org", "organization",
    "project", "repo", "spreadsheet", "subscription", "team", "tenant", "workspace", "zone",
];

/// The words that can mark a key's name for `purpose`, in lower case.
pub fn key_words(purpose: Purpose) -> impl Iterator<Item = &'static str> {
    KEY_WORDS.iter().filter(move |(_, positions)| positions[purpose as usize] != Never).map(|(word, _)| *word)
}

/// Whether `name`, in any letter case, sounds like a key's.
pub fn is_key_name(name: &str, purpose: Purpose) -> bool {
    key_words_in(name, purpose).next().is_some()
}

pub(crate) fn key_words_in(name: &str, purpose: Purpose) -> impl Iterator<Item = &'static str> + use<> {
    let name = match purpose {
        Purpose::Inline => in_singular(name),
        _ => name.to_ascii_lowercase(),
    };
    let found = KEY_WORDS.iter().filter(move |(word, positions)| positions[purpose as usize].finds(word, &name));
    found.map(|(word, _)| *word)
}

impl Position {
    /// `name` is in lower case.
    fn finds(self, word: &str, name: &str) -> bool {
        let mut words = name.split(|character: char| !character.is_ascii_alphabetic());
        match self {
            Never => false,
            Anywhere => name.contains(word),
            NotInAuthor => name.replace("author", "").contains(word),
            Word => words.any(|whole| whole == word),
            LastWord => words.next_back() == Some(word),
            End => name.ends_with(word),
            Suffix => name.strip_suffix(word).is_some_and(|before| before.ends_with('_')),
        }
    }
}

pub(crate) fn is_setting_name(name: &str) -> bool {
    ends_with_any(&name.to_ascii_lowercase(), &SETTING_ENDINGS)
}

pub(crate) fn is_public_name(name: &str) -> bool {
    ends_with_any(&name.to_ascii_lowercase(), &PUBLIC_ENDINGS)
}

pub(crate) fn is_identifier_name(name: &str) -> bool {
    ends_with_any(&in_singular(name), &IDENTIFIER_ENDINGS)
}

/// Whether the whole last word of `name` announces no key. `SENDGRID` only ends in the letters of `id`.
pub(crate) fn ends_in_a_public_word(name: &str) -> bool {
    let name = in_singular(name);
    let last = name.rsplit(['_', '-', '.']).next().unwrap_or_default();
    PUBLIC_ENDINGS
        .iter()
        .chain(&IDENTIFIER_ENDINGS)
        .chain(&["clientid", "guid", "sid", "uuid"])
        .any(|word| *word == last)
}

/// In lower case. A URL's path has its names in the plural, as in `/accounts/ID`.
fn in_singular(name: &str) -> String {
    let lower = name.to_ascii_lowercase();
    lower.strip_suffix('s').unwrap_or(&lower).to_owned()
}

fn ends_with_any(name: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| name.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::Purpose::{Embedded, Inline, Report, ServerVariable, Withhold};
    use super::*;

    #[test]
    fn each_purpose_reads_a_name_in_its_own_way() {
        // The first letter of each purpose for which the name is a key's.
        for (name, expected) in [
            ("GITHUB_TOKEN", "RWSIE"),
            ("PGPASSWORD", "RWSIE"),
            ("MYSQL_PWD", "RWSIE"),
            ("OPENAI_API_KEY", "RWSIE"),
            ("SPACE_KEY", "RSIE"),
            ("DB_PASS", "RWSE"),
            ("GH_PAT", "RS"),
            ("AWS_ACCESS_KEY_ID", "RSE"),
            ("MAX_THINKING_TOKENS", "RIE"),
            ("Authorization", "RIE"),
            ("X-Amz-Signature", "IE"),
            ("GIT_AUTHOR_EMAIL", "E"),
            ("OLDPWD", "IE"),
            ("PATH", ""),
        ] {
            let purposes = [('R', Report), ('W', Withhold), ('S', ServerVariable), ('I', Inline), ('E', Embedded)];
            let found = purposes.into_iter().filter(|(_, purpose)| is_key_name(name, *purpose));
            assert_eq!(found.map(|(letter, _)| letter).collect::<String>(), expected, "{name}");
        }
    }
}
