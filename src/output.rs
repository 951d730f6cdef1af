//! How a command warns, and how it ends.

use std::process::ExitCode;

pub fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub fn warn(warning: impl AsRef<str>) {
    eprintln!("warning: {}", protocol::text::visible(warning.as_ref()));
}

pub fn warn_of_each(warnings: impl IntoIterator<Item = impl AsRef<str>>) {
    for warning in warnings {
        warn(warning);
    }
}
