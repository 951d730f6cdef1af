//! The `mcp-warden` binary: the owner's commands, and the three processes behind `mcp` and `exec`.

// First, since its macros are in force only from here on.
#[macro_use]
mod output;

mod cli;
mod context;
mod desk_setup;
mod doctor;
mod door;
mod exec;
mod logging;
mod login;
mod pair;
mod run;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    cli::Cli::parse().run().unwrap_or_else(|error| {
        eprintln!("Error: {error:#}");
        ExitCode::FAILURE
    })
}
