//! `preset suggest`.

use std::io::IsTerminal;

use admin::edit::EntryEdit;
use admin::{Saving, Terminal};
use anyhow::{Result, ensure};
use audit::event::Event;
use audit::filter::Filter;
use audit::reader::Reader;
use config::audit_summary;
use policy::{Allow, EntryId, ListItem, MissingRule, Preset};
use presets::suggest::{Suggestion, suggest};
use protocol::operation::Action;
use protocol::text::{shell_word, visible};
use state::audit::Decision;
use vault::Catalog;

use crate::cli::values;
use crate::context::Context;

/// The newest calls that are read.
const MOST_CALLS: u32 = 100_000;
/// What the log has in place of a secret, and of the end of a long text.
const MARKS: [&str; 2] = [protocol::REDACTION_MARK, "… [cut: "];

/// Propose rules for the calls in the log that a preset does not list, and show the rules that nothing has used
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mcp-warden preset suggest github\n  mcp-warden preset suggest github --apply 1,r2"
)]
pub struct Suggest {
    /// The preset
    name: String,
    /// Read only the calls since this time, or for this long back, such as 7d
    #[arg(long, value_name = "WHEN", value_parser = values::past_time)]
    since: Option<jiff::Timestamp>,
    /// Apply these: their labels, such as 1,r2, `new` for every new rule, or `all` [default: ask on a terminal]
    #[arg(long, value_name = "LIST")]
    apply: Option<String>,
}

/// What the log says of a preset.
#[derive(Default)]
struct Usage {
    missing: Vec<MissingRule>,
    /// The owner said no to these, so they are not proposed.
    declined: Vec<MissingRule>,
    sent: Vec<Action>,
}

enum Item {
    Add {
        number: usize,
        suggestion: Suggestion,
    },
    /// Its number is its place among all the preset's rules, which no later call changes.
    Remove {
        number: usize,
        entry: ListItem,
    },
}

impl Suggest {
    pub fn run(self, context: &Context) -> Result<()> {
        let name = &self.name;
        let catalog = Catalog::read(&context.home)?;
        let preset = &catalog.find(name).map_err(anyhow::Error::msg)?.preset;
        let filter =
            Filter { preset: Some(name.clone()), since: self.since, limit: Some(MOST_CALLS), ..Filter::default() };
        let mut usage = Usage::default();
        for event in Reader::open(&context.home)?.list(&filter)?.iter().rev() {
            usage.note(preset, event);
        }
        let items = usage.into_items(&preset.rules.allow);
        if items.is_empty() {
            println!(
                "Nothing to suggest: the log has no call that `{name}` does not list, and every rule has been used."
            );
            return Ok(());
        }
        print_items(&items);

        let answer = match self.apply {
            Some(answer) => answer.to_lowercase(),
            None if std::io::stdin().is_terminal() => {
                context.terminal.ask("Apply which? [labels, new, all, or none] ")?
            }
            None => {
                eprintln!("To apply some: mcp-warden preset suggest {} --apply 1,2", shell_word(name));
                return Ok(());
            }
        };
        let chosen = choose(&items, &answer)?;
        if chosen.is_empty() {
            eprintln!("Nothing was changed.");
            return Ok(());
        }
        let done = format!("Applied {} of {}.", chosen.len(), items.len());
        context.editor().change(&EntryId::preset(name), &done, Saving::AfterYes, &|edit| apply(edit, &chosen))
    }
}

impl Usage {
    fn note(&mut self, preset: &Preset, event: &Event) {
        let Some(action) = audit_summary::action_in_summary(preset, &event.action, &event.summary) else { return };
        let is_one_of =
            |decisions: &[Decision]| decisions.iter().any(|it| event.decision.as_deref() == Some(it.word()));
        if is_one_of(&[Decision::Denied]) {
            self.declined.extend(preset.rules.allow.list().missing_rule(&action));
        } else if !MARKS.iter().any(|mark| event.summary.contains(mark)) {
            self.missing.extend(preset.rules.allow.list().missing_rule(&action));
        }
        if is_one_of(&[Decision::Auto, Decision::Approved, Decision::Windowed]) {
            self.sent.push(action);
        }
    }

    fn into_items(mut self, allow_list: &Allow) -> Vec<Item> {
        self.missing.retain(|missing| !self.declined.contains(missing));
        let mut items = Vec::new();
        for (number, suggestion) in (1..).zip(suggest(&self.missing)) {
            items.push(Item::Add { number, suggestion });
        }
        let unused = allow_list.list().unused(&self.sent);
        for (number, entry) in (1..).zip(allow_list.list().unused(&[])) {
            if unused.iter().any(|unused| (unused.key, unused.index) == (entry.key, entry.index)) {
                items.push(Item::Remove { number, entry });
            }
        }
        items
    }
}

impl Item {
    fn label(&self) -> String {
        match self {
            Self::Add { number, .. } => number.to_string(),
            Self::Remove { number, .. } => format!("r{number}"),
        }
    }
}

fn print_items(items: &[Item]) {
    let mut last_heading = "";
    for item in items {
        let (heading, line) = match item {
            Item::Add { suggestion: new, .. } => {
                let calls = if new.calls == 1 { "1 call:".to_owned() } else { format!("{} calls, such as", new.calls) };
                ("New rules, for calls that none lists:", format!("allow {}  ({calls} {})", new.rule(), new.example))
            }
            Item::Remove { entry, .. } => {
                ("Unused by any call in the log:", format!("remove {} from {}", entry.text, entry.key))
            }
        };
        if std::mem::replace(&mut last_heading, heading) != heading {
            println!("{heading}");
        }
        println!("{:>4}. {}", item.label(), visible(&line));
    }
}

fn choose<'a>(items: &'a [Item], answer: &str) -> Result<Vec<&'a Item>> {
    let words: Vec<&str> = answer.split([',', ' ']).filter(|word| !word.is_empty()).collect();
    for word in &words {
        let is_known = ["new", "all", "none"].contains(word) || items.iter().any(|item| item.label() == *word);
        ensure!(is_known, "nothing was changed, as `{}` is not one of the labels, new, all or none", visible(word));
    }
    let is_chosen = |item: &&Item| {
        let is_new = matches!(item, Item::Add { .. });
        words.iter().any(|word| *word == "all" || (*word == "new" && is_new) || *word == item.label())
    };
    Ok(items.iter().filter(is_chosen).collect())
}

fn apply(edit: &mut EntryEdit<'_>, chosen: &[&Item]) -> Result<()> {
    for item in chosen {
        match item {
            Item::Add { suggestion: new, .. } => edit.allow(&new.rule())?,
            Item::Remove { entry, .. } => edit.remove_rule(entry)?,
        }
    }
    Ok(())
}
