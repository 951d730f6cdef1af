//! The kinds of key that can be told by their form alone.

use std::ops::Range;
use std::sync::OnceLock;

use regex::Regex;

struct KeyShape {
    label: &'static str,
    pattern: &'static str,
    /// Every key of this kind contains one of these. A pattern is compiled only once a value has a mark, since
    /// compiling them all takes longer than the rest of confining a command.
    marks: &'static [&'static str],
}

/// The first shape that is found in a value names it.
#[rustfmt::skip]
const SHAPES: [KeyShape; 20] = [
    KeyShape { label: "GitHub token", pattern: r"gh[pousr]_[A-Za-z0-9]{20,}", marks: &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"] },
    KeyShape { label: "GitHub token", pattern: r"github_pat_\w{20,}", marks: &["github_pat_"] },
    KeyShape { label: "GitLab token", pattern: r"glpat-[\w.-]{16,}", marks: &["glpat-"] },
    KeyShape { label: "Anthropic API key", pattern: r"sk-ant-[\w-]{16,}", marks: &["sk-ant-"] },
    KeyShape { label: "Stripe key", pattern: r"[sr]k_(live|test)_[A-Za-z0-9]{12,}", marks: &["k_live_", "k_test_"] },
    KeyShape { label: "OpenAI API key", pattern: r"sk-[\w-]{20,}", marks: &["sk-"] },
    KeyShape { label: "Slack token", pattern: r"xox[abprs]-[A-Za-z0-9-]{10,}", marks: &["xox"] },
    KeyShape { label: "AWS access key id", pattern: r"A[KS]IA[A-Z0-9]{16}", marks: &["AKIA", "ASIA"] },
    KeyShape { label: "Google API key", pattern: r"AIza[\w-]{30,}", marks: &["AIza"] },
    KeyShape { label: "Linear API key", pattern: r"lin_api_[A-Za-z0-9]{20,}", marks: &["lin_api_"] },
    KeyShape { label: "Notion token", pattern: r"(ntn|secret)_[A-Za-z0-9]{30,}", marks: &["ntn_", "secret_"] },
    KeyShape { label: "npm token", pattern: r"npm_[A-Za-z0-9]{30,}", marks: &["npm_"] },
    KeyShape { label: "Hugging Face token", pattern: r"hf_[A-Za-z0-9]{30,}", marks: &["hf_"] },
    KeyShape { label: "DigitalOcean token", pattern: r"dop_v1_[A-Za-z0-9]{40,}", marks: &["dop_v1_"] },
    KeyShape { label: "Slack token", pattern: r"xapp-[0-9]-[A-Za-z0-9-]{30,}", marks: &["xapp-"] },
    KeyShape { label: "Stripe webhook secret", pattern: r"whsec_[A-Za-z0-9+/]{30,}", marks: &["whsec_"] },
    KeyShape { label: "PyPI token", pattern: r"pypi-AgE[\w-]{50,}", marks: &["pypi-AgE"] },
    KeyShape { label: "SendGrid API key", pattern: r"SG\.[\w-]{22}\.[\w-]{43}", marks: &["SG."] },
    KeyShape { label: "age key", pattern: r"AGE-SECRET-KEY-1[A-Z0-9]{58}", marks: &["AGE-SECRET-KEY-"] },
    KeyShape { label: "private key", pattern: r"BEGIN [A-Z ]*PRIVATE KEY-----[^-]{40,}", marks: &["PRIVATE KEY"] },
];

/// Programs check these. A start comes before any shorter one that it begins with.
#[rustfmt::skip]
const STARTS: [&str; 33] = [
    "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "sk-ant-api03-", "sk-ant-oat01-", "sk-ant-", "sk-proj-",
    "sk-", "sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_", "xoxb-", "xoxp-", "xapp-", "AKIA", "ASIA", "AIza",
    "lin_api_", "ntn_", "secret_", "npm_", "hf_", "dop_v1_", "pypi-", "SG.", "base64:", "AGE-SECRET-KEY-",
];

static COMPILED: [OnceLock<Regex>; SHAPES.len()] = [const { OnceLock::new() }; SHAPES.len()];

/// The label and the text of the first key of each known shape in `value`.
pub(crate) fn keys_in(value: &str) -> impl Iterator<Item = (&'static str, &str)> {
    SHAPES.iter().zip(&COMPILED).filter_map(move |(shape, compiled)| {
        if !shape.marks.iter().any(|mark| value.contains(mark)) {
            return None;
        }
        let key = compiled.get_or_init(|| shape.compile()).captures(value)?.get(1)?;
        Some((shape.label, key.as_str()))
    })
}

/// Where each key of a known shape is in `text`, but for private keys.
pub(crate) fn tokens_in(text: &str) -> impl Iterator<Item = Range<usize>> {
    let shapes = SHAPES.iter().zip(&COMPILED).filter(|(shape, _)| shape.label != "private key");
    let marked = shapes.filter(|(shape, _)| shape.marks.iter().any(|mark| text.contains(mark)));
    let found = marked.flat_map(|(shape, compiled)| compiled.get_or_init(|| shape.compile()).captures_iter(text));
    found.filter_map(|found| Some(found.get(1)?.range()))
}

/// The start that `key` shares with every key of its kind, such as `ghp_`. Empty if its kind is not known.
pub fn start_of_its_kind(key: &str) -> &'static str {
    STARTS.into_iter().find(|start| key.starts_with(start)).unwrap_or_default()
}

impl KeyShape {
    fn compile(&self) -> Regex {
        // Unicode's `\w` is large, and slow to compile.
        let pattern = self.pattern.replace(r"\w", "[[:word:]]");
        Regex::new(&format!("(?:^|[^A-Za-z0-9])({pattern})")).expect("our own patterns are valid")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pattern_finds_its_kind() {
        // For each shape: how a key starts, and how many letters and digits follow.
        let examples: [(&str, usize); SHAPES.len()] = [
            ("ghp_", 36),
            ("github_pat_", 82),
            ("glpat-", 20),
            ("sk-ant-api03-", 95),
            ("rk_live_", 24),
            ("sk-proj-", 48),
            ("xoxb-", 40),
            ("AKIA", 16),
            ("AIza", 35),
            ("lin_api_", 40),
            ("ntn_", 46),
            ("npm_", 36),
            ("hf_", 34),
            ("dop_v1_", 64),
            ("xapp-1-", 80),
            ("whsec_", 32),
            ("pypi-AgE", 150),
            ("SG.A1B2C3D4E5F6G7A1B2C3D4.", 43),
            ("AGE-SECRET-KEY-1", 58),
            ("-----BEGIN OPENSSH PRIVATE KEY-----\n", 70),
        ];
        for (shape, (start, length)) in SHAPES.iter().zip(examples) {
            let body: String = "A1B2C3D4E5F6G7".chars().cycle().take(length).collect();
            let found = crate::detect("anything", &format!("Bearer {start}{body}"));
            assert_eq!(found.map(|found| found.kind), Some(shape.label));
            assert_eq!(crate::detect("anything", start), None);
        }
    }
}
