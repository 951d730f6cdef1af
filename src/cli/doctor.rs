//! `doctor`.

use std::process::ExitCode;

use anyhow::Result;
use doctor::probe::{self, Probe};
use doctor::{Level, Report, check_all};
use protocol::text::visible;

use super::values::Format;
use crate::context::Context;
use crate::output::exit_code;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden doctor --deep")]
pub struct Doctor {
    /// Also try each preset's credential, with a harmless call that is audited
    #[arg(long)]
    deep: bool,
    /// With --deep, also try the presets that need your approval
    #[arg(long)]
    include_prompt: bool,
    /// The time limit of each try
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=600))]
    timeout_seconds: u64,
    /// With json, the output is the list of probes, and faults go to standard error
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Doctor {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let report = check_all(&context.home, &context.terminal);
        self.print_checks(&report);
        let options =
            probe::Options { seconds: self.deep.then_some(self.timeout_seconds), include_prompt: self.include_prompt };
        let probes = match self.format {
            Format::Text if !self.deep => Vec::new(),
            Format::Text => print_as_text(probe::all(&context.home, &context.terminal, options)?),
            Format::Json => print_as_json(probe::all(&context.home, &context.terminal, options))?,
        };
        let is_broken = report.checks.iter().any(|check| check.level == Level::Broken);
        Ok(exit_code(!is_broken && !probes.iter().any(|probe| probe.status.is_fault())))
    }

    fn print_checks(&self, report: &Report) {
        for check in &report.checks {
            let mut line = format!("{:8} {:12} {}", check.level.label(), check.area, visible(&check.detail));
            for more in &check.fix {
                line.push_str(&format!("\n{:21} {}", "", visible(more)));
            }
            match self.format {
                Format::Text => println!("{line}"),
                Format::Json if check.level == Level::Broken => eprintln!("{line}"),
                Format::Json => {}
            }
        }
    }
}

fn print_as_text(probes: Vec<Probe>) -> Vec<Probe> {
    for probe in &probes {
        println!("{:14} {} ({}): {}", probe.status.label(), probe.preset, probe.kind, visible(&probe.detail));
    }
    probes
}

/// The output is a list even after a failure.
fn print_as_json(probes: Result<Vec<Probe>>) -> Result<Vec<Probe>> {
    println!("{}", serde_json::to_string_pretty(probes.as_deref().unwrap_or_default())?);
    probes
}
