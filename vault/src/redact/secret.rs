//! A secret, and the forms in which an upstream might repeat it.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use secrecy::{ExposeSecret, SecretString};
use zeroize::Zeroizing;

/// Shorter encoded forms would be found in unrelated data.
const SHORTEST_ENCODED: usize = 7;
const SHORTEST_LINE: usize = 8;
/// Fewer characters at a text's end could be anything.
const SHORTEST_START: usize = 4;

pub(crate) struct Secret {
    value: SecretString,
    forms: Vec<Zeroizing<String>>,
}

impl Secret {
    pub fn new(value: SecretString) -> Self {
        let (whole, core) = (value.expose_secret(), value.expose_secret().trim());
        let mut forms = vec![
            if core.is_empty() { whole.to_owned() } else { core.to_owned() },
            // In a form or query.
            core.replace(' ', "+"),
            // From a server that read a header as Latin-1.
            core.bytes().map(char::from).collect(),
        ];
        if core.contains('\n') {
            let lines = core.lines().map(str::trim);
            forms.extend(
                lines.filter(|line| line.len() >= SHORTEST_LINE && !line.starts_with("-----")).map(str::to_owned),
            );
        }
        // A cursor or a `state` value is often base64 of JSON or of a query.
        let json = Zeroizing::new(serde_json::to_string(core).unwrap_or_default());
        let json = json.get(1..json.len().saturating_sub(1)).unwrap_or(core);
        let spellings = [
            core.to_owned(),
            json.to_owned(),
            json.replace('/', "\\/"),
            protocol::policy::url_encoded(core).to_string(),
        ]
        .map(Zeroizing::new);
        let distinct = spellings.iter().enumerate().filter(|(index, spelling)| !spellings[..*index].contains(spelling));
        let encoded = [hex::encode(core), hex::encode_upper(core)]
            .into_iter()
            .chain(distinct.flat_map(|(_, spelling)| base64_forms(spelling.as_bytes())));
        forms.extend(encoded.filter(|form| form.len() >= SHORTEST_ENCODED));
        let mut forms: Vec<_> = forms.into_iter().filter(|form| !form.is_empty()).map(Zeroizing::new).collect();
        forms.sort_unstable_by(|left, right| left.as_str().cmp(right));
        forms.dedup();
        Self { value, forms }
    }

    pub fn expose(&self) -> &str {
        self.value.expose_secret()
    }

    /// How many bytes at the end of `text` are the start of one of the forms.
    pub(super) fn start_at_end_of(&self, text: &[u8]) -> Option<usize> {
        let overlap = |form: &Zeroizing<String>| {
            (SHORTEST_START..form.len()).rev().find(|length| text.ends_with(&form.as_bytes()[..*length]))
        };
        self.forms.iter().filter_map(overlap).max()
    }

    pub(super) fn places_in<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
        self.forms
            .iter()
            .flat_map(move |form| memchr::memmem::find_iter(text, form.as_bytes()).map(|at| at..at + form.len()))
    }
}

/// Inside a larger blob a value starts at one of three offsets. For each, these are the characters that it alone
/// decides, and those that it gives when it ends the blob.
fn base64_forms(value: &[u8]) -> Vec<String> {
    let mut forms = Vec::new();
    for (offset, engine) in (0..3).flat_map(|offset| [(offset, STANDARD), (offset, URL_SAFE)]) {
        let shifted = Zeroizing::new([&[0; 2][..offset], value].concat());
        let encoded = Zeroizing::new(engine.encode(&shifted));
        let first = (offset * 4).div_ceil(3);
        let ends = [shifted.len() * 4 / 3, encoded.trim_end_matches('=').len(), encoded.len()];
        forms.extend(ends.into_iter().filter_map(|end| encoded.get(first..end)).map(str::to_owned));
    }
    forms
}
