//! `scan` and `import`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use protocol::text::visible;
use vault::admin::Terminal;

use super::values::Format;
use super::{Context, exit_code, warn};
use crate::scan::{self, Finding, import};

#[derive(clap::Args)]
struct Places {
    /// A project directory, besides the current one. Repeat it for several
    #[arg(long, value_name = "DIR")]
    path: Vec<PathBuf>,
    /// Leave out the clients' own files in your home directory
    #[arg(long)]
    no_home: bool,
}

/// Find keys in MCP clients' configs and in .env files. No part of a key is shown
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden scan --no-home --fail-on-findings")]
pub struct Scan {
    #[command(flatten)]
    places: Places,
    /// The output's form
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Exit 1 if there is a finding, or a file that cannot be read
    #[arg(long)]
    fail_on_findings: bool,
}

/// Move stdio servers' keys from clients' configs into the store
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden import --dry-run")]
pub struct Import {
    #[command(flatten)]
    places: Places,
    /// Only show the plan
    #[arg(long)]
    dry_run: bool,
    /// Do not ask. Needed without a terminal
    #[arg(long, short)]
    yes: bool,
}

impl Scan {
    pub fn run(self) -> Result<ExitCode> {
        let scan = scan::Scan::run(&self.places.path, !self.places.no_home)?;
        let findings: Vec<Finding> = scan.sources.iter().flat_map(scan::Source::findings).collect();
        if self.format == Format::Json {
            println!(
                "{:#}",
                serde_json::json!({"files_checked": scan.sources.len(), "findings": findings, "unreadable": scan.unreadable})
            );
        } else {
            for in_file in findings.chunk_by(|left, right| left.file == right.file) {
                println!("{} ({})", visible(&in_file[0].file), in_file[0].client);
                for Finding { location, kind, confidence, redacted, hint, .. } in in_file {
                    println!(
                        "  {}: {kind}, {redacted}, {confidence} confidence\n    To do: {}",
                        visible(location),
                        hint.unwrap_or("run `mcp-warden import`")
                    );
                }
            }
            scan.unreadable
                .iter()
                .for_each(|it| println!("{} could NOT be checked: {}", visible(&it.file), visible(&it.problem)));
            println!(
                "Findings: {}. Files checked: {}. Files that could not be read: {}.",
                findings.len(),
                scan.sources.len(),
                scan.unreadable.len()
            );
        }
        Ok(exit_code(!self.fail_on_findings || (findings.is_empty() && scan.unreadable.is_empty())))
    }
}

impl Import {
    pub fn run(self, context: &Context) -> Result<()> {
        let scan = scan::Scan::run(&self.places.path, !self.places.no_home)?;
        scan.unreadable.iter().for_each(|it| warn(format!("{} could not be checked: {}", it.file, it.problem)));
        let left =
            scan.sources.iter().flat_map(scan::Source::findings).filter(|finding| finding.import.is_none()).count();
        if left > 0 {
            warn(format!("{left} finding(s) cannot be imported. `mcp-warden scan` says what to do about each"));
        }
        let plans: Vec<_> = scan
            .sources
            .iter()
            .map(|source| (source, import::plan(source)))
            .filter(|(_, moves)| !moves.is_empty())
            .collect();
        for (source, moves) in &plans {
            println!("{} ({})", visible(&source.path.to_string_lossy()), source.client);
            moves.iter().for_each(|it| {
                println!(
                    "  {}: move {} to the store, and start it with `mcp-warden run`",
                    visible(&it.path.join(".")),
                    it.variables.join(", ")
                )
            });
        }
        if plans.is_empty() || self.dry_run {
            eprintln!("{}", if plans.is_empty() { "Nothing to import." } else { "Nothing was changed." });
            return Ok(());
        }
        if !self.yes {
            ensure!(context.terminal.is_present(), "nothing was changed. Without a terminal, add --yes");
            ensure!(matches!(context.terminal.ask("Go ahead? [y/N] ")?.as_str(), "y" | "yes"), "nothing was changed");
        }
        let (admin, mut failures) = (context.admin_with_store()?, 0);
        for (source, moves) in &plans {
            match import::apply(context, &admin, source, moves) {
                Ok(names) => names.iter().try_for_each(|name| {
                    eprintln!("Imported server `{name}`.");
                    super::server::after_wrapping(context, &admin, name, true)
                })?,
                Err(error) => {
                    warn(format!("{} is unchanged: {error:#}", source.path.display()));
                    failures += 1;
                }
            }
        }
        ensure!(failures == 0, "{failures} file(s) still hold their keys");
        eprintln!("Restart the clients. Keys that were ever committed or backed up should be replaced.");
        Ok(())
    }
}
