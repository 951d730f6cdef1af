//! A path such as `/pets/{id}`, as patterns for its segments.

use protocol::policy::Pattern;

const PARAMETER: &str = "[^/]+";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Template(Vec<Segment>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Segment {
    pattern: String,
    /// Its one match, if it has no parameter.
    literal: Option<String>,
}

impl Template {
    pub fn parse(path: &str) -> Option<Self> {
        let segments = path.strip_prefix('/').filter(|path| !path.contains(['?', '#']))?.split('/');
        segments.map(Segment::parse).collect::<Option<_>>().map(Self)
    }

    pub fn pattern(&self) -> String {
        self.0.iter().flat_map(|segment| ["/", &segment.pattern]).collect()
    }

    /// The paths that both match. Where that cannot be told, it errs towards `other`.
    pub fn overlap(&self, other: &Self) -> Option<Self> {
        let pairs = (self.0.len() == other.0.len()).then(|| self.0.iter().zip(&other.0))?;
        pairs.map(|(ours, theirs)| ours.overlap(theirs).cloned()).collect::<Option<_>>().map(Self)
    }
}

impl Segment {
    fn parse(text: &str) -> Option<Self> {
        let decoded = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let escaped = |text: &str| regex::escape(&decoded(text)).replace(r"\-", "-");
        let mut parts = text.split('{');
        let start = escaped(parts.next()?);
        let pattern =
            parts.try_fold(start, |pattern, part| Some(pattern + PARAMETER + &escaped(part.split_once('}')?.1)))?;
        Some(Self { pattern, literal: (!text.contains('{')).then(|| decoded(text)) })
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
