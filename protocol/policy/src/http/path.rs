//! URL paths and queries. A path passes only if it has the same segments however often a server decodes it.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use unicode_normalization::UnicodeNormalization;

use crate::pattern::Pattern;

/// What cannot stand bare in a request line. Everything else is sent as the agent spelled it.
const NEVER_BARE: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`').add(b'{').add(b'}').add(b'\\');
const MAX_LAYERS: usize = 4;

pub(super) struct Path {
    /// What goes on the wire.
    pub sent: String,
    /// What patterns are matched against.
    pub decoded: String,
    /// The path as read by a server that decodes until nothing changes.
    deepest: String,
}

impl Path {
    pub fn parse(raw: &str) -> Result<Self, String> {
        if !raw.starts_with('/') {
            return Err("the path must start with `/`: it is added to the preset's base URL".to_owned());
        }
        let sent = as_sent(raw, "path")?;
        let decoded = percent_decode_str(raw).decode_utf8().map_err(|_| "the path's percent escapes are not UTF-8")?;
        let mut layer = decoded.to_string();
        for _ in 0..MAX_LAYERS {
            check_layer(&layer)?;
            let deeper: String = percent_decode_str(&layer).decode_utf8_lossy().nfkc().collect();
            if deeper == layer {
                return Ok(Self { sent, decoded: decoded.into_owned(), deepest: deeper });
            }
            check_layer(&deeper)?;
            if deeper.matches('/').count() != layer.matches('/').count() {
                return Err("the path hides a `/` behind a second encoding or a look-alike character".to_owned());
            }
            layer = deeper;
        }
        Err("the path is percent-encoded over and over; encode it once".to_owned())
    }

    pub fn matches(&self, pattern: &Pattern) -> bool {
        let source = pattern.as_str();
        // Only a pattern that spells `%2F` treats an encoded slash as part of a segment.
        let fits = |path: &str| {
            pattern.matches(path)
                && (source.contains(';') || !self.sent.contains(';') || pattern.matches(&without_parameters(path)))
        };
        source == self.decoded
            || source == self.sent
            || fits(&self.decoded)
            || (source.contains("%2F") && fits(&self.with_encoded_slashes()))
    }

    /// Whether any server might read this as a path that `pattern` matches.
    pub fn could_be(&self, pattern: &Pattern) -> bool {
        let readings = [
            self.decoded.clone(),
            self.deepest.clone(),
            without_parameters(&self.deepest),
            as_windows_reads(&without_parameters(&self.deepest)),
            self.with_encoded_slashes(),
            self.plainest_with_encoded_slashes(),
        ];
        let in_any_ending = |reading: &String| {
            let bare = reading.trim_end_matches(['/', ' ', '.']);
            [reading, bare, &format!("{bare}/")].iter().any(|path| pattern.may_match_in_any_case(path))
        };
        self.matches(pattern) || readings.iter().any(in_any_ending)
    }

    /// As a server reads it that decodes until nothing changes, and drops `;parameters`.
    pub fn plainest(&self) -> String {
        without_parameters(&self.deepest)
    }

    /// As `plainest`, but for the slashes inside a segment.
    pub fn plainest_with_encoded_slashes(&self) -> String {
        // No later decoding adds a slash, so the deepest reading has the slashes of the first, in the same order.
        let mut parts = self.deepest.split('/');
        let mut segments = Vec::new();
        for sent in self.sent.split('/') {
            let count = 1 + sent.to_ascii_uppercase().matches("%2F").count();
            segments.push(parts.by_ref().take(count).collect::<Vec<_>>().join("%2F"));
        }
        without_parameters(&segments.join("/"))
    }

    /// Decoded, but for the slashes inside a segment.
    pub fn with_encoded_slashes(&self) -> String {
        let segments =
            self.sent.split('/').map(|segment| percent_decode_str(segment).decode_utf8_lossy().replace('/', "%2F"));
        segments.collect::<Vec<_>>().join("/")
    }
}

/// As a server that drops `;parameters` reads it: `/key;.txt` is then no text file.
fn without_parameters(path: &str) -> String {
    path.split('/').map(|segment| segment.split(';').next().unwrap_or_default()).collect::<Vec<_>>().join("/")
}

/// As a server that trims each segment and compares in upper case reads it. There, `ı` is `i`.
fn as_windows_reads(path: &str) -> String {
    let segments: Vec<&str> =
        path.split('/').map(|segment| segment.trim_end_matches([' ', '.']).trim_start()).collect();
    segments.join("/").to_uppercase()
}

/// `raw` with only those characters encoded that have to be.
pub(super) fn as_sent(raw: &str, part: &str) -> Result<String, String> {
    if raw.contains('#') {
        return Err(format!("the {part} has a fragment (`#`); write %23 for the character itself"));
    }
    if raw.chars().any(char::is_control) {
        return Err(format!("the {part} has a control character"));
    }
    let is_escape =
        |rest: &str| rest.as_bytes().first_chunk::<2>().is_some_and(|pair| pair.iter().all(u8::is_ascii_hexdigit));
    if !raw.split('%').skip(1).all(is_escape) {
        return Err(format!("the {part} has a bad percent escape; write %25 for a percent sign"));
    }
    Ok(utf8_percent_encode(raw, NEVER_BARE).to_string())
}

fn check_layer(path: &str) -> Result<(), &'static str> {
    if path.chars().any(|character| character.is_control() || matches!(character, '\u{2028}' | '\u{2029}')) {
        return Err("the path has a control character");
    }
    if path.contains('\\') {
        return Err("the path has a backslash");
    }
    if path.contains("//") {
        return Err("the path has an empty segment (`//`)");
    }
    if path.to_ascii_lowercase().contains("%u00") {
        return Err("the path has a bad percent escape (`%u`)");
    }
    // Servers drop a `;parameter`, and some trim spaces, before they resolve a segment.
    let mut names = path.split('/').map(|segment| segment.split([';', '?', '#']).next().unwrap_or_default().trim());
    if names.any(|name| matches!(name, "." | "..")) {
        return Err("the path has a dot segment (`.` or `..`); send the path that it resolves to");
    }
    if path.contains("/;") {
        return Err("the path has an empty segment (`/;`)");
    }
    Ok(())
}
