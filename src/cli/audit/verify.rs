//! `audit verify`.

use std::process::ExitCode;

use anyhow::Result;

use crate::cli::values::Format;
use crate::context::Context;
use crate::output::exit_code;

pub fn run(context: &Context, format: Format) -> Result<ExitCode> {
    let verdict = context.admin()?.verify_log()?;
    let is_whole = verdict.problem.is_none();
    match (format, &verdict.problem) {
        (Format::Json, problem) => {
            let report = serde_json::json!({"ok": is_whole, "records": verdict.records, "pruned": verdict.pruned, "uncovered": verdict.uncovered, "problem": problem});
            println!("{report}");
        }
        (Format::Text, Some(problem)) => println!("BROKEN: {problem}"),
        (Format::Text, None) => {
            println!("OK: {} records, and the chain is whole.", verdict.records);
            if verdict.pruned > 0 {
                println!("Pruned with the owner's approval: {} more.", verdict.pruned);
            }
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
