//! A part of a long JSON body: whole elements of its main list where that works, and else a stretch of its text.

use std::ops::Range;

use protocol::json::{Json, members};
use protocol::text::clip;

use crate::cut::cut;
use crate::fit::Shown;
use crate::next_page::{ELEMENTS_GO_HERE, without_next_page};
use crate::part::{self, BodyFacts, Part};
use crate::redacted::Redacted;

/// Each level reads the body once more.
const DEEPEST_LIST: usize = 6;
const FEWER_FIELDS: &str = "With `fields`, more fits.";

/// The list that takes up nearly all of a body.
struct MainList<'a> {
    body: &'a str,
    list: &'a str,
    /// The list's path, for the notice.
    place: String,
}

/// `json` has been redacted.
pub(crate) fn of_json(json: Json, facts: &BodyFacts) -> Part {
    let text = json.text();
    let total = text.len() as u64;
    let start = text.ceil_char_boundary(facts.start_in(total) as usize);
    if start == 0 && text.len() <= facts.room() {
        return Shown::whole(Redacted(json)).into();
    }
    // In a body that fits, an offset can only mean a place in its text.
    let list = MainList::find(text, facts.room() / 2).filter(|_| text.len() > facts.room() && start < text.len());
    if let Some(part) = list.as_ref().and_then(|list| list.elements_from(start, facts)) {
        return part;
    }
    if facts.offset.is_none()
        && let Some(outline) = cut(&json, facts.room())
    {
        let part = Part::new(without_next_page(outline.start), &outline.what, Some(0), facts);
        return part.with_notice("That gives all of its text, in parts.").with_notice(FEWER_FIELDS);
    }
    // The part stops at the next element, from which whole elements may fit again.
    let end = list.map_or(text.len(), |list| list.next_start_after(start));
    let stretch = &text[start..end];
    part::of_stretch(stretch, start as u64, total, facts).with_notice("The body is a stretch of the JSON's text.")
}

impl<'a> MainList<'a> {
    /// `None` if more than `most_around` bytes lie around the list.
    fn find(body: &'a str, most_around: usize) -> Option<Self> {
        let mut value = body;
        let mut names = Vec::new();
        while value.starts_with('{') && names.len() < DEEPEST_LIST {
            let largest = members(value).max_by_key(|member| member.value.len())?;
            names.push(largest.name());
            value = largest.value;
        }
        let place = if names.is_empty() { "it".to_owned() } else { format!("`{}`", clip(&names.join("."), 80)) };
        (value.starts_with('[') && body.len() - value.len() <= most_around).then_some(Self { body, list: value, place })
    }

    /// The offset of the first element after `start`, or else of what follows the list.
    fn next_start_after(&self, start: usize) -> usize {
        let next = self.spans().skip(1).find(|span| span.start > start);
        next.map_or(self.span_of(self.list).end, |span| span.start)
    }

    /// `value` borrows from the body, so its address gives its place there.
    fn span_of(&self, value: &str) -> Range<usize> {
        let start = value.as_ptr().addr() - self.body.as_ptr().addr();
        start..start + value.len()
    }

    fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        members(self.list).map(|item| self.span_of(item.value))
    }

    /// Whole elements, from the element in which `start` lies, so that a reply which has shifted a little loses none.
    /// `None` if that element does not fit.
    fn elements_from(&self, start: usize, facts: &BodyFacts) -> Option<Part> {
        let list = self.span_of(self.list);
        let (before, after) = (&self.body[..=list.start], &self.body[list.end - 1..]);
        let room = facts.room() - before.len() - after.len();
        let mut shown: Option<Range<usize>> = None;
        let (mut skipped, mut taken, mut all) = (0, 0, 0);
        for span in self.spans() {
            all += 1;
            let first = shown.as_ref().map_or(span.start, |shown| shown.start);
            if span.end < start {
                skipped += 1;
            } else if skipped + taken + 1 == all && span.end - first <= room {
                shown = Some(first..span.end);
                taken += 1;
            }
        }
        // After a last element that came as text, what surrounds the list is still due.
        let shown = shown.or((skipped == all).then_some(0..0))?;
        let later = if skipped > 0 { format!(", after the first {skipped}") } else { String::new() };
        let extent = format!("{} has {taken} of {all} elements{later}", self.place);
        let elements = &self.body[shown.clone()];
        if skipped + taken == all {
            return Some(Part::new(Json::from_edited([before, elements, after].concat()), &extent, None, facts));
        }
        let body = with_frame(elements, before, after);
        let part = Part::new(body, &extent, Some(shown.end as u64 + 1), facts);
        Some(part.with_notice(FEWER_FIELDS))
    }
}

/// The body with only these elements, and with no pointer to the next page outside of them.
fn with_frame(elements: &str, before: &str, after: &str) -> Json {
    let frame = without_next_page(Json::from_edited([before, ELEMENTS_GO_HERE, after].concat()));
    Json::from_edited(frame.text().replacen(ELEMENTS_GO_HERE, elements, 1))
}
