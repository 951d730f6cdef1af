//! git over HTTP: which repositories a preset may fetch and push, and which refs.

pub mod list;
pub mod route;
pub mod rules;
