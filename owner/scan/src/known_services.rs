//! Keys in a `.env` file for whose service there is a template, and taking them out of the file.

use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, ensure};
use clients::document::{self, Format};
use clients::source::Source;
use detect::detect;
use presets::templates::{self, Template};
use regex::Regex;
use serde_json::Value;

/// Each template, with the kind of key that can only be its service's. Many services' keys look like OpenAI's.
const SERVICES: [(&str, Option<&str>); 10] = [
    ("anthropic-messages", Some("Anthropic API key")),
    ("cloudflare-dns", None),
    ("github-read", Some("GitHub token")),
    ("gitlab-read", Some("GitLab token")),
    ("linear", Some("Linear API key")),
    ("notion-read", None),
    ("openai-chat", None),
    ("slack-read", Some("Slack token")),
    ("stripe-read", Some("Stripe key")),
    ("vercel-read", None),
];
/// In a variable's name, these words suggest a server of the user's own.
const ADDRESS_WORDS: [&str; 9] = ["URL", "URI", "BASE", "HOST", "HOSTNAME", "SERVER", "ENDPOINT", "ENTERPRISE", "GHE"];

pub struct KnownKey<'a> {
    pub variable: &'a str,
    pub value: &'a str,
    pub template: Template,
}

/// `all` holds every file that was found. Programs read the `.env` files of one directory together.
pub fn in_source<'a>(source: &'a Source, all: &[Source]) -> Vec<KnownKey<'a>> {
    let Some(variables) = source.tree.as_object().filter(|_| source.format == Format::Dotenv) else {
        return Vec::new();
    };
    let beside =
        all.iter().filter(|other| other.format == Format::Dotenv && other.path.parent() == source.path.parent());
    let names: Vec<&String> = beside.filter_map(|other| other.tree.as_object()).flat_map(|tree| tree.keys()).collect();
    let mut keys = Vec::new();
    for (variable, value) in variables {
        // A variable that is set twice has a list, and which value counts depends on the program.
        let Some(value) = value.as_str().filter(|value| is_only_a_key(value)) else { continue };
        if let Some(template) = template_for(variable, value)
            && !names.iter().any(|other| names_own_server(other, variable, &template))
        {
            keys.push(KnownKey { variable, value, template });
        }
    }
    keys
}

fn is_only_a_key(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

fn template_for(variable: &str, value: &str) -> Option<Template> {
    let kind = detect(variable, value)?.kind;
    let by_kind = SERVICES.iter().find(|(_, own_kind)| *own_kind == Some(kind));
    match by_kind {
        Some((name, _)) => templates::find(name).ok(),
        None => templates::all().find(|template| {
            template.has_variable(variable) && SERVICES.iter().any(|(name, _)| *name == template.name)
        }),
    }
}

/// Whether `other` could say that the key is for another server than the template's.
fn names_own_server(other: &str, variable: &str, template: &Template) -> bool {
    let words_of = |name: &str| name.split(['_', '-']).map(str::to_ascii_uppercase).collect::<Vec<_>>();
    let other = words_of(other);
    let mut service_words = vec![words_of(variable).remove(0), words_of(template.name).remove(0)];
    service_words.extend(template.variables().map(|name| words_of(name).remove(0)));
    other.iter().any(|word| service_words.contains(word))
        && other.iter().any(|word| ADDRESS_WORDS.contains(&word.as_str()))
}

/// The file's text, with a comment in the place of each variable. `moved` pairs each variable with its preset.
pub fn text_without(source: &Source, moved: &[(&str, String)]) -> Result<String> {
    ensure!(source.path.metadata()?.nlink() == 1, "it has other hard links, which would keep the keys");
    let mut text = source.file.text_with_unix_line_ends();
    let mut expected = source.tree.as_object().cloned().unwrap_or_default();
    for (variable, preset) in moved {
        let line = Regex::new(&format!(
            r"(?mR)^[ \t]*(export[ \t]+)?{}[ \t]*=.*?(?<comment> #.*)?$",
            regex::escape(variable)
        ))?;
        let note = format!("# {variable} comes from: mcp-warden exec --preset {preset} -- COMMAND${{comment}}");
        text = line.replace_all(&text, note).into_owned();
        expected.remove(*variable);
    }
    let edited = document::parse(&text, Format::Dotenv).context("the edit would damage it")?;
    ensure!(edited == Value::Object(expected), "the edit would change more or less than the keys. Move them by hand");
    Ok(text)
}
