//! Cutting a value at a whole element or character, and saying where.

use super::json::{Json, Member, members, push_member, string};
use crate::text::{clip, prefix, some_of};

/// Members this small are kept before large ones: they are the totals and cursors beside a long list.
const SMALL_BYTES: usize = 512;
/// With less room than this, a value is left out rather than cut.
const LEAST_ROOM: usize = 64;

pub struct Cut {
    pub kept: Json,
    /// Which parts are incomplete.
    pub what: String,
}

/// `None` if `json` already fits `room` bytes.
pub fn cut(json: &Json, room: usize) -> Option<Cut> {
    if json.text().len() <= room {
        return None;
    }
    let mut notes = Vec::new();
    let kept = cut_value(json.text(), room.max(LEAST_ROOM), "", &mut notes);
    Some(Cut { kept: Json(kept), what: some_of(notes, 3) })
}

fn cut_value(value: &str, room: usize, place: &str, notes: &mut Vec<String>) -> String {
    if value.len() <= room {
        return value.to_owned();
    }
    let name = if place.is_empty() { "it".to_owned() } else { format!("`{}`", clip(place, 80)) };
    match value.as_bytes()[0] {
        b'[' => {
            let (text, kept) = cut_array(value, room, place, notes);
            notes.push(format!("{name} has {kept} of {} elements", members(value).count()));
            text
        }
        b'{' => {
            let (text, left_out) = cut_object(value, room, place, notes);
            notes.extend((left_out > 0).then(|| format!("{name} lacks {left_out} of its keys")));
            text
        }
        _ => {
            let Some(whole) = string(value) else {
                notes.push(format!("{name} is a number too long to show"));
                return "null".to_owned();
            };
            let kept = fitting_prefix(&whole, room);
            notes.push(format!("{name} has {} of {} bytes", kept.len(), whole.len()));
            Json::of(kept).0
        }
    }
}

/// The longest start of `text` whose JSON string fits `room` bytes, or nearly the longest.
pub fn fitting_prefix(text: &str, room: usize) -> &str {
    let mut kept = prefix(text, room - 2);
    loop {
        let size = Json::of(kept).0.len();
        if size <= room {
            return kept;
        }
        kept = prefix(kept, (kept.len() * room / size).min(kept.len() - 1));
    }
}

fn cut_array(array: &str, room: usize, place: &str, notes: &mut Vec<String>) -> (String, usize) {
    let (mut text, mut kept) = (String::from("["), 0);
    for item in members(array) {
        if text.len() + item.value.len() + 2 > room {
            if kept == 0 && room >= LEAST_ROOM + 2 {
                text += &cut_value(item.value, room - 2, &format!("{place}[0]"), notes);
                kept = 1;
            }
            break;
        }
        push_member(&mut text, "", item.value);
        kept += 1;
    }
    (text + "]", kept)
}

fn cut_object(object: &str, room: usize, place: &str, notes: &mut Vec<String>) -> (String, usize) {
    let size = |member: &Member<'_>| member.key.len() + member.value.len() + 2;
    let small: usize = members(object).map(|member| size(&member)).filter(|size| *size <= SMALL_BYTES).sum();
    let mut reserved = if small <= room / 2 { small } else { 0 };
    let (mut text, mut left_out) = (String::from("{"), 0);
    for member in members(object) {
        if size(&member) <= SMALL_BYTES {
            reserved = reserved.saturating_sub(size(&member));
        }
        let left = room.saturating_sub(text.len() + reserved + member.key.len() + 3);
        if member.value.len() <= left || (size(&member) > SMALL_BYTES && left >= SMALL_BYTES) {
            let place = if place.is_empty() { member.name() } else { format!("{place}.{}", member.name()) };
            push_member(&mut text, member.key, &cut_value(member.value, left, &place, notes));
        } else {
            left_out += 1;
        }
    }
    (text + "}", left_out)
}
