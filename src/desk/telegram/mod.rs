//! Prompts in a Telegram chat. Every server sends its own; one at a time polls, and relays the presses.

mod api;
mod chat;
mod poller;
mod relay;
mod updates;

pub use chat::Telegram;
