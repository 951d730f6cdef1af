//! `doctor`.

use std::process::ExitCode;

use anyhow::Result;
use protocol::text::visible;

use super::values::Format;
use crate::context::Context;
use crate::doctor::{Level, Report, probe};
use crate::output::exit_code;

/// Check the set-up, and give a cure for each fault. Exits 1 if something is broken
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
        let report = Report::of(context);
        for check in &report.0 {
            let level = ["ok", "warning", "BROKEN"][check.level as usize];
            let line = format!("{level:8} {:12} {}", check.area, visible(&check.detail));
            match self.format {
                Format::Text => println!("{line}"),
                Format::Json if check.level == Level::Broken => eprintln!("{line}"),
                Format::Json => {}
            }
        }
        let wanted = self.deep || self.format == Format::Json;
        let probes = wanted
            .then(|| probe::all(context, self.deep.then_some(self.timeout_seconds), self.include_prompt))
            .transpose();
        if self.format == Format::Json {
            println!(
                "{}",
                serde_json::to_string_pretty(probes.as_ref().ok().and_then(Option::as_deref).unwrap_or_default())?
            );
        }
        let probes = probes?.unwrap_or_default();
        for probe in probes.iter().filter(|_| self.format == Format::Text) {
            println!(
                "{:14} {} ({}): {}",
                probe.status.replace("endpoint_missing", "404"),
                probe.preset,
                probe.kind,
                visible(&probe.detail)
            );
        }
        Ok(exit_code(
            report.0.iter().all(|check| check.level != Level::Broken) && !probes.iter().any(probe::Probe::is_fault),
        ))
    }
}
