//! Which repositories a search of GitHub is limited to.

/// Qualifiers that only narrow a search, so their values may hold a slash, a list or `@me`.
const FILTERS: &str = "assignee author base commenter committer filename head involves label mentions milestone path \
    project review-requested reviewed-by team team-review-requested user-review-requested";
/// Qualifiers that add repositories to a search.
const SCOPES: [&str; 4] = ["repo:", "user:", "org:", "owner:"];

/// `query` is a URL's. `None` if the search is not limited, or if that is not certain.
pub(super) fn searched_repositories(query: &str) -> Option<Vec<String>> {
    let mut searches = form_urlencoded::parse(query.as_bytes()).filter(|(key, _)| key.to_lowercase().starts_with('q'));
    let (key, search) = searches.next()?;
    if key != "q" || searches.next().is_some() || query.contains(';') {
        return None;
    }
    let mut names = Vec::new();
    for term in terms(&search) {
        match term.strip_prefix("repo:").and_then(|name| name.split_once('/')) {
            Some((owner, name)) if has_only(owner, "_-.") && has_only(name, "_-.") => {
                names.push(format!("{owner}/{name}").to_lowercase());
            }
            _ if only_narrows(term) => {}
            _ => return None,
        }
    }
    (!names.is_empty()).then_some(names)
}

/// Splits at the spaces outside quotes.
fn terms(search: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    search.split(move |character| {
        is_quoted ^= character == '"';
        character == ' ' && !is_quoted
    })
}

fn only_narrows(term: &str) -> bool {
    let lower = term.to_lowercase();
    // Operators count inside quotes too, in case GitHub reads the quotes in another way.
    let has_operator = ["or", "not"].contains(&lower.as_str()) || term.split([' ', '"']).any(|word| word == "OR");
    if has_operator || SCOPES.iter().any(|scope| lower.contains(scope)) {
        return false;
    }
    let term = lower.strip_prefix('-').unwrap_or(&lower);
    match term.split_once(':').filter(|(key, _)| !key.contains('"')) {
        Some((key, value)) if FILTERS.split(' ').any(|filter| filter == key) => {
            // A slash at the start opens a regular expression, which could swallow the `repo:` after it.
            !value.starts_with('/') && is_plain(value.strip_prefix('@').unwrap_or(value), "/,*")
        }
        Some((key, value)) => has_only(key, "_-.") && is_plain(value, ""),
        None => is_plain(term, ""),
    }
}

/// A word or a quoted phrase. `@name` is short for `user:name`, so an `@` may stand only inside a word.
fn is_plain(text: &str, more_punctuation: &str) -> bool {
    let text = text.strip_prefix('"').and_then(|phrase| phrase.strip_suffix('"')).unwrap_or(text);
    let names_a_user = text.match_indices('@').any(|(at, _)| !text[..at].ends_with(char::is_alphanumeric));
    !names_a_user && has_only(text, &format!(" _-.:@<>={more_punctuation}"))
}

fn has_only(text: &str, punctuation: &str) -> bool {
    text.chars().all(|character| character.is_alphanumeric() || punctuation.contains(character))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_limited(terms: &str) -> bool {
        let search = format!("salary repo:acme/web {terms}");
        let query = form_urlencoded::Serializer::new(String::new()).append_pair("q", &search).finish();
        searched_repositories(&query) == Some(vec!["acme/web".to_owned()])
    }

    #[test]
    fn a_filter_leaves_a_search_limited() {
        for terms in [
            r#"label:"good first""#,
            r#"-label:"area/ui: menus" reason:"not planned" "exact phrase""#,
            "path:src/x path:*.rs label:bug,ui",
            "author:app/dependabot assignee:@me",
            "author-email:ann@acme.example created:>=2024-01-01 std::io",
        ] {
            assert!(is_limited(terms), "{terms}");
        }
    }

    #[test]
    fn a_term_that_could_add_repositories_does_not() {
        for terms in [
            "@acme",
            "-@acme",
            "@acme/payroll",
            "acme/payroll",
            "x:@acme",
            "label:a,@acme",
            "repo:acme/web@acme",
            "repository:acme/payroll",
            "path:/a",
            r#""@acme""#,
            r#"label:"a @acme""#,
            r#"label:"a"@acme"#,
            r#"label:"a org:acme""#,
            r#"label:"a OR b""#,
            r#"label:"a\" b""#,
            r#"label:"a"#,
            "label:a\t@acme",
        ] {
            assert!(!is_limited(terms), "{terms}");
        }
    }
}
