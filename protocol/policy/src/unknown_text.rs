//! Whether a pattern can match a text of which only parts are known.

use std::collections::BTreeSet;

use regex_automata::nfa::thompson::{NFA, State};
use regex_automata::util::primitives::StateID;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    /// One or more characters, none of them a slash or a percent sign.
    Name,
    /// One or more digits.
    Number,
    /// Any text, or none.
    Anything,
}

/// Whether `automaton` matches any text that consists of these pieces. Assertions such as `\b` are taken to hold.
pub(crate) fn can_match(automaton: &NFA, pieces: &[Piece<'_>]) -> bool {
    let mut states = with_free_moves(automaton, vec![automaton.start_anchored()]);
    for piece in pieces {
        states = match piece {
            Piece::Text(text) => text.bytes().fold(states, |states, byte| step(automaton, &states, &[byte])),
            Piece::Name => repeat(automaton, &states, |byte| !b"/%".contains(byte)),
            Piece::Number => repeat(automaton, &states, u8::is_ascii_digit),
            Piece::Anything => &repeat(automaton, &states, |_| true) | &states,
        };
    }
    states.iter().any(|id| matches!(automaton.state(*id), State::Match { .. }))
}

/// The states after one or more bytes that `belong`.
fn repeat(automaton: &NFA, states: &BTreeSet<StateID>, belongs: impl Fn(&u8) -> bool) -> BTreeSet<StateID> {
    let bytes: Vec<u8> = (0..=u8::MAX).filter(belongs).collect();
    let mut reached = BTreeSet::new();
    let mut newest = step(automaton, states, &bytes);
    while !newest.is_empty() {
        reached.extend(&newest);
        newest = &step(automaton, &newest, &bytes) - &reached;
    }
    reached
}

/// The states after any one of `bytes`.
fn step(automaton: &NFA, states: &BTreeSet<StateID>, bytes: &[u8]) -> BTreeSet<StateID> {
    let mut next = Vec::new();
    for id in states {
        next.extend(bytes.iter().filter_map(|byte| match automaton.state(*id) {
            State::ByteRange { trans } => trans.matches_byte(*byte).then_some(trans.next),
            State::Sparse(transitions) => transitions.matches_byte(*byte),
            State::Dense(transitions) => transitions.matches_byte(*byte),
            _ => None,
        }));
        next.dedup();
    }
    with_free_moves(automaton, next)
}

/// These states, and all that follow from them without a byte.
fn with_free_moves(automaton: &NFA, mut pending: Vec<StateID>) -> BTreeSet<StateID> {
    let mut states = BTreeSet::new();
    while let Some(id) = pending.pop() {
        if !states.insert(id) {
            continue;
        }
        match automaton.state(id) {
            State::Look { next, .. } | State::Capture { next, .. } => pending.push(*next),
            State::Union { alternates } => pending.extend(alternates),
            State::BinaryUnion { alt1, alt2 } => pending.extend([alt1, alt2]),
            _ => {}
        }
    }
    states
}
