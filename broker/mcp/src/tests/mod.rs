//! Tables for the parts of the broker that need no vault and no client.

mod calls;
mod definitions;
mod lines;
mod support;
