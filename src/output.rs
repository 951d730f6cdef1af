//! How a command prints, warns and ends.

use std::fmt::Arguments;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

/// What a shell reports of a program that SIGPIPE has ended.
const BROKEN_PIPE: i32 = 141;

// These replace the standard library's macros in the whole crate, which panic if the stream is closed or full.
macro_rules! print {
    ($($text:tt)*) => { $crate::output::write_data(format_args!($($text)*)) };
}

macro_rules! println {
    () => { print!("\n") };
    ($($text:tt)*) => { print!("{}\n", format_args!($($text)*)) };
}

macro_rules! eprintln {
    () => { $crate::output::write_status(format_args!("\n")) };
    ($($text:tt)*) => { $crate::output::write_status(format_args!("{}\n", format_args!($($text)*))) };
}

/// Ends the process if standard output takes no more, and quietly if that is because its reader has closed the pipe.
pub fn write_data(text: Arguments<'_>) {
    let Err(error) = std::io::stdout().write_fmt(text) else { return };
    if error.kind() == ErrorKind::BrokenPipe {
        std::process::exit(BROKEN_PIPE);
    }
    eprintln!("Error: cannot write the output: {error}");
    std::process::exit(1)
}

/// A status line that nobody can read is no reason to stop halfway.
pub fn write_status(text: Arguments<'_>) {
    let _ = std::io::stderr().write_fmt(text);
}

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
