//! Cutting a value at a whole element or character, and saying where.

use std::collections::HashMap;

use protocol::json::{Json, Member, members_by, push_member, string, string_end, value_end};
use protocol::text::{clip, prefix, some_of};

/// Members this small are kept before large ones: they are the totals and cursors beside a long list.
const SMALL_BYTES: usize = 512;
/// Under a limit smaller than this, a value is left out rather than cut.
const SMALLEST_CUT_BYTES: usize = 64;

const LARGE_BYTES: usize = 32 << 10;

pub struct Cut {
    pub start: Json,
    /// Which parts are incomplete.
    pub what: String,
}

/// `None` if `json` already fits `limit` bytes.
pub fn cut(json: &Json, limit: usize) -> Option<Cut> {
    if json.text().len() <= limit {
        return None;
    }
    let large = large_containers(json.text());
    let mut cutter = Cutter { text: json.text(), large: &large, notes: Vec::new() };
    let start = cutter.value(json.text(), limit.max(SMALLEST_CUT_BYTES), "");
    Some(Cut { start: Json::from_edited(start), what: some_of(cutter.notes, 3) })
}

/// The longest start of `text` whose JSON string fits `limit` bytes, or nearly the longest.
pub fn fitting_prefix(text: &str, limit: usize) -> &str {
    let mut start = prefix(text, limit - 2);
    loop {
        let size = Json::of(start).text().len();
        if size <= limit {
            return start;
        }
        start = prefix(start, (start.len() * limit / size).min(start.len() - 1));
    }
}

/// Where each large array or object starts, and its length. Without this, every level of a deeply nested
/// reply would read all the levels below it again.
fn large_containers(text: &str) -> HashMap<usize, usize> {
    let mut large = HashMap::new();
    let mut open = Vec::new();
    let mut at = 0;
    while let Some(byte) = text.as_bytes().get(at) {
        match byte {
            b'"' => at = string_end(text, at) - 1,
            b'[' | b'{' => open.push(at),
            b']' | b'}' => {
                if let Some(start) = open.pop().filter(|start| at - start > LARGE_BYTES) {
                    large.insert(start, at + 1 - start);
                }
            }
            _ => {}
        }
        at += 1;
    }
    large
}

struct Cutter<'a> {
    text: &'a str,
    large: &'a HashMap<usize, usize>,
    notes: Vec<String>,
}

impl<'a> Cutter<'a> {
    /// `container` is a part of `self.text`.
    fn members(&self, container: &'a str) -> impl Iterator<Item = Member<'a>> + use<'a> {
        let Self { text, large, .. } = *self;
        members_by(container, move |rest| {
            let start = rest.as_ptr().addr() - text.as_ptr().addr();
            let known = rest.starts_with(['[', '{']).then(|| large.get(&start)).flatten();
            known.copied().unwrap_or_else(|| value_end(rest, 0))
        })
    }

    /// `place` is the value's path, for the notes.
    fn value(&mut self, value: &'a str, limit: usize, place: &str) -> String {
        if value.len() <= limit {
            return value.to_owned();
        }
        if value.starts_with('[') {
            return self.array(value, limit, place);
        }
        if value.starts_with('{') {
            return self.object(value, limit, place);
        }
        let Some(whole) = string(value) else {
            self.note(place, "is a number too long to show");
            return "null".to_owned();
        };
        let start = fitting_prefix(&whole, limit);
        self.note(place, &format!("has {} of {} bytes", start.len(), whole.len()));
        Json::of(start).into_text()
    }

    fn array(&mut self, array: &'a str, limit: usize, place: &str) -> String {
        let mut text = String::from("[");
        let mut shown = 0;
        for item in self.members(array) {
            if text.len() + item.value.len() + 2 > limit {
                break;
            }
            push_member(&mut text, "", item.value);
            shown += 1;
        }
        let first = self.members(array).next().filter(|_| shown == 0 && limit >= SMALLEST_CUT_BYTES + 2);
        if let Some(first) = first {
            text += &self.value(first.value, limit - 2, &format!("{place}[0]"));
            shown = 1;
        }
        let all = self.members(array).count();
        self.note(place, &format!("has {shown} of {all} elements"));
        text + "]"
    }

    fn object(&mut self, object: &'a str, limit: usize, place: &str) -> String {
        let size_of = |member: &Member<'_>| member.key.len() + member.value.len() + 2;
        let small: usize =
            self.members(object).map(|member| size_of(&member)).filter(|size| *size <= SMALL_BYTES).sum();
        let mut reserved = if small <= limit / 2 { small } else { 0 };
        let mut text = String::from("{");
        let mut left_out = 0;
        for member in self.members(object) {
            let is_small = size_of(&member) <= SMALL_BYTES;
            if is_small {
                reserved = reserved.saturating_sub(size_of(&member));
            }
            let left = limit.saturating_sub(text.len() + reserved + member.key.len() + 3);
            if member.value.len() <= left || (!is_small && left >= SMALL_BYTES) {
                let place = if place.is_empty() { member.name() } else { format!("{place}.{}", member.name()) };
                push_member(&mut text, member.key, &self.value(member.value, left, &place));
            } else {
                left_out += 1;
            }
        }
        if left_out > 0 {
            self.note(place, &format!("lacks {left_out} of its keys"));
        }
        text + "}"
    }

    fn note(&mut self, place: &str, what: &str) {
        let name = if place.is_empty() { "it".to_owned() } else { format!("`{}`", clip(place, 80)) };
        self.notes.push(format!("{name} {what}"));
    }
}
