//! `audit`.

use std::io::{BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use state::audit::Decision;

use super::values::Format;
use crate::audit::filter::Filter;
use crate::audit::reader::Reader;
use crate::audit::table;
use crate::context::Context;
use crate::output::exit_code;

#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "Example:\n  mcp-warden audit --decision refused --last 50"
)]
pub struct Audit {
    #[command(subcommand)]
    verify: Option<Verify>,
    /// How many rows
    #[arg(long, value_name = "N", default_value_t = 20)]
    last: u32,
    /// All rows from this time on, such as 2030-01-01T00:00:00Z, 2030-01-01 (in UTC) or 2h (ago). It overrides --last
    #[arg(long, value_name = "TIME", value_parser = super::values::past_time)]
    since: Option<jiff::Timestamp>,
    /// Only rows with this decision. Repeat it for several
    #[arg(long, value_name = "WORD", value_parser = Decision::WORDS, ignore_case = true, value_delimiter = ',')]
    decision: Vec<String>,
    /// Only this preset's rows
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
    /// Only rows with this text in the summary, outcome, preset or client
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Only this session's rows
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// An approval and the calls inside the window that it opened, oldest first
    #[arg(long, value_name = "EVENT_ID", conflicts_with_all = ["last", "since"])]
    window: Option<i64>,
    /// Also show when secrets were added or removed, and when the store was opened or closed
    #[arg(long)]
    all: bool,
    /// The output's form
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Verify {
    /// Check that no record was edited, removed or reordered. Exits 1 if one was
    #[command(after_help = "Example:\n  mcp-warden audit verify")]
    Verify {
        /// The output's form
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
}

impl Audit {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        if let Some(Verify::Verify { format }) = self.verify {
            return verify(context, format);
        }
        let filter = Filter {
            since: self.since,
            decisions: self.decision.iter().map(|word| word.to_ascii_lowercase()).collect(),
            preset: self.preset,
            session: self.session,
            window: self.window,
            search: self.search,
            with_upkeep: self.all,
            limit: (self.since.is_none() && self.window.is_none()).then_some(self.last),
            ..Filter::default()
        };
        let log = Reader::open(&context.home)?;
        let mut out = BufWriter::new(std::io::stdout().lock());
        match self.format {
            Format::Json => write_json(&log, &filter, &mut out)?,
            Format::Text => write_table(&log, &filter, &mut out)?,
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

fn write_json(log: &Reader, filter: &Filter, out: &mut impl Write) -> Result<()> {
    let mut is_empty = true;
    log.each(filter, |event| {
        let before = if is_empty { "[" } else { "," };
        is_empty = false;
        Ok(write!(out, "{before}\n{}", serde_json::to_string(&event)?)?)
    })?;
    let end = if is_empty { "[]" } else { "\n]" };
    Ok(writeln!(out, "{end}")?)
}

fn write_table(log: &Reader, filter: &Filter, out: &mut impl Write) -> Result<()> {
    let mut is_empty = true;
    log.each(filter, |event| {
        if is_empty {
            writeln!(out, "{}", table::heading())?;
            is_empty = false;
        }
        Ok(writeln!(out, "{}", table::row(&event))?)
    })?;
    if is_empty {
        writeln!(out, "(no events)")?;
    }
    Ok(())
}

fn verify(context: &Context, format: Format) -> Result<ExitCode> {
    let verdict = context.admin()?.verify_log()?;
    let is_whole = verdict.problem.is_none();
    match (format, &verdict.problem) {
        (Format::Json, problem) => {
            let report = serde_json::json!({"ok": is_whole, "records": verdict.records, "uncovered": verdict.uncovered, "problem": problem});
            println!("{report}");
        }
        (Format::Text, Some(problem)) => println!("BROKEN: {problem}"),
        (Format::Text, None) => {
            println!("OK: {} records, and the chain is whole.", verdict.records);
            if verdict.uncovered > 0 {
                println!(
                    "Uncovered tail: the last {} were written with no key at hand. The next call covers them.",
                    verdict.uncovered
                );
            }
        }
    }
    Ok(exit_code(is_whole))
}
