//! The desk: the vault's helper for whatever needs the user's desktop or files. It decides nothing.

mod command;
mod desktop;
mod dialog;
pub mod files;
#[cfg(target_os = "linux")]
mod notification;
mod question;
mod screen;
mod serve;
mod telegram;

pub use desktop::has_desktop;
pub use serve::serve;
