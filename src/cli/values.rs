//! Values that several commands take.

use protocol::config::Approval;

const LONGEST_GRANT_SECONDS: u64 = 30 * 86_400;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub fn approval(word: &str) -> Result<Approval, &'static str> {
    let found = Approval::WORDS.iter().find(|(known, _)| known.eq_ignore_ascii_case(word));
    found.map(|(_, approval)| *approval).ok_or("it must be auto, prompt or deny")
}

/// Splits at commas, but not inside a pattern's brackets or after a backslash.
pub fn split_lists(lists: &[String]) -> Vec<String> {
    let mut items = Vec::new();
    for list in lists {
        let (mut item, mut groups, mut classes, mut escaped) = (String::new(), 0u32, 0u32, false);
        for character in list.chars() {
            match character {
                _ if escaped => {}
                ',' if groups + classes == 0 => {
                    items.push(std::mem::take(&mut item));
                    continue;
                }
                '[' => classes += 1,
                // First in a class, `]` is a member of it.
                ']' if !item.ends_with('[') && !item.ends_with("[^") => classes = classes.saturating_sub(1),
                '(' | '{' if classes == 0 => groups += 1,
                ')' | '}' if classes == 0 => groups = groups.saturating_sub(1),
                _ => {}
            }
            escaped = !escaped && character == '\\';
            item.push(character);
        }
        items.push(item);
    }
    items.iter().map(|item| item.trim().to_owned()).filter(|item| !item.is_empty()).collect()
}

/// Seconds, from runs of digits and a unit such as `2h30m`.
pub fn duration(text: &str) -> Result<u64, String> {
    let seconds = |part: &str| {
        let (digits, unit) = part.split_at_checked(part.len() - 1)?;
        let unit = [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400)]
            .into_iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(unit))?
            .1;
        Some(u64::from(digits.parse::<u32>().ok()?) * unit)
    };
    match text.trim().split_inclusive(|character: char| !character.is_ascii_digit()).map(seconds).sum() {
        Some(total @ 1..=LONGEST_GRANT_SECONDS) => Ok(total),
        Some(1..) => Err("the longest grant is 30d; use --permanent for more".to_owned()),
        _ => Err("write a length such as 90s, 15m, 2h30m or 7d".to_owned()),
    }
}

pub fn past_time(text: &str) -> Result<jiff::Timestamp, &'static str> {
    let ago = || duration(text).map(|seconds| jiff::Timestamp::now() - std::time::Duration::from_secs(seconds));
    text.parse().or_else(|_| format!("{text}T00:00:00Z").parse()).or_else(|_| ago()).map_err(
        |_| "write a time such as 2030-01-01T00:00:00Z, a date such as 2030-01-01, or a length up to 30d such as 2h",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_inside_patterns_do_not_split() {
        let lists = [r"/a/[0-9]{1,5}, /b/[a,b],/c/(x,y),/d\,e,/f/[(],/g/[^],],".to_owned(), "/h".to_owned()];
        assert_eq!(
            split_lists(&lists),
            ["/a/[0-9]{1,5}", "/b/[a,b]", "/c/(x,y)", r"/d\,e", "/f/[(]", "/g/[^],]", "/h"]
        );
    }

    #[test]
    fn durations_add_up_and_are_bounded() {
        assert_eq!(["2h30m", "45s", "30D"].map(duration), [Ok(9000), Ok(45), Ok(2_592_000)]);
        assert!(
            ["", "0s", "5", "h", "1.5h", "31d", "-1h", "1é", "99999999999d"].iter().all(|text| duration(text).is_err())
        );
    }
}
