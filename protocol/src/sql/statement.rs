//! What can be told from a statement's words and its columns' names.

/// Names for a row's columns. A repeated one gets `_2`, `_3` and so on, so that both survive.
pub fn distinct_names<'a>(columns: impl Iterator<Item = &'a str>) -> Vec<String> {
    let columns: Vec<&str> = columns.collect();
    let mut names: Vec<String> = Vec::new();
    for column in &columns {
        let mut name = (*column).to_owned();
        let mut number = 1;
        // A numbered name must not take one that a later column really has.
        while names.contains(&name) || (number > 1 && columns.contains(&name.as_str())) {
            number += 1;
            name = format!("{column}_{number}");
        }
        names.push(name);
    }
    names
}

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
