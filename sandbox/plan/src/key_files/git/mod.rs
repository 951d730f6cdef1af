//! Covered files and git: what git already knows of their keys, and keeping their stand-ins out of it.

mod guard;
mod repository;

pub(super) use guard::GitGuard;
pub(super) use repository::Git;
