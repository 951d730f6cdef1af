//! Values that several commands take.

use policy::Approval;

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

pub fn require_confirm_auto(approval: Approval, confirmed: bool) -> anyhow::Result<()> {
    anyhow::ensure!(
        approval != Approval::Auto || confirmed,
        "with auto, agents use this preset without asking you. Add --confirm-auto if you mean that"
    );
    Ok(())
}

/// The items of flags that each take a list with commas.
pub fn split_lists(lists: &[String]) -> Vec<String> {
    let mut items = Vec::new();
    for list in lists {
        for item in split_at_bare_commas(list) {
            if !item.trim().is_empty() {
                items.push(item.trim().to_owned());
            }
        }
    }
    items
}

/// A comma inside a pattern's brackets, or after a backslash, is part of its item.
fn split_at_bare_commas(list: &str) -> Vec<String> {
    let mut items = Vec::new();
    let mut item = String::new();
    let mut open_groups = 0u32;
    let mut open_classes = 0u32;
    let mut is_escaped = false;
    for character in list.chars() {
        match character {
            _ if is_escaped => {}
            ',' if open_groups == 0 && open_classes == 0 => {
                items.push(std::mem::take(&mut item));
                continue;
            }
            '[' => open_classes += 1,
            // At the start of a character class, `]` is a literal.
            ']' if !item.ends_with('[') && !item.ends_with("[^") => open_classes = open_classes.saturating_sub(1),
            '(' | '{' if open_classes == 0 => open_groups += 1,
            ')' | '}' if open_classes == 0 => open_groups = open_groups.saturating_sub(1),
            _ => {}
        }
        is_escaped = !is_escaped && character == '\\';
        item.push(character);
    }
    items.push(item);
    items
}

/// Seconds, from runs of digits and a unit such as `2h30m`.
pub fn duration(text: &str) -> Result<u64, String> {
    match seconds_of(text) {
        None | Some(0) => Err("write a length such as 90s, 15m, 2h30m or 7d".to_owned()),
        Some(seconds) if seconds <= LONGEST_GRANT_SECONDS => Ok(seconds),
        Some(_) => Err("the longest grant is 30d; use --permanent for more".to_owned()),
    }
}

fn seconds_of(text: &str) -> Option<u64> {
    text.trim().split_inclusive(|character: char| !character.is_ascii_digit()).map(seconds_in).sum()
}

/// One number with its unit, such as `30m`.
fn seconds_in(part: &str) -> Option<u64> {
    let (digits, unit) = part.split_at_checked(part.len() - 1)?;
    let count: u32 = digits.parse().ok()?;
    let unit_seconds = match unit.to_ascii_lowercase().as_str() {
        "s" => 1,
        "m" => 60,
        "h" => 3600,
        "d" => 86_400,
        _ => return None,
    };
    Some(u64::from(count) * unit_seconds)
}

pub fn past_time(text: &str) -> Result<jiff::Timestamp, &'static str> {
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    if let Ok(midnight) = format!("{text}T00:00:00Z").parse() {
        return Ok(midnight);
    }
    let ago = seconds_of(text).filter(|_| !text.trim().is_empty()).map(std::time::Duration::from_secs);
    ago.and_then(|ago| jiff::Timestamp::now().checked_sub(ago).ok())
        .ok_or("write a time such as 2030-01-01T00:00:00Z, a date such as 2030-01-01, or a length such as 2h or 90d")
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
