//! `confirm` and `preset confirm`.

use admin::{Catalog, Outcome, Selection};
use anyhow::Result;
use policy::EntryId;
use protocol::text::visible;

use crate::context::Context;
use crate::output::warn_of_each;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mcp-warden confirm\n  mcp-warden confirm github server/wiki profile/mine settings"
)]
pub struct Confirm {
    /// A preset as NAME, a server as server/NAME, a profile as profile/NAME, or the word settings [default: all that wait]
    names: Vec<String>,
}

impl Confirm {
    pub fn run(self, context: &Context) -> Result<()> {
        let catalog = read_catalog(context)?;
        confirm(context, &Selection::of_any_kind(&catalog, &self.names, &servers::expected_starts)?)
    }
}

pub fn without_servers(context: &Context, names: &[String]) -> Result<()> {
    let catalog = read_catalog(context)?;
    confirm(context, &Selection::without_servers(&catalog, names)?)
}

fn read_catalog(context: &Context) -> Result<Catalog> {
    let catalog = Catalog::read(&context.home)?;
    warn_of_each(catalog.all_warnings());
    Ok(catalog)
}

fn confirm(context: &Context, selection: &Selection<'_>) -> Result<()> {
    let mut has_outcome = false;
    if !selection.is_config_blank() || admin::status::has_store(&context.home)? {
        context.admin_with_store()?.confirm(selection, &mut |entry, outcome| {
            has_outcome = true;
            print_outcome(entry, outcome);
        })?;
    }
    if !has_outcome {
        eprintln!("Nothing to confirm.");
    }
    Ok(())
}

fn print_outcome(entry: &EntryId, outcome: Outcome) {
    let (subject, name) = (entry.in_words(), visible(entry.name()));
    match outcome {
        Outcome::Confirmed => eprintln!("Confirmed {subject}."),
        Outcome::Narrowed => eprintln!("Confirmed {subject}. It allows no more than before, so you were not asked."),
        Outcome::Denied => eprintln!("Preset `{name}` now has the policy deny, and running servers refuse it."),
        Outcome::Removed => match entry {
            EntryId::Server(_) => eprintln!(
                "Server `{name}` is no longer in config.toml, so it is ended and no longer confirmed. \
                 Its secrets stay in the store until `mcp-warden secret remove`."
            ),
            EntryId::Profile(_) => eprintln!("Profile `{name}` is no longer in config.toml, and no longer confirmed."),
            _ => eprintln!("Preset `{name}` is no longer in config.toml, and running servers refuse it."),
        },
        Outcome::NotConfirmed(reason) => eprintln!("Not confirmed: {subject}: {reason}"),
    }
}
