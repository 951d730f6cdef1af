//! Prompts in a Telegram chat. Every desk sends its own prompts. One desk at a time polls, and relays the presses.

mod api;
mod chat;
mod poller;
mod relay;

pub use chat::Telegram;
