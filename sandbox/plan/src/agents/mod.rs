//! The agents that have a built-in profile. In a view an agent's directory is private, so that no hook, server or plugin
//! which it adds there ever reaches the owner's unconfined agent.

pub(crate) mod claude;
mod conversations;
mod private;

pub use private::{Agent, PrivateTable};
