//! `preset export` and `preset import`.

use std::path::PathBuf;

use admin::Terminal;
use admin::edit::{ConfigEdit, preset_table};
use anyhow::{Context as _, Result, anyhow, bail, ensure};
use config::{Config, describe};
use detect::{Detected, known_key, looks_like_a_key};
use policy::{Preset, missing_secret};
use protocol::text::{shell_word, visible};
use secrecy::ExposeSecret;
use vault::Catalog;

use crate::context::Context;
use crate::output::{warn, warn_of_each};

/// Print presets as TOML for someone else to import. Secrets appear by name only
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden preset export github > github.toml")]
pub struct Export {
    /// The presets. The SSH presets that they go through come too [default: all]
    names: Vec<String>,
}

/// Add the presets of a file, unconfirmed, and ask for the secrets that they lack
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden preset import github.toml")]
pub struct Import {
    /// A file that `preset export` wrote, or any with [[preset]] tables
    file: PathBuf,
    /// Replace presets of the same name
    #[arg(long)]
    force: bool,
}

impl Export {
    pub fn run(self, context: &Context) -> Result<()> {
        let catalog = Catalog::read(&context.home)?;
        let mut wanted = Vec::new();
        for name in &self.names {
            wanted.extend(catalog.find(name).map_err(anyhow::Error::msg)?.with_bastions().map(|loaded| loaded.name()));
        }
        if self.names.is_empty() {
            warn_of_each(catalog.faults());
            ensure!(!catalog.presets.is_empty(), "there is no preset to export");
        }
        let mut tables = Vec::new();
        for loaded in catalog.presets.iter().filter(|loaded| self.names.is_empty() || wanted.contains(&loaded.name())) {
            check_holds_no_key(context, &loaded.preset)?;
            if let Some(file) = &loaded.preset.ca_file {
                warn(format!("preset `{}` needs the file {file}, which you must pass on too", loaded.name()));
            }
            let table = preset_table(&loaded.preset)?;
            // Comparing them with the store would let whoever edits the config test guesses.
            if table.contains_key("headers") {
                warn(format!("preset `{}` has fixed `headers`. Check that they hold nothing private", loaded.name()));
            }
            tables.push(ConfigEdit::render(&loaded.id(), table));
        }
        print!("{}", tables.join("\n"));
        Ok(())
    }
}

impl Import {
    pub fn run(self, context: &Context) -> Result<()> {
        let presets = self.read_presets()?;
        let added = context.editor().import_presets(&presets, self.force)?;
        for preset in &added {
            eprintln!("Imported preset `{}`. It {}.", preset.name(), visible(&describe::trust(preset)));
            warn_of_each(preset.warnings.iter().map(|warning| format!("preset `{}`: {warning}", preset.name())));
        }
        for preset in &presets {
            ask_for_missing_secrets(context, preset)?;
        }
        if !added.is_empty() {
            let names: Vec<String> = added.iter().map(|preset| shell_word(preset.name())).collect();
            eprintln!(
                "Nothing is confirmed yet. Read it and agree with `mcp-warden preset confirm {}`.",
                names.join(" ")
            );
        }
        Ok(())
    }

    fn read_presets(&self) -> Result<Vec<Preset>> {
        let file = self.file.display();
        let text = textfile::read(&self.file)?.with_context(|| format!("there is no file {file}"))?;
        let config = Config::parse(&text).map_err(|problem| anyhow!("{file}: {problem}"))?;
        if let Some(broken) = config.disabled.first() {
            bail!(
                "nothing was changed, as preset `{}` in {file} is not valid: {}",
                visible(&broken.name),
                broken.problem
            );
        }
        ensure!(!config.presets.is_empty(), "{file} has no [[preset]] table");
        for key in text.parse::<toml::Table>()?.keys().filter(|key| *key != "preset") {
            warn(format!("only presets are imported, so `{key}` in {file} is left out"));
        }
        Ok(config.presets)
    }
}

/// A key may have been pasted where a secret's name belongs, or into a fixed header.
fn check_holds_no_key(context: &Context, preset: &Preset) -> Result<()> {
    let name = preset.name();
    if context.editor().missing_secrets(preset)?.into_iter().any(looks_like_a_key) {
        bail!(
            "nothing was exported, as preset `{name}` may hold a key in place of a secret's name. Store it with `mcp-warden secret add NAME`, and put only NAME in the config"
        );
    }
    let inline = (!preset.inline_keys.is_empty()).then_some("in its URL or headers");
    if let Some(kind) = known_key(&preset.canonical).map(|Detected { kind, .. }| kind).or(inline) {
        bail!("nothing was exported, as preset `{name}` holds what looks like a key ({kind}). Move it to the store");
    }
    Ok(())
}

fn ask_for_missing_secrets(context: &Context, preset: &Preset) -> Result<()> {
    for secret in context.editor().missing_secrets(preset)? {
        if context.terminal.is_present() && !looks_like_a_key(secret) {
            let admin = context.admin_with_store()?;
            let label = format!("Value of {secret}, for preset `{}` (Return skips it): ", preset.name());
            let value = context.terminal.read_hidden(&label)?;
            if !value.expose_secret().trim().is_empty() {
                admin.add_secret(secret, &value)?;
                eprintln!("Stored `{secret}`.");
                continue;
            }
        }
        warn(missing_secret(secret));
    }
    Ok(())
}
