//! Opening a link on the desktop, if there is one.

use std::process::{Command, Stdio};

/// A failure is not reported, since the link has been printed.
pub fn open(link: &str) {
    let has_display = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
    let opener = match std::env::consts::OS {
        "macos" => "open",
        _ if has_display => "xdg-open",
        // It would start a browser in this terminal.
        _ => return,
    };
    let mut command = Command::new(opener);
    command.arg(link).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // So that Ctrl-C here does not close the browser.
    let _ = sandbox::supervisor::in_new_session(&mut command).spawn();
}
