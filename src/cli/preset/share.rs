//! `preset export` and `preset import`.

use std::path::PathBuf;

use admin::Terminal;
use admin::edit::ConfigEdit;
use anyhow::{Context as _, Result, anyhow, bail, ensure};
use config::{Config, describe};
use detect::{Detected, known_key};
use policy::{Preset, looks_like_a_key, missing_secret};
use protocol::text::{shell_word, visible};
use secrecy::ExposeSecret;
use toml_edit::{DocumentMut, Item, Table};
use vault::Catalog;

use super::change::{missing_secrets, valid};
use crate::context::Context;
use crate::output::{warn, warn_of_each};

/// These keys come first, and the others follow by name.
const LEADING_KEYS: [&str; 5] = ["name", "type", "description", "base_url", "host"];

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
            let table = table_of(&loaded.preset)?;
            // Comparing them with the store would let whoever edits the config test guesses.
            if table.contains_key("headers") {
                warn(format!("preset `{}` has fixed `headers`. Check that they hold nothing private", loaded.name()));
            }
            tables.push(ConfigEdit::render("preset", table));
        }
        print!("{}", tables.join("\n"));
        Ok(())
    }
}

impl Import {
    pub fn run(self, context: &Context) -> Result<()> {
        let presets = self.read_presets()?;
        let mut edit = ConfigEdit::begin(&context.home)?;
        let mut added = Vec::new();
        for preset in &presets {
            let name = preset.name();
            if edit.before.get(name).is_some_and(|ours| ours.preset.canonical == preset.canonical) {
                eprintln!("Preset `{name}` is already here.");
                continue;
            }
            if edit.has("preset", name) {
                ensure!(self.force, "nothing was changed, as there is another preset `{name}`. --force replaces it");
                edit.remove("preset", name)?;
            }
            edit.append("preset", table_of(preset)?)?;
            added.push(name);
        }
        let after = edit.after()?;
        for name in &added {
            valid(&after, name)?;
        }
        edit.save()?;

        for preset in presets.iter().filter(|preset| added.contains(&preset.name())) {
            eprintln!("Imported preset `{}`. It {}.", preset.name(), visible(&describe::trust(preset)));
            warn_of_each(preset.warnings.iter().map(|warning| format!("preset `{}`: {warning}", preset.name())));
        }
        for preset in &presets {
            ask_for_missing_secrets(context, preset)?;
        }
        if !added.is_empty() {
            let names: Vec<String> = added.into_iter().map(shell_word).collect();
            eprintln!(
                "Nothing is confirmed yet. Read it and agree with `mcp-warden preset confirm {}`.",
                names.join(" ")
            );
        }
        Ok(())
    }

    fn read_presets(&self) -> Result<Vec<Preset>> {
        let file = self.file.display();
        let text = state::files::read_text(&self.file)?.with_context(|| format!("there is no file {file}"))?;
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

/// From the preset's values alone: a comment may hold anything, and stays behind.
fn table_of(preset: &Preset) -> Result<Table> {
    let document: DocumentMut = config::preset_to_toml(preset).parse()?;
    let written = document["preset"][0].as_table().context("a preset is a table")?;
    let mut keys: Vec<&str> = written.iter().map(|(key, _)| key).collect();
    keys.sort_by_key(|key| LEADING_KEYS.iter().position(|leading| leading == key).unwrap_or(LEADING_KEYS.len()));
    let mut table = Table::new();
    for key in keys {
        let mut value = written[key].clone().into_value().ok().context("a key has a value")?;
        value.decor_mut().clear();
        if let Some(items) = value.as_array_mut().filter(|items| items.len() > 1) {
            for item in items.iter_mut() {
                item.decor_mut().set_prefix("\n  ");
                item.decor_mut().set_suffix("");
            }
            items.set_trailing_comma(true);
            items.set_trailing("\n");
        }
        table.insert(key, Item::Value(value));
    }
    Ok(table)
}

/// A key may have been pasted where a secret's name belongs, or into a fixed header.
fn check_holds_no_key(context: &Context, preset: &Preset) -> Result<()> {
    let name = preset.name();
    if missing_secrets(context, preset)?.into_iter().any(looks_like_a_key) {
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
    for secret in missing_secrets(context, preset)? {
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
