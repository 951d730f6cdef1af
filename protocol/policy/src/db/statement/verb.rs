//! A statement's first word.

/// A statement's first word in lower case, past comments and brackets.
pub fn verb(statement: &str) -> String {
    let mut rest = statement;
    loop {
        rest = rest.trim_start_matches(|character: char| character.is_whitespace() || character == '(');
        let comment = [("--", "\n"), ("#", "\n"), ("/*", "*/")].into_iter().find(|(open, _)| rest.starts_with(open));
        match comment {
            Some((_, close)) => rest = rest.split_once(close).map_or("", |(_, after)| after),
            None => return rest.chars().take_while(char::is_ascii_alphabetic).collect::<String>().to_ascii_lowercase(),
        }
    }
}

/// Whether the statement's purpose is its rows. A function in it may still write.
pub fn is_for_rows(statement: &str) -> bool {
    ["select", "values", "table", "show"].contains(&verb(statement).as_str())
}
