//! Pruning the audit log, which hides what agents did, and so needs the owner.

use anyhow::Result;
use jiff::Timestamp;
use policy::RateLimit;
use protocol::prompt::Prompt;
use state::audit::{Control, Pruning, Record};
use vault::Catalog;

use crate::admin::Admin;
use crate::consent::Presence;

impl Admin<'_> {
    pub fn plan_pruning(&self, catalog: &Catalog, before: Timestamp) -> Result<Pruning> {
        self.log.plan_pruning(&self.keys, before, &self.rate_limits(catalog)?)
    }

    /// `archive` names the file that keeps the pruned calls. `write_archive` writes it once the owner has agreed.
    pub fn prune(
        &self,
        pruning: &Pruning,
        before: Timestamp,
        archive: Option<&str>,
        write_archive: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let calls = format!("{} from before {before:.0}", pruning.calls);
        let prompt = Prompt::new("mcp-warden: delete old calls from the audit log?")
            .field("Calls", &calls)
            .field("Archive", archive.unwrap_or("none, so they are gone for good"));
        let summary =
            format!("calls pruned: {calls}{}", archive.map(|file| format!(", archived in {file}")).unwrap_or_default());
        let record =
            self.consent(Record::control(Control::Prune, "mcp-warden", &summary), prompt, Presence::Required)?;
        write_archive()?;
        self.log.prune(pruning, record, &self.keys)
    }

    /// The rate limits in the config, and the published ones that running vaults may still enforce.
    fn rate_limits(&self, catalog: &Catalog) -> Result<Vec<(String, RateLimit)>> {
        let mut all = catalog.rules.clone();
        let names: Vec<String> =
            all.iter().map(|loaded| loaded.name().to_owned()).chain(self.seals()?.preset_names()).collect();
        all.extend(names.iter().filter_map(|name| catalog.published(name).ok()));
        Ok(all.iter().filter_map(|loaded| Some((loaded.name().to_owned(), loaded.preset.rate_limit?))).collect())
    }
}
