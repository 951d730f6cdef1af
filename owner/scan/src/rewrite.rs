//! Pointing a client's entry at `mcp-warden run`. Each function takes the file's text, and gives the new text.

use anyhow::{Context, Result};
use clients::document::{self, Format};
use clients::edit;
use clients::entry::Entry;
use clients::known::nesting;
use clients::remote::{self, TRANSPORT_KEYS};
use serde_json::{Value, json};

pub struct Rewrite<'a> {
    pub entry: &'a Entry<'a>,
    pub format: Format,
    /// The new command and its arguments.
    pub words: &'a [String],
}

impl Rewrite<'_> {
    /// Rewrites a local server's entry, and removes `variables` from it.
    pub fn local(&self, text: &str, variables: &[String]) -> Result<String> {
        let mut text = self.set_command(text, self.entry.launch()["command"].is_array())?;
        for variable in variables {
            text = self.remove(&text, &[self.entry.env_key(), variable])?;
        }
        Ok(text)
    }

    /// The command takes the place of the URL, and its arguments that of the headers, so that the layout stays.
    pub fn remote(&self, text: &str) -> Result<String> {
        let launch = self.entry.launch();
        let (url, headers) = (remote::url_key(launch).context("it has no URL")?, remote::headers_key(launch));
        let is_one_list = self.entry.client.is_opencode();
        let mut text = self.remove(&self.remove(text, &["command"])?, &["args"])?;
        text = edit::rename(&text, self.format, &self.path_to(&[url]), "command")?;
        text = edit::lift_comments(&text, self.format, &self.path_to(&[headers]))?;
        if self.format == Format::Json && !is_one_list {
            text = edit::rename(&text, self.format, &self.path_to(&[headers]), "args")?;
        } else {
            // The headers go one by one, since removing TOML's table would also delete the comments between them.
            for name in names_in(&launch[headers]).filter(|_| self.format == Format::Toml) {
                text = self.remove(&text, &[headers, name])?;
            }
            text = self.remove(&text, &[headers])?;
        }
        text = self.set_command(&text, is_one_list)?;
        for key in names_in(launch).filter(|key| *key != url) {
            match self.word_for_stdio().filter(|_| key == "type") {
                Some(word) => text = self.set(&text, key, &json!(word))?,
                None if TRANSPORT_KEYS.contains(&key) || remote::is_only_for_remote(key) => {
                    text = self.remove(&text, &[key])?;
                }
                None => {}
            }
        }
        Ok(text)
    }

    /// The `type` of a stdio server's entry. `None` if the client needs no `type`.
    fn word_for_stdio(&self) -> Option<&'static str> {
        if self.entry.client.is_opencode() {
            return Some("local");
        }
        (self.entry.client.names_the_transport() || nesting(self.entry.value).is_some()).then_some("stdio")
    }

    fn set_command(&self, text: &str, is_one_list: bool) -> Result<String> {
        if is_one_list {
            return self.set(text, "command", &json!(self.words));
        }
        let text = self.set(text, "command", &json!(self.words[0]))?;
        self.set(&text, "args", &json!(self.words[1..]))
    }

    fn set(&self, text: &str, key: &str, value: &Value) -> Result<String> {
        edit::set(text, self.format, &self.path_to(&[key]), value)
    }

    fn remove(&self, text: &str, inside: &[&str]) -> Result<String> {
        edit::remove(text, self.format, &self.path_to(inside))
    }

    fn path_to<'a>(&'a self, inside: &[&'a str]) -> Vec<&'a str> {
        [&self.entry.path_to_launch(), inside].concat()
    }
}

/// Whether the entry in the edited `tree` still has a key that was removed, which happens if the file had it twice.
pub fn has_leftovers(entry: &Entry<'_>, variables: &[String], tree: &Value) -> bool {
    let launch = document::value_at(tree, &entry.path_to_launch());
    if entry.is_remote() {
        return remote::url_key(launch).is_some() || launch.get(remote::headers_key(entry.launch())).is_some();
    }
    variables.iter().any(|variable| launch[entry.env_key()].get(variable).is_some())
}

fn names_in(object: &Value) -> impl Iterator<Item = &str> {
    object.as_object().into_iter().flatten().map(|(name, _)| name.as_str())
}
