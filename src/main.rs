//! The `mcp-warden` binary: the owner's commands, and the three processes behind `mcp` and `exec`.

// First, since its macros are in force only from here on.
#[macro_use]
mod output;

mod audit;
mod cli;
mod clients;
mod context;
mod desk_setup;
mod doctor;
mod door;
mod exec;
mod logging;
mod login;
mod network;
mod openapi;
mod pair;
mod run;
mod scan;
mod service_sockets;
mod setup;
mod status;
mod suggest;
mod templates;
mod terminal;
mod web;
mod wrap;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    cli::Cli::parse().run().unwrap_or_else(|error| {
        eprintln!("Error: {error:#}");
        ExitCode::FAILURE
    })
}
