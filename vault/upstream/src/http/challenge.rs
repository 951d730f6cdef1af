//! The parameters of a `WWW-Authenticate` header. See RFC 9110, section 11.

/// The value of the first parameter of this name. All parameters are read in their order, so that none
/// is found inside another's quotes.
pub(super) fn parameter(challenge: &str, name: &str) -> Option<String> {
    let mut rest = challenge;
    while let Some((before, after)) = rest.split_once('=') {
        let value;
        (value, rest) = first_value(after.trim_start());
        if before.trim_end().rsplit([' ', ',']).next()?.eq_ignore_ascii_case(name) {
            return Some(value).filter(|value| !value.is_empty());
        }
    }
    None
}

/// The word or the quoted string at the start of `text`, and what follows it.
fn first_value(text: &str) -> (String, &str) {
    let Some(quoted) = text.strip_prefix('"') else {
        let (word, rest) = text.split_once([' ', ',']).unwrap_or((text, ""));
        return (word.to_owned(), rest);
    };
    let (mut value, mut characters) = (String::new(), quoted.chars());
    while let Some(character) = characters.next().filter(|character| *character != '"') {
        value.extend(if character == '\\' { characters.next() } else { Some(character) });
    }
    (value, characters.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenges_parameter_is_found_only_outside_quotes() {
        for (challenge, scope) in [
            (r#"Bearer scope="a b""#, Some("a b")),
            (r#"Basic realm=x, Bearer error="no",SCOPE = a,other=b"#, Some("a")),
            (r#"Bearer realm="\" scope=admin", scope="a\/b""#, Some("a/b")),
            (r#"Bearer realm="scope=admin", my_scope="a""#, None),
            (r#"Bearer scope="""#, None),
            (r#"Negotiate YWJj==, Bearer scope="a""#, Some("a")),
            (r#"Bearer scope="a b"#, Some("a b")),
            ("Bearer", None),
        ] {
            assert_eq!(parameter(challenge, "scope").as_deref(), scope, "{challenge}");
        }
    }
}
