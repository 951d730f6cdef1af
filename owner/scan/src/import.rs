//! The steps of `import`: planning what can move to the store, and carrying that out.

use admin::{Admin, Catalog, Editor, SecretOrigin, starts};
use anyhow::{Result, ensure};
use clients::source::Source;
use protocol::text::visible;

use crate::findings::{self, Finding};
use crate::import_dotenv::DotenvPlan;
use crate::import_servers::{self, Move};
use crate::search::Search;

/// The servers of one file that have something to import.
pub struct FilePlan<'a> {
    pub source: &'a Source,
    pub moves: Vec<Move<'a>>,
}

pub fn plan_servers(search: &Search) -> Vec<FilePlan<'_>> {
    let plans = search.files.sources.iter().map(|source| FilePlan { source, moves: import_servers::plan(source) });
    plans.filter(|plan| !plan.moves.is_empty()).collect()
}

pub fn plan_dotenv(search: &Search) -> Vec<DotenvPlan<'_>> {
    let sources = &search.files.sources;
    sources.iter().filter_map(|source| DotenvPlan::of(source, sources)).collect()
}

/// Warnings about the keys that an import will leave where they are.
pub fn warnings(search: &Search) -> Vec<String> {
    let mut warnings = Vec::new();
    for unreadable in &search.files.unreadable {
        warnings.push(format!("{} could not be checked: {}", unreadable.file, unreadable.problem));
    }
    let stays = |finding: &&Finding| finding.import.is_none() && !finding.has_template;
    let staying = search.findings().iter().filter(stays).count();
    if staying > 0 {
        warnings.push(format!("{staying} finding(s) cannot be imported. `mcp-warden scan` says what to do about each"));
    }
    for source in &search.files.sources {
        for entry in source.servers() {
            if let Some(hint) = findings::in_entry(source, &entry).first().and_then(|finding| finding.hint)
                && entry.is_remote()
            {
                warnings.push(format!("{} in {} stays: {hint}", visible(entry.name()), source.path.display()));
            }
        }
    }
    warnings
}

/// A file that fails does not keep the others from being imported.
pub fn carry_out(editor: &Editor<'_>, plans: &[FilePlan<'_>], dotenv_plans: &[DotenvPlan<'_>]) -> Result<()> {
    let admin = (editor.open_or_create_store)()?;
    let mut failures = 0;
    for FilePlan { source, moves } in plans {
        match import_servers::apply(editor.home, &admin, source, moves) {
            Ok(names) => {
                for name in names {
                    editor.terminal.tell(&format!("Imported server `{name}`."));
                }
            }
            Err(error) => {
                editor.terminal.warn(&format!("{} is unchanged: {error:#}", source.path.display()));
                failures += 1;
            }
        }
    }
    finish_servers(editor)?;
    for plan in dotenv_plans {
        if let Err(error) = plan.carry_out(editor, &admin) {
            editor.terminal.warn(&format!("{} is unchanged: {error:#}", plan.source.path.display()));
            failures += 1;
        }
    }
    ensure!(failures == 0, "{failures} file(s) still hold their keys");
    let restart = if plans.is_empty() { "" } else { "Restart the clients. " };
    editor.terminal.tell(&format!("{restart}Keys that were ever committed or backed up should be replaced."));
    Ok(())
}

/// The last step, for the servers of this import and for the servers of an import that was cut short.
pub fn finish_servers(editor: &Editor<'_>) -> Result<()> {
    for server in Catalog::read(editor.home)?.servers {
        if starts::is_importing(editor.home, &server.name)? {
            Admin::open(editor.home, editor.terminal)?.finish_adding_server(
                &server.name,
                SecretOrigin::JustGiven,
                &servers::expected_starts,
            )?;
            starts::forget_importing(editor.home, &server.name);
        }
    }
    Ok(())
}
