//! `run`, asked for from inside. The server holds real keys, so it starts outside and only its streams go in.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::net::{Shutdown, TcpStream};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use sandbox::writable::Writable;
use state::home::Home;

use super::wire;

/// How often a quiet server's visitor is checked for, with an empty piece of output.
const CHECK_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Launcher {
    pub home: Home,
    /// The user's, as `exec` got it. Nothing in it comes from inside.
    pub environment: BTreeMap<OsString, OsString>,
    pub writable: Writable,
}

impl Launcher {
    pub(super) fn start(&self, name: &str) -> Result<Child> {
        let mut command = sandbox::binary::command()?;
        command.arg("--config-dir").arg(self.home.dir()).arg("run").arg("--confined-in").arg(std::env::current_dir()?);
        for place in &self.writable.0 {
            command.arg("--writable").arg(place);
        }
        command.args(["--", name]);
        command.current_dir("/").env_clear().envs(&self.environment).env("PWD", "/");
        if let Some(search) = self.environment.get(OsStr::new("PATH")) {
            command.env("PATH", self.writable.taken_out_of(search));
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        sandbox::supervisor::away_from_the_terminal(sandbox::spawn::ends_with_us(&mut command));
        command.spawn().context("cannot start another mcp-warden process")
    }
}

pub(super) fn relay(visitor: &TcpStream, mut server: Child) -> Result<()> {
    if pass_streams(visitor, &mut server).is_err() {
        let _ = server.kill();
    }
    let status = server.wait()?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
    wire::send_piece(visitor, &[wire::ENDED, code as u8])?;
    Ok(visitor.shutdown(Shutdown::Both)?)
}

/// Until the server has closed its output, or has ended and is quiet. It fails if the visitor has gone.
fn pass_streams(visitor: &TcpStream, server: &mut Child) -> Result<()> {
    let (input, stdin) = (visitor.try_clone()?, server.stdin.take().context("no stdin")?);
    thread::Builder::new().spawn(move || wire::pass_on(input, stdin))?;
    let (sender, pieces) = mpsc::sync_channel(1);
    read_in_pieces(server.stdout.take().context("no stdout")?, wire::STDOUT, sender.clone())?;
    read_in_pieces(server.stderr.take().context("no stderr")?, wire::STDERR, sender)?;
    loop {
        match pieces.recv_timeout(CHECK_EVERY) {
            Ok(piece) => wire::send_piece(visitor, &piece)?,
            Err(RecvTimeoutError::Timeout) if server.try_wait()?.is_none() => {
                wire::send_piece(visitor, &[wire::STDERR])?
            }
            Err(_) => return Ok(()),
        }
    }
}

fn read_in_pieces(mut stream: impl Read + Send + 'static, kind: u8, pieces: SyncSender<Vec<u8>>) -> io::Result<()> {
    let reading = move || {
        let mut buffer = vec![0; wire::OUTPUT_BYTES];
        while let Ok(length @ 1..) = stream.read(&mut buffer)
            && pieces.send([&[kind], &buffer[..length]].concat()).is_ok()
        {}
    };
    thread::Builder::new().spawn(reading).map(drop)
}
