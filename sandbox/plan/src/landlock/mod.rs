//! What only `--confine=landlock` needs. It can hide and replace nothing, so variables lead each tool to its files.

pub(crate) mod caches;
pub(crate) mod settings;
