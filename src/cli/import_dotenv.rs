//! The part of `import` that turns keys in `.env` files into presets. A file is replaced last, so a kill loses no key.

use admin::Admin;
use admin::{Adding, Saving};
use anyhow::Result;
use clients::source::Source;
use policy::{Allow, Preset};
use protocol::text::visible;
use scan::known_services::{self, KnownKey};
use secrecy::SecretString;
use toml_edit::{Array, value};
use vault::Catalog;

use crate::context::Context;

pub struct DotenvPlan<'a> {
    pub source: &'a Source,
    keys: Vec<KnownKey<'a>>,
}

impl<'a> DotenvPlan<'a> {
    /// `None` if the file has no key of a known service.
    pub fn of(source: &'a Source, all: &[Source]) -> Option<Self> {
        let keys = known_services::in_source(source, all);
        (!keys.is_empty()).then_some(Self { source, keys })
    }

    pub fn print(&self) {
        println!("{} ({})", visible(&self.source.path.to_string_lossy()), self.source.label);
        for KnownKey { variable, template, .. } in &self.keys {
            println!(
                "  {variable}: move it to the store, for a preset like `{}` at {}",
                template.name,
                base_url(&template.preset)
            );
            println!("    It allows: {}", template.description());
        }
    }

    pub fn carry_out(&self, context: &Context, admin: &Admin<'_>) -> Result<()> {
        // Tried first, so that a file that cannot be edited leaves no preset behind.
        let unnamed: Vec<_> = self.keys.iter().map(|key| (key.variable, String::new())).collect();
        known_services::text_without(self.source, &unnamed)?;
        let mut moved = Vec::new();
        for key in &self.keys {
            moved.push((key.variable, preset_for(context, admin, key)?));
        }
        self.source.file.replace(&known_services::text_without(self.source, &moved)?)?;
        for (variable, preset) in moved {
            eprintln!("Moved {variable}. Run its programs with: mcp-warden exec --preset {preset} -- COMMAND");
        }
        Ok(())
    }
}

/// Stores the key and adds its preset, or finds the ones that have this very key. Returns the preset's name.
fn preset_for(context: &Context, admin: &Admin<'_>, key: &KnownKey<'_>) -> Result<String> {
    let KnownKey { variable, template, .. } = key;
    let secret_value = SecretString::from(key.value);
    let catalog = Catalog::read(&context.home)?;
    let (mut name, mut secret) = (template.name.to_owned(), template.secret_name().to_owned());
    for number in 2.. {
        let is_ours = |preset: &Preset| {
            preset.secrets() == [secret.as_str()] && preset.destination.base_url() == base_url(&template.preset)
        };
        let is_disabled = catalog.disabled.iter().any(|disabled| disabled.name == name);
        let name_fits = !is_disabled && catalog.get(&name).is_none_or(|loaded| is_ours(&loaded.preset));
        if name_fits && admin.secret_is(&secret, &secret_value)? != Some(false) {
            break;
        }
        (name, secret) = (format!("{}-{number}", template.name), format!("{}_{number}", template.secret_name()));
    }
    admin.import_secret(&secret, &secret_value)?;

    match catalog.get(&name).map(|loaded| &loaded.preset.rules.allow) {
        Some(Allow::Http(rules)) if rules.env.iter().any(|known| known == variable) => {
            context.editor().finish_adding_preset(&name)?
        }
        Some(_) => {
            let done = format!("Preset `{name}` now has {variable} in `env`.");
            context.editor().change(&policy::EntryId::preset(&name), &done, Saving::AfterYes, &|edit| {
                edit.add_item("env", (*variable).into())
            })?;
        }
        None => {
            let mut preset = template.preset.clone();
            preset["name"] = value(&name);
            preset["auth"]["secret"] = value(&secret);
            if !template.has_variable(variable) {
                preset["env"] = value(Array::from_iter([*variable]));
            }
            context.editor().add_preset(&name, preset, Adding { replace: false, needs_secrets: true })?;
        }
    }
    Ok(name)
}

fn base_url(preset: &toml_edit::Table) -> &str {
    preset["base_url"].as_str().unwrap_or_default()
}
