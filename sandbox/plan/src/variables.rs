//! Keeping keys out of the command's environment.

use std::collections::BTreeSet;

use detect::{holds_key, is_secret};
use protocol::text::{all_of, visible};

use crate::environment::Environment;

/// Removes each variable that looks like a secret or is named in `known`, unless it is named in `passed`.
/// Returns the names of the removed variables.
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

/// The lines that tell the user which variables the command does not get, and why.
/// `stored` are the variables that hold a stored secret, and `environment` is the command's, as it will start.
pub fn describe_dropped(dropped: &[String], stored: &BTreeSet<String>, environment: &Environment) -> Vec<String> {
    let gone = dropped.iter().filter(|name| environment.text(name).is_none());
    let (known, guessed): (Vec<&String>, Vec<&String>) = gone.partition(|name| stored.contains(*name));
    let mut lines = Vec::new();
    for (names, reason) in [(known, "hold stored secrets"), (guessed, "look like secrets")] {
        if !names.is_empty() {
            lines
                .push(format!("Dropped, since they {reason}: {}. --pass-env NAME keeps one.", visible(&all_of(names))));
        }
    }
    lines
}

/// A warning for each variable in `stored` that reaches the command with the value that the `user` gave it.
pub fn warnings_of_passed(stored: &BTreeSet<String>, user: &Environment, environment: &Environment) -> Vec<String> {
    let is_passed = |name: &&String| user.text(name).is_some_and(|value| environment.text(name) == Some(value));
    let warning =
        |name| format!("{name} holds a stored secret, and the command gets it as you asked. No preset governs its use");
    stored.iter().filter(is_passed).map(warning).collect()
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

    /// git fails if a variable of a pair is missing, so a setting that does nothing replaces the pair.
    fn blank(&self, environment: &mut Environment) -> String {
        environment.set(&self.key, "mcp-warden.dropped");
        environment.set(&self.value, "");
        format!("{} with its value", self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::TestHome;

    #[test]
    fn secrets_are_dropped_and_settings_are_kept() {
        let mut environment = TestHome::new().environment(&[
            ("DATABASE_URL", "postgres://me:s3cret@db.test/shop"),
            ("EDITOR", "vi"),
            ("GIT_CONFIG_KEY_0", "http.extraHeader"),
            ("GIT_CONFIG_VALUE_0", "Authorization: Bearer q7Lm2XvB9nKp4Zr8Tc1W"),
            ("GIT_CONFIG_KEY_1", "user.name"),
            ("GIT_CONFIG_VALUE_1", "Some Long Name"),
            ("MY_TOKEN", "abc"),
            ("PASSED_TOKEN", "abc"),
            ("STORED", "bland"),
            ("USE_TOKEN", "true"),
        ]);
        let dropped = drop_secrets(&mut environment, &["STORED".to_owned()].into(), &["PASSED_TOKEN".to_owned()]);
        assert_eq!(dropped, ["DATABASE_URL", "GIT_CONFIG_KEY_0 with its value", "MY_TOKEN", "STORED"]);
        for gone in ["DATABASE_URL", "GIT_CONFIG_VALUE_0", "MY_TOKEN", "STORED"] {
            assert_eq!(environment.text(gone), None, "{gone}");
        }
        for kept in ["EDITOR", "GIT_CONFIG_KEY_0", "GIT_CONFIG_VALUE_1", "PASSED_TOKEN", "USE_TOKEN"] {
            assert!(environment.text(kept).is_some(), "{kept}");
        }
    }
}
