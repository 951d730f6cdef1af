//! Passing presets to someone else. An export holds no key, and an import confirms nothing.

use std::path::Path;

use admin::edit::{ConfigEdit, preset_table};
use admin::{Catalog, Editor, Terminal};
use anyhow::{Context, Result, anyhow, bail, ensure};
use config::{Config, describe};
use detect::{Detected, known_key, looks_like_a_key};
use policy::{Preset, missing_secret};
use protocol::text::{shell_word, visible};
use secrecy::ExposeSecret;

/// The named presets and their bastions as TOML, or every preset if there are no `names`.
pub fn export(editor: &Editor<'_>, names: &[String]) -> Result<String> {
    let terminal = editor.terminal;
    let catalog = Catalog::read(editor.home)?;
    let mut wanted = Vec::new();
    for name in names {
        wanted.extend(catalog.find(name).map_err(anyhow::Error::msg)?.with_bastions().map(|loaded| loaded.name()));
    }
    if names.is_empty() {
        for fault in catalog.faults() {
            terminal.warn(&fault);
        }
        ensure!(catalog.presets().next().is_some(), "there is no preset to export");
    }
    let mut tables = Vec::new();
    for loaded in catalog.presets().filter(|loaded| names.is_empty() || wanted.contains(&loaded.name())) {
        check_holds_no_key(editor, &loaded.preset)?;
        if let Some(file) = &loaded.preset.ca_file {
            terminal.warn(&format!("preset `{}` needs the file {file}, which you must pass on too", loaded.name()));
        }
        let table = preset_table(&loaded.preset)?;
        // Comparing the headers with the store would let whoever edits the config test guesses.
        if table.contains_key("headers") {
            terminal
                .warn(&format!("preset `{}` has fixed `headers`. Check that they hold nothing private", loaded.name()));
        }
        tables.push(ConfigEdit::render(&loaded.id(), table));
    }
    Ok(tables.join("\n"))
}

/// Adds the file's presets, and asks for the secrets that they lack.
pub fn import(editor: &Editor<'_>, file: &Path, replace: bool) -> Result<()> {
    let terminal = editor.terminal;
    let presets = read_presets(terminal, file)?;
    let added = editor.import_presets(&presets, replace)?;
    for preset in &added {
        terminal.tell(&format!("Imported preset `{}`. It {}.", preset.name(), visible(&describe::trust(preset))));
        for warning in &preset.warnings {
            terminal.warn(&format!("preset `{}`: {warning}", preset.name()));
        }
    }
    for preset in &presets {
        ask_for_missing_secrets(editor, preset)?;
    }
    if !added.is_empty() {
        let names: Vec<String> = added.iter().map(|preset| shell_word(preset.name())).collect();
        terminal.tell(&format!(
            "Nothing is confirmed yet. Read it and agree with `mcp-warden preset confirm {}`.",
            names.join(" ")
        ));
    }
    Ok(())
}

fn read_presets(terminal: &dyn Terminal, path: &Path) -> Result<Vec<Preset>> {
    let file = path.display();
    let text = textfile::read(path)?.with_context(|| format!("there is no file {file}"))?;
    let config = Config::parse(&text).map_err(|problem| anyhow!("{file}: {problem}"))?;
    if let Some(broken) = config.disabled.first() {
        bail!("nothing was changed, as preset `{}` in {file} is not valid: {}", visible(&broken.name), broken.problem);
    }
    ensure!(!config.presets.is_empty(), "{file} has no [[preset]] table");
    for key in text.parse::<toml::Table>()?.keys().filter(|key| *key != "preset") {
        terminal.warn(&format!("only presets are imported, so `{key}` in {file} is left out"));
    }
    Ok(config.presets)
}

/// A key may have been pasted where a secret's name belongs, or into a fixed header.
fn check_holds_no_key(editor: &Editor<'_>, preset: &Preset) -> Result<()> {
    let name = preset.name();
    if editor.missing_secrets(preset)?.into_iter().any(looks_like_a_key) {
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

fn ask_for_missing_secrets(editor: &Editor<'_>, preset: &Preset) -> Result<()> {
    let terminal = editor.terminal;
    for secret in editor.missing_secrets(preset)? {
        if terminal.is_present() && !looks_like_a_key(secret) {
            let admin = (editor.open_or_create_store)()?;
            let label = format!("Value of {secret}, for preset `{}` (Return skips it): ", preset.name());
            let value = terminal.read_hidden(&label)?;
            if !value.expose_secret().trim().is_empty() {
                admin.add_secret(secret, &value)?;
                terminal.tell(&format!("Stored `{secret}`."));
                continue;
            }
        }
        terminal.warn(&missing_secret(secret));
    }
    Ok(())
}
