//! The door, from outside. Whoever knocks is as little trusted as a broker.

use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::unix::net::{SocketAddr, UnixStream};
use std::process::Child;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sandbox::command::Sandbox;
use state::activity::{self, Announced, OpenDoor};
use state::crypto;
use state::home::Home;
use subtle::ConstantTimeEq;

use super::wire::{self, Answer, Request, Wish};
use super::wrapped_server::{self, Launcher};
use crate::pair::remote;

/// Another address than the proxy's, so that both can have the one port that `--only-presets` leaves.
const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
const MOST_VISITORS: usize = 128;
const TIME_TO_SPEAK: Duration = Duration::from_secs(5);
/// For a failure to accept, such as a lack of descriptors, to pass.
const PAUSE: Duration = Duration::from_millis(50);

/// A door that nobody answers yet.
pub struct Doorway {
    listener: TcpListener,
    token: String,
}

/// What answering takes.
pub struct Keeper {
    /// Where the run's vault takes further sessions.
    pub vault: SocketAddr,
    pub walls: Sandbox,
    pub launcher: Launcher,
}

impl Doorway {
    /// The announcement is the file by which the command finds it.
    pub fn open(home: &Home, port: u16) -> Result<(Self, Announced)> {
        let listener = TcpListener::bind((ADDRESS, port)).with_context(|| format!("cannot listen on {ADDRESS}"))?;
        let open = OpenDoor { address: listener.local_addr()?, token: hex::encode(crypto::random::<32>()) };
        let announced = activity::announce(home, &crypto::nonce(), &open)?;
        Ok((Self { listener, token: open.token }, announced))
    }

    /// On threads, until the process ends.
    pub fn answer_with(self, keeper: Keeper) {
        let shared = Arc::new((keeper, self.token));
        thread::spawn(move || {
            loop {
                let Ok((visitor, _)) = self.listener.accept() else {
                    thread::sleep(PAUSE);
                    continue;
                };
                if Arc::strong_count(&shared) <= MOST_VISITORS {
                    let shared = shared.clone();
                    // Nothing from inside may end this process, so a thread that cannot start only loses its visitor.
                    let _ = thread::Builder::new().spawn(move || shared.0.receive(&visitor, &shared.1));
                }
            }
        });
    }
}

impl Keeper {
    fn receive(&self, visitor: &TcpStream, token: &str) -> Result<()> {
        visitor.set_nodelay(true)?;
        visitor.set_read_timeout(Some(TIME_TO_SPEAK))?;
        let request: Request = wire::receive(visitor)?;
        ensure!(bool::from(request.token.as_bytes().ct_eq(token.as_bytes())), "a wrong token");
        visitor.set_read_timeout(None)?;
        match request.wish {
            Wish::Session => relay(visitor, answer(visitor, self.open_session())?),
            Wish::Question => relay(visitor, answer(visitor, self.greet_vault().map(|it| (it.socket, None)))?),
            Wish::Server(name) => wrapped_server::relay(visitor, answer(visitor, self.launcher.start(&name))?),
        }
    }

    fn greet_vault(&self) -> Result<remote::Welcome> {
        remote::greeted(
            UnixStream::connect_addr(&self.vault).context("the run's vault has ended. Start the run again")?,
        )
    }

    /// The session's desk is behind the same walls, so SFTP reaches no file that the command could not.
    fn open_session(&self) -> Result<(UnixStream, Option<Child>)> {
        let welcome = self.greet_vault()?.for_a_session()?;
        let Some(socket) = welcome.for_desk else { return Ok((welcome.socket, None)) };
        let mut desk = sandbox::spawn::peer_command(socket, &["__desk".into(), "--files-only".into()])?;
        desk.env_clear().envs(std::env::var_os("HOME").map(|home| ("HOME", home)));
        sandbox::supervisor::away_from_the_terminal(sandbox::spawn::ends_with_us(&mut desk));
        Ok((welcome.socket, Some(self.walls.spawn(desk).context("cannot start a desk for local files")?)))
    }
}

/// Tells the visitor whether it worked.
fn answer<T>(visitor: &TcpStream, outcome: Result<T>) -> Result<T> {
    let answer: Answer = outcome.as_ref().map(drop).map_err(|error| format!("{error:#}"));
    // If the visitor has gone, relaying finds that out and clears up.
    let _ = wire::send(visitor, &answer);
    outcome
}

fn relay(broker: &TcpStream, (vault, desk): (UnixStream, Option<Child>)) -> Result<()> {
    let relayed = thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || {
            wire::pass_on(broker, &vault);
            vault.shutdown(Shutdown::Write)
        })?;
        wire::pass_on(&vault, broker);
        let _ = vault.shutdown(Shutdown::Both);
        broker.shutdown(Shutdown::Both)
    });
    drop(vault);
    // It ends when the vault hangs up on it.
    desk.map(|mut desk| desk.wait()).transpose()?;
    Ok(relayed?)
}
