//! Which presets still need the owner's yes.

use anyhow::Result;
use protocol::config::Approval;
use vault::admin::Admin;
use vault::catalog::Catalog;

/// The presets that could be called and whose seal does not hold.
pub fn unconfirmed(admin: &Admin<'_>, catalog: &Catalog) -> Result<Vec<String>> {
    let is_sealed = admin.seal_checker()?;
    let mut names = Vec::new();
    for entry in &catalog.entries {
        if entry.preset.rules.approval != Approval::Deny && !is_sealed(entry) {
            names.push(entry.preset.name().to_owned());
        }
    }
    Ok(names)
}
