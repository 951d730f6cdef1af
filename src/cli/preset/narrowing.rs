//! Bringing an edit that allows less to running servers. Nobody is asked.

use std::sync::Arc;

use admin::edit::ConfigEdit;
use admin::{Admin, Edited};
use anyhow::Result;
use protocol::text::shell_word;
use state::lock::Narrowing;
use vault::{Catalog, LoadedPreset};

use crate::context::Context;
use crate::output::{warn, warn_of_each};

/// An edit. It may be made twice: to config.toml, and to the version of the preset that was last confirmed.
pub type Change<'a> = &'a dyn Fn(&mut ConfigEdit) -> Result<()>;

/// The config on either side of an edit.
pub struct Versions {
    pub before: Catalog,
    pub after: Catalog,
}

impl Versions {
    pub fn of(edit: &ConfigEdit) -> Result<Self> {
        Ok(Self { before: edit.before.clone(), after: edit.after()? })
    }

    /// The presets that go through this one, and whose seals so cover it too.
    pub fn dependents_of(&self, name: &str) -> Vec<&str> {
        let mut dependents = Vec::new();
        for loaded in &self.after.presets {
            if loaded.with_bastions().skip(1).any(|bastion| bastion.name() == name) {
                dependents.push(loaded.name());
            }
        }
        dependents
    }

    fn edited(&self, name: &str) -> Option<Edited<'_>> {
        Some(Edited { before: self.before.get(name)?, after: self.after.get(name)?, catalog: &self.after })
    }
}

/// What running servers are given after an edit that needs no yes.
pub enum Narrower {
    /// The preset as config.toml now has it.
    File,
    /// The same. The file had an unconfirmed edit, and now allows no more than this confirmed version.
    FileSince(Arc<LoadedPreset>),
    /// The confirmed version with the same edit, as the file has another that is still unconfirmed.
    ConfirmedCopy(Box<Versions>),
}

/// `None` if the edit needs the owner. One that changes nothing does too, unless it is `known_to_narrow`.
pub fn find_narrower(
    context: &Context,
    admin: Option<&Admin<'_>>,
    name: &str,
    versions: &Versions,
    change: Change<'_>,
    known_to_narrow: bool,
) -> Option<Narrower> {
    let Edited { before, after, .. } = versions.edited(name)?;
    let confirmed = admin.and_then(|admin| admin.confirmed_version(&versions.before, name).ok()?);
    let Some(confirmed) = confirmed.filter(|confirmed| !confirmed.is_same_as(before)) else {
        return (after.only_narrows(before) && (known_to_narrow || !after.is_same_as(before)))
            .then_some(Narrower::File);
    };
    if after.only_narrows(&confirmed) {
        return Some(Narrower::FileSince(confirmed));
    }
    if !after.only_narrows(before) {
        return None;
    }
    let Some(copy) = edit_a_copy(context, &confirmed, change) else { return Some(Narrower::File) };
    copy.after.get(name)?.only_narrows(&confirmed).then(|| Narrower::ConfirmedCopy(Box::new(copy)))
}

/// `None` if the confirmed version cannot be made again, since a file that it trusts has changed.
fn edit_a_copy(context: &Context, confirmed: &LoadedPreset, change: Change<'_>) -> Option<Versions> {
    let text = confirmed.with_bastions().map(|loaded| config::preset_to_toml(&loaded.preset)).collect();
    let mut edit = ConfigEdit::of_text(&context.home, text).ok()?;
    if !edit.before.get(confirmed.name())?.is_same_as(confirmed) {
        return None;
    }
    // It fails where it removes what only the file has.
    let _ = change(&mut edit);
    Versions::of(&edit).ok().filter(|copy| copy.after.get(confirmed.name()).is_some())
}

pub fn tighten(
    context: &Context,
    admin: Option<&Admin<'_>>,
    name: &str,
    versions: &Versions,
    narrower: Narrower,
) -> Result<()> {
    let fix = format!("`mcp-warden preset confirm {}`", shell_word(name));
    let in_file = versions.edited(name);
    let edited = match &narrower {
        Narrower::File => in_file,
        Narrower::FileSince(confirmed) => in_file.map(|edited| Edited { before: confirmed, ..edited }),
        Narrower::ConfirmedCopy(copy) => copy.edited(name),
    };
    tell_servers(context, admin, name, Narrowing::Tighten, edited)?;
    let is_confirmed = |admin: &Admin<'_>| matches!(admin.confirmed_version(&versions.after, name), Ok(Some(_)));
    if matches!(narrower, Narrower::ConfirmedCopy(_)) {
        warn(format!("config.toml has another edit of `{name}`, which waits for {fix}"));
    } else if admin.is_none() && context.has_store()? {
        warn(format!("the store cannot be opened, so `{name}` has lost its seal. Its calls ask you until {fix}"));
    } else if !admin.is_some_and(is_confirmed) {
        warn(format!("`{name}` is not confirmed. Until {fix}, servers ask about its calls or refuse them"));
    }
    tighten_dependents(context, admin, name, versions)
}

/// `versions` is `None` if config.toml could not be edited.
pub fn withdraw(context: &Context, name: &str, how: Narrowing, versions: Option<&Versions>) -> Result<()> {
    let edited = versions.and_then(|versions| versions.edited(name));
    // With no seal to pass on, a keychain that hangs must not hold this up.
    let admin = edited.and_then(|_| context.admin().ok());
    tell_servers(context, admin.as_ref(), name, how, edited)
}

pub fn tell_servers(
    context: &Context,
    admin: Option<&Admin<'_>>,
    name: &str,
    how: Narrowing,
    edited: Option<Edited<'_>>,
) -> Result<()> {
    warn_of_each(admin::narrow(&context.home, admin, name, how, edited)?.warnings());
    Ok(())
}

/// Their seals are passed on with the bastion's. One with an edit that needs a yes is left as it is.
fn tighten_dependents(context: &Context, admin: Option<&Admin<'_>>, name: &str, versions: &Versions) -> Result<()> {
    let Some(admin) = admin else { return Ok(()) };
    for dependent in versions.dependents_of(name) {
        let Some(edited) = versions.edited(dependent) else { continue };
        let Some(confirmed) = admin.confirmed_version(&versions.before, dependent)? else { continue };
        if edited.after.only_narrows(&confirmed) && !edited.after.is_same_as(&confirmed) {
            let edited = Edited { before: &confirmed, ..edited };
            tell_servers(context, Some(admin), dependent, Narrowing::Tighten, Some(edited))?;
        }
    }
    Ok(())
}
