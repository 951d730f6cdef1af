//! `preset show`.

use admin::Catalog;
use anyhow::Result;
use presets::describe::describe;

use crate::context::Context;
use crate::output::warn_of_each;

pub fn run(context: &Context, name: &str) -> Result<()> {
    let catalog = Catalog::read(&context.home)?;
    let loaded = catalog.find(name).map_err(anyhow::Error::msg)?;
    warn_of_each(&loaded.preset.warnings);
    for line in describe(&context.admin(), &catalog, loaded)? {
        println!("{line}");
    }
    Ok(())
}
