//! `audit`.

mod prune;
mod rows;
mod verify;

use std::process::ExitCode;

use admin::Home;
use admin::audit_log::Decision;
use anyhow::{Context as _, Result, ensure};
use audit::details::{self, Kind};
use audit::export::Export;
use audit::filter::Filter;
use audit::reader::Reader;
use protocol::text::visible;

use self::rows::{RowFormat, Rows};
use super::values::Format;
use crate::context::Context;
use crate::output::warn;

#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "Examples:\n  mcp-warden audit --writes --since 12h\n  mcp-warden audit --decision refused --last 50"
)]
pub struct Audit {
    #[command(subcommand)]
    command: Option<Command>,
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
    /// Only rows with all these words in the summary, outcome, preset, client or tool
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Only this session's rows
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only this run's rows
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Only calls that ran, and could change something
    #[arg(long)]
    writes: bool,
    /// Only calls that went wrong: an error, a status of 400 or more, or a command that failed
    #[arg(long)]
    failed: bool,
    /// All rows that ended after this one, in the order of their ending. 0 gives the whole log
    #[arg(long, value_name = "ID", conflicts_with_all = ["last", "window"], value_parser = clap::value_parser!(i64).range(0..))]
    after: Option<i64>,
    /// That row's `created_at`. With it, a log that has been replaced is an error, and no row is skipped
    #[arg(long, value_name = "TIME", requires = "after")]
    created_at: Option<String>,
    /// Go on printing rows as they end
    #[arg(long, conflicts_with = "window")]
    follow: bool,
    /// An approval and the calls inside the window that it opened, oldest first
    #[arg(long, value_name = "EVENT_ID", conflicts_with_all = ["last", "since"])]
    window: Option<i64>,
    /// Also show when secrets were added or removed, and when the store was opened or closed
    #[arg(long)]
    all: bool,
    /// The output's form
    #[arg(long, value_enum, default_value_t)]
    format: RowFormat,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show one row whole
    #[command(after_help = "Example:\n  mcp-warden audit show 42")]
    Show {
        /// The row
        id: i64,
        /// The output's form
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Delete old calls, with the owner's approval
    Prune(prune::Prune),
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
        match self.command {
            Some(Command::Verify { format }) => return verify::run(context, format),
            Some(Command::Show { id, format }) => show(context, id, format)?,
            Some(Command::Prune(prune)) => prune.run(context)?,
            None => self.list(context)?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn list(&self, context: &Context) -> Result<()> {
        ensure!(
            !self.follow || self.format != RowFormat::Json,
            "a JSON list would never end. With --follow, use --format jsonl"
        );
        let log = Reader::open(&context.home)?;
        let filter = self.filter();
        let mut rows = Rows::new(self.format);
        let mut write = |event| rows.write(&event);
        if self.follow || self.after.is_some() {
            let mut export = self.export(&context.home, &log, &filter)?;
            if self.follow { export.follow(&mut write)? } else { export.catch_up(&mut write)? }
        } else {
            log.each(&filter, write)?;
        }
        rows.end()
    }

    fn export<'a>(&self, home: &'a Home, log: &'a Reader, filter: &Filter) -> Result<Export<'a>> {
        let Some(id) = self.after else { return Export::from_latest_rows(home, log, filter) };
        let export = Export::after_row(home, log, filter, id, self.created_at.as_deref())?;
        if id > 0 && export.has_gap()? {
            warn(format!("some rows after {id} have been pruned"));
        }
        Ok(export)
    }

    fn filter(&self) -> Filter {
        Filter {
            since: self.since,
            decisions: self.decision.iter().map(|word| word.to_ascii_lowercase()).collect(),
            preset: self.preset.clone(),
            session: self.session.clone(),
            run: self.run.clone(),
            only_writes: self.writes,
            only_failed: self.failed,
            window: self.window,
            search: self.search.clone(),
            with_maintenance: self.all,
            limit: (self.since.is_none() && self.window.is_none()).then_some(self.last),
            ..Filter::default()
        }
    }
}

fn show(context: &Context, id: i64, format: Format) -> Result<()> {
    let event = Reader::open(&context.home)?.get(id)?;
    let event = event.with_context(|| format!("there is no row {id}. `mcp-warden audit` lists the ids"))?;
    if format == Format::Json {
        println!("{}", serde_json::to_string(&event)?);
        return Ok(());
    }
    for field in details::fields(&event) {
        // Further lines are indented, so that none can be mistaken for a field.
        let lines: Vec<String> = if field.kind == Kind::Multiline {
            field.value.lines().map(visible).collect()
        } else {
            vec![visible(&field.value)]
        };
        println!("{:24}{}", format!("{}:", field.label), lines.join(&format!("\n{:24}", "")));
    }
    Ok(())
}
