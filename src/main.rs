//! The `mcp-warden` binary: the owner's commands, and the three processes behind `mcp`.

mod audit;
mod cli;
mod clients;
mod desk;
mod doctor;
mod edit;
mod logging;
mod network;
mod openapi;
mod pair;
mod scan;
mod status;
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
