//! The door, from inside.

use std::convert::Infallible;
use std::io::{self, ErrorKind, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::{Context, Error, Result, bail};
use protocol::operation::Operation;
use state::activity::{Activity, OpenDoor};

use super::wire::{self, Answer, Request, Wish};
use crate::pair;

const ENDED: &str = "the `mcp-warden exec --confine` around this command has ended";

pub struct Door {
    pub config_dir: PathBuf,
    open: OpenDoor,
}

impl Door {
    /// `None` outside. It needs no variable and no descriptor, since MCP clients pass few of either to their servers.
    pub fn find(config_dir: PathBuf) -> Option<Self> {
        let state = config_dir.join("state");
        state.read_dir().err().filter(|error| error.kind() == ErrorKind::PermissionDenied)?;
        // Of all runs' files, Landlock lets us read only our own.
        let files = state.join(OpenDoor::DIRECTORY).read_dir().ok()?.flatten();
        let open = files.filter_map(|file| serde_json::from_slice(&std::fs::read(file.path()).ok()?).ok()).next()?;
        Some(Self { config_dir, open })
    }

    /// For `mcp`.
    pub fn become_broker(&self) -> Result<Infallible> {
        pair::become_broker(self.session(Wish::Session)?)
    }

    /// For `status` and `lock`.
    pub fn ask(&self, operation: Operation) -> Result<serde_json::Value> {
        pair::remote::ask_on(self.session(Wish::Question)?, operation)
    }

    /// For `run`. The server itself runs outside, so its keys never come in.
    pub fn stand_in_for_server(&self, name: &str) -> Result<Infallible> {
        let stream = self.knock(Wish::Server(name.to_owned()))?;
        sandbox::spawn::make_blocking(io::stdin())?;
        sandbox::spawn::make_blocking(io::stdout())?;
        let mut to_server = stream.try_clone()?;
        std::thread::spawn(move || {
            wire::pass_on(io::stdin(), &mut to_server);
            to_server.shutdown(Shutdown::Write)
        });
        loop {
            match wire::receive_piece(&stream).ok().context(ENDED)?.as_slice() {
                [wire::STDOUT, bytes @ ..] => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())?,
                [wire::STDERR, bytes @ ..] => drop(io::stderr().write_all(bytes)),
                [wire::ENDED, code] => sandbox::exit((*code).into()),
                _ => bail!("the mcp-warden outside is of another version. Use the same one inside"),
            }
        }
    }

    /// A broker only reads and writes its socket, so the kind makes no difference to it.
    fn session(&self, wish: Wish) -> Result<UnixStream> {
        Ok(OwnedFd::from(self.knock(wish)?).into())
    }

    fn knock(&self, wish: Wish) -> Result<TcpStream> {
        let stream = TcpStream::connect(self.open.address).context(ENDED)?;
        stream.set_nodelay(true)?;
        wire::send(&stream, &Request { token: self.open.token.clone(), wish })?;
        let answer = wire::receive::<Answer>(&stream);
        answer
            .context("the run outside gave no answer. Close some MCP servers, then try again")?
            .map_err(Error::msg)?;
        Ok(stream)
    }
}
