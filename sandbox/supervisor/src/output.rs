//! The supervisor's lines on standard error. A line that nobody can read is no reason to leave a command unsupervised.

use std::io::Write;

use protocol::text::visible;

pub(crate) fn tell(line: impl AsRef<str>) {
    let _ = writeln!(std::io::stderr(), "{}", line.as_ref());
}

pub(crate) fn warn(warning: impl AsRef<str>) {
    tell(format!("warning: {}", visible(warning.as_ref())));
}
