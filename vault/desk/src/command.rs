//! Running the command that fetches a secret. Its output goes down pipes that only the vault can read.

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use protocol::desk::SecretCommand;
use tokio::sync::SetOnce;

use sandbox::writable::Writable;

/// Kills the command, and all that it started, if `closed` is set first.
pub async fn run(
    command: SecretCommand,
    writable: &Writable,
    pipes: Vec<OwnedFd>,
    closed: &SetOnce<String>,
) -> Result<()> {
    let [stdout, stderr] = <[OwnedFd; 2]>::try_from(pipes).ok().context("the vault sent no pipes")?;
    let words = [&command.args[..], &[command.program.to_string_lossy().into_owned()]].concat();
    if let Some(place) = writable.first_among(&words) {
        bail!("it would run outside, and the confined command can change {}. Keep that elsewhere", place.display());
    }
    let mut process = Command::new(&command.program);
    process
        .args(&command.args)
        .env_clear()
        .envs(command.environment.iter().map(|(name, value)| (name, value.as_str())));
    if let Some((_, search)) = command.environment.iter().find(|(name, _)| name == "PATH") {
        process.env("PATH", writable.taken_out_of(search.as_str().as_ref()));
    }
    sandbox::spawn::ends_with_us(
        process.current_dir("/").process_group(0).stdin(Stdio::null()).stdout(stdout).stderr(stderr),
    );
    let mut child = tokio::process::Command::from(process).spawn().context("it cannot be started")?;
    let group = child.id().map(|pid| Pid::from_raw(pid as i32));
    tokio::select! {
        status = child.wait() => {
            let status = status?;
            ensure!(status.success(), "it ended with {status}");
        }
        _ = closed.wait() => drop(group.map(|group| killpg(group, Signal::SIGKILL))),
    }
    Ok(())
}
