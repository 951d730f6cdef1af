//! Bringing an edit that allows less to running servers. Nobody is asked.

use admin::{Admin, Edited};
use anyhow::Result;
use protocol::text::shell_word;
use state::lock::Narrowing;
use vault::Catalog;

use crate::context::Context;
use crate::edit::ConfigEdit;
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

pub fn tighten(context: &Context, name: &str, versions: &Versions, change: Change<'_>) -> Result<()> {
    let admin = context.admin().ok();
    let admin = admin.as_ref();
    match admin.and_then(|admin| narrow_confirmed_version(context, admin, name, versions, change)) {
        Some(confirmed) => {
            tell_servers(context, admin, name, Narrowing::Tighten, confirmed.edited(name))?;
            warn(format!(
                "config.toml has another edit of `{name}`, which waits for `mcp-warden preset confirm {}`",
                shell_word(name)
            ));
        }
        None => tell_servers(context, admin, name, Narrowing::Tighten, versions.edited(name))?,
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

/// Where config.toml has an unconfirmed edit, servers run on the confirmed version, so that is the one to narrow.
fn narrow_confirmed_version(
    context: &Context,
    admin: &Admin<'_>,
    name: &str,
    versions: &Versions,
    change: Change<'_>,
) -> Option<Versions> {
    let confirmed = admin.confirmed_version(&versions.before, name).ok()??;
    if versions.before.get(name)?.is_same_as(&confirmed) {
        return None;
    }
    let text = confirmed.with_bastions().map(|loaded| loaded.preset.to_toml()).collect();
    let mut edit = ConfigEdit::of_text(&context.home, text).ok()?;
    change(&mut edit).ok()?;
    let narrowed = Versions::of(&edit).ok()?;
    narrowed.after.get(name)?.only_narrows(&confirmed).then_some(narrowed)
}

/// Their seals are passed on with the bastion's. One that is not confirmed as it stands is left as it is.
fn tighten_dependents(context: &Context, admin: Option<&Admin<'_>>, name: &str, versions: &Versions) -> Result<()> {
    let Some(admin) = admin else { return Ok(()) };
    for dependent in versions.dependents_of(name) {
        let is_sealed = admin.seal_checker()?;
        let edited = versions.edited(dependent).filter(|edited| is_sealed(edited.before));
        if edited.is_some_and(|edited| !edited.after.is_same_as(edited.before)) {
            tell_servers(context, Some(admin), dependent, Narrowing::Tighten, edited)?;
        }
    }
    Ok(())
}
