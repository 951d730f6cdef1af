//! The fixed pieces by which a secret is found in a reply.
//!
//! An agent can often make an upstream repeat text of its choice. If a near miss were treated otherwise than a far
//! one, it could read the secret a character at a time. So only a few pieces count, each too long to guess.

/// Three quarters of a secret are a piece only if they have this many characters.
const SHORTEST_PART: usize = 20;
const SHORTEST_LINE: usize = 8;

/// A part of a secret, with what stands before and after it there.
#[derive(Clone, Copy)]
pub(crate) struct Piece<'a> {
    pub before: &'a str,
    pub text: &'a str,
    pub after: &'a str,
}

impl<'a> Piece<'a> {
    pub fn whole(text: &'a str) -> Self {
        Self { before: "", text, after: "" }
    }
}

pub(crate) fn without_padding(value: &str) -> &str {
    if value.trim().is_empty() { value } else { value.trim() }
}

/// The first and the last three quarters, which together also find the whole. A short secret has only its whole.
pub(crate) fn long_pieces(text: &str) -> Vec<Piece<'_>> {
    let starts: Vec<usize> = text.char_indices().map(|(start, _)| start).collect();
    let quarter = starts.len() / 4;
    if starts.len() - quarter < SHORTEST_PART {
        return vec![Piece::whole(text)];
    }
    let (first_part, last_quarter) = text.split_at(starts[starts.len() - quarter]);
    let (first_quarter, last_part) = text.split_at(starts[quarter]);
    vec![
        Piece { before: "", text: first_part, after: last_quarter },
        Piece { before: first_quarter, text: last_part, after: "" },
    ]
}

pub(crate) fn distinctive_lines(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().map(str::trim).filter(|_| text.contains('\n'));
    lines.filter(|line| line.len() >= SHORTEST_LINE && !line.starts_with("-----"))
}
