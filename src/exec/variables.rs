//! Keeping keys out of the command's environment.

use std::collections::BTreeSet;

use policy::Allow;
use protocol::text::{all_of, visible};
use vault::Catalog;

use super::confine::{holds_key, is_secret};
use super::environment::Environment;
use crate::output::warn;

/// Takes out the variables that look like secrets and those in `known`, unless they are in `passed`.
/// Returns the names of those that it took out.
pub fn drop_secrets(environment: &mut Environment, known: &BTreeSet<String>, passed: &[String]) -> Vec<String> {
    let mut dropped = Vec::new();
    for (name, value) in environment.variables().clone() {
        let (shown, value) = (name.to_string_lossy().into_owned(), value.to_string_lossy());
        if passed.contains(&shown) {
            continue;
        }
        if let Some(setting) = GitSetting::with_key(&shown) {
            if setting.holds_key(environment, known) {
                dropped.push(setting.blank(environment));
            }
        } else if !GitSetting::has_value_in(&shown, environment)
            && (known.contains(&shown) || is_secret(&shown, &value))
        {
            environment.remove(&name);
            dropped.push(shown);
        }
    }
    dropped
}

/// The variables of presets outside the run. Each holds a real key, or the placeholder of a run around this one.
pub fn of_other_presets(catalog: &Catalog, chosen: &[String]) -> BTreeSet<String> {
    of_presets(catalog, |name| !is_served(catalog, chosen, name))
}

/// The variables that get a placeholder.
pub fn of_served_presets(catalog: &Catalog, chosen: &[String]) -> BTreeSet<String> {
    of_presets(catalog, |name| is_served(catalog, chosen, name))
}

fn is_served(catalog: &Catalog, chosen: &[String], preset: &str) -> bool {
    (chosen.is_empty() || chosen.iter().any(|name| name == preset)) && catalog.scope.has(preset)
}

fn of_presets(catalog: &Catalog, is_wanted: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let mut variables = BTreeSet::new();
    for loaded in catalog.presets.iter().filter(|loaded| is_wanted(loaded.name())) {
        if let Allow::Http(rules) = &loaded.preset.rules.allow {
            variables.extend(rules.env.iter().cloned());
        }
    }
    variables
}

/// `stored` are the variables that hold a stored secret, and `environment` is the command's, as it will start.
pub fn report(dropped: &[String], stored: &BTreeSet<String>, user: &Environment, environment: &Environment) {
    let gone = dropped.iter().filter(|name| environment.text(name).is_none());
    let (known, guessed): (Vec<&String>, Vec<&String>) = gone.partition(|name| stored.contains(*name));
    for (names, reason) in [(known, "hold stored secrets"), (guessed, "look like secrets")] {
        if !names.is_empty() {
            eprintln!("Dropped, since they {reason}: {}. --pass-env NAME keeps one.", visible(&all_of(names)));
        }
    }
    for name in stored.iter().filter(|name| user.text(name).is_some_and(|it| environment.text(name) == Some(it))) {
        warn(format!("{name} holds a stored secret, and the command gets it as you asked. No preset governs its use"));
    }
}

/// One of the numbered pairs of variables from which git reads settings.
struct GitSetting {
    key: String,
    value: String,
}

impl GitSetting {
    fn with_key(variable: &str) -> Option<Self> {
        let number = variable.strip_prefix("GIT_CONFIG_KEY_")?;
        Some(Self { key: variable.to_owned(), value: format!("GIT_CONFIG_VALUE_{number}") })
    }

    fn has_value_in(variable: &str, environment: &Environment) -> bool {
        let number = variable.strip_prefix("GIT_CONFIG_VALUE_");
        number.is_some_and(|number| environment.text(&format!("GIT_CONFIG_KEY_{number}")).is_some())
    }

    fn holds_key(&self, environment: &Environment, known: &BTreeSet<String>) -> bool {
        let [key, value] = [&self.key, &self.value].map(|name| environment.text(name).unwrap_or_default());
        known.contains(&self.key) || known.contains(&self.value) || holds_key(&format!("{key} = {value}"))
    }

    /// git fails if one of a pair is missing, so a setting that does nothing takes its place.
    fn blank(&self, environment: &mut Environment) -> String {
        environment.set(&self.key, "mcp-warden.dropped");
        environment.set(&self.value, "");
        format!("{} with its value", self.key)
    }
}
