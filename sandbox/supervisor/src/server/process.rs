//! A local server's process, from its start to its end.

use std::io::Read;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// How long a server has to end once its input has closed, and again once it is told to.
const TIME_TO_END: Duration = Duration::from_secs(2);
/// Before a server is ended, it may read that its calls are cancelled, and stop them in good order.
const TIME_TO_CANCEL: Duration = Duration::from_secs(1);

pub struct RunningServer {
    pid: Pid,
    ended: Receiver<std::io::Result<ExitStatus>>,
    to_vault: UnixStream,
}

impl RunningServer {
    /// Gives the vault's ends of its standard input, output and error too, and of the socket that tells of its exit.
    pub fn start(mut command: Command) -> Result<(Self, [OwnedFd; 4])> {
        let [(its_input, input), (output, its_output), (errors, its_errors)] =
            [std::io::pipe()?, std::io::pipe()?, std::io::pipe()?];
        command.stdin(its_input).stdout(its_output).stderr(its_errors);
        // So that a helper whose parent has gone can still be found. Not every system can do that.
        let _ = sandbox::command::adopt_orphans();
        let (to_vault, vaults_end) = UnixStream::pair()?;
        let exit_notice = to_vault.try_clone()?;
        let (has_started, started) = mpsc::channel();
        let (has_ended, ended) = mpsc::channel();
        // The thread that starts it must outlive it, and must be the one that waits for it.
        thread::spawn(move || {
            let child = sandbox::spawn::ends_with_us(&mut command).spawn();
            drop(command);
            match child {
                Ok(mut child) => drop((has_started.send(Ok(child.id())), has_ended.send(child.wait()))),
                Err(error) => drop(has_started.send(Err(error))),
            }
            let _ = exit_notice.shutdown(Shutdown::Write);
        });
        let pid = Pid::from_raw(started.recv()??.cast_signed());
        Ok((Self { pid, ended, to_vault }, [input.into(), output.into(), errors.into(), vaults_end.into()]))
    }

    /// The server's helpers are ended too, since they have its keys. `ours` are this process's other children.
    /// The thread ends with the vault at the latest.
    pub fn end_when_the_vault_says(&self, ours: [Pid; 2]) -> Result<JoinHandle<()>> {
        let (mut from_vault, server) = (self.to_vault.try_clone()?, self.pid);
        Ok(thread::spawn(move || {
            if from_vault.read_exact(&mut [0]).is_err() {
                return;
            }
            for (pause, signal) in [(TIME_TO_CANCEL, Signal::SIGTERM), (TIME_TO_END, Signal::SIGKILL)] {
                thread::sleep(pause);
                for process in descendants(&ours).unwrap_or(vec![server]) {
                    let _ = kill(process, signal);
                }
            }
        }))
    }

    /// The server's input closes with the vault's session. Gives the server's status if it then ends by itself.
    pub fn end(self) -> Option<ExitStatus> {
        if let Ok(status) = self.ended.recv_timeout(TIME_TO_END) {
            return status.ok();
        }
        let _ = kill(self.pid, Signal::SIGTERM);
        if self.ended.recv_timeout(TIME_TO_END).is_err() {
            let _ = kill(self.pid, Signal::SIGKILL);
        }
        None
    }
}

/// This process's descendants, without `except` and their own. `None` where the system does not list children.
fn descendants(except: &[Pid]) -> Option<Vec<Pid>> {
    let mut found = children_of(Pid::this())?;
    found.retain(|child| !except.contains(child));
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children_of(*parent).unwrap_or_default());
        next += 1;
    }
    Some(found)
}

fn children_of(process: Pid) -> Option<Vec<Pid>> {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).ok()?.flatten();
    let lists: Vec<String> =
        threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("children"))).collect();
    let children = lists.iter().flat_map(|list| list.split_whitespace()).flat_map(str::parse).map(Pid::from_raw);
    (!lists.is_empty()).then(|| children.collect())
}
