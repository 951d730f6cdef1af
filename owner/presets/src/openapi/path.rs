//! A path such as `/pets/{id}`, as patterns for its segments.

use policy::Pattern;

const PARAMETER: &str = "[^/]+";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Template(Vec<Segment>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Segment {
    pattern: String,
    /// The only text that the segment matches, if it has no parameter.
    literal: Option<String>,
}

impl Template {
    pub fn parse(path: &str) -> Option<Self> {
        if path.contains(['?', '#']) {
            return None;
        }
        let segments = path.strip_prefix('/')?.split('/');
        segments.map(Segment::parse).collect::<Option<_>>().map(Self)
    }

    pub fn pattern(&self) -> String {
        self.0.iter().flat_map(|segment| ["/", &segment.pattern]).collect()
    }

    /// The paths that both match. Where two patterns cannot be compared, the result takes `other`'s.
    pub fn overlap(&self, other: &Self) -> Option<Self> {
        if self.0.len() != other.0.len() {
            return None;
        }
        let mut segments = Vec::new();
        for (ours, theirs) in self.0.iter().zip(&other.0) {
            segments.push(ours.overlap(theirs)?.clone());
        }
        Some(Self(segments))
    }
}

impl Segment {
    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('{');
        let mut pattern = escaped(parts.next()?);
        for part in parts {
            let (_parameter_name, after) = part.split_once('}')?;
            pattern.push_str(PARAMETER);
            pattern.push_str(&escaped(after));
        }
        let literal = if text.contains('{') { None } else { Some(decoded(text)) };
        Some(Self { pattern, literal })
    }

    fn overlap<'a>(&'a self, other: &'a Self) -> Option<&'a Self> {
        match (&self.literal, &other.literal) {
            (Some(literal), _) => other.matches(literal).then_some(self),
            (None, Some(literal)) => self.matches(literal).then_some(other),
            (None, None) => Some(if other.pattern == PARAMETER { self } else { other }),
        }
    }

    fn matches(&self, text: &str) -> bool {
        match &self.literal {
            Some(literal) => literal == text,
            None if self.pattern == PARAMETER => !text.is_empty(),
            None => Pattern::new(self.pattern.clone()).is_ok_and(|pattern| pattern.matches(text)),
        }
    }
}

fn decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// A hyphen needs no escape outside a class, and the rule reads better without.
fn escaped(text: &str) -> String {
    regex::escape(&decoded(text)).replace(r"\-", "-")
}
