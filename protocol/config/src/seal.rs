//! The state of a preset's seal, as prompts and listings take it.

/// Whether the owner has confirmed a preset exactly as it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Seal {
    Holds,
    Missing,
}
