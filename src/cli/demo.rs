//! `demo`.

use std::io::Write;

use anyhow::Result;

use crate::terminal::Tty;

pub fn run() -> Result<()> {
    let transcript = setup::demo::run(&Tty::absent())?;
    let ending = "The temporary directory is gone. To start for real: mcp-warden init";
    let _ = writeln!(std::io::stdout(), "{transcript}\n{ending}");
    Ok(())
}
