//! The one path by which an entry is edited, compared and sealed.

use std::cell::{Cell, RefCell};

use admin::edit::EntryEdit;
use admin::{Admin, Editor, Outcome, Saving, Selection, Terminal};
use anyhow::Result;
use mcp_warden_vault::{Catalog, WrappedServer};
use policy::{Approval, EntryId};
use protocol::prompt::{Choice, Prompt};
use secrecy::SecretString;
use state::starts::Start;

use crate::world::{AUTO, World};

const SERVER: &str = "[[server]]\nname = 'wiki'\ncommand = '/bin/sh'\napproval = 'prompt'\nallowed_tools = ['search']";
const PROFILE: &str = "[[profile]]\nname = 'mine'\ncommands = ['sh']\nread = ['~/notes']";

/// An owner on a terminal. This store has no way to prove who that is, so most confirmations need no prompt, and only
/// the log tells them from narrowings. A prompt is shown whenever it has a server's new start.
struct Owner {
    world: World,
    answer: Cell<Choice>,
    prompts: RefCell<Vec<Prompt>>,
}

impl Terminal for Owner {
    fn is_present(&self) -> bool {
        true
    }

    fn tell(&self, _line: &str) {}

    fn choose(&self, prompt: &Prompt) -> Result<Choice> {
        self.prompts.borrow_mut().push(prompt.clone());
        Ok(self.answer.get())
    }

    fn read_hidden(&self, _label: &str) -> Result<SecretString> {
        anyhow::bail!("this store has a key file")
    }
}

impl Owner {
    /// With a confirmed preset `api`, and a server and a profile that are not confirmed yet.
    fn new() -> Self {
        let world = World::with(AUTO);
        let owner = Self { world, answer: Cell::new(Choice::Approve), prompts: RefCell::default() };
        owner.edit_by_hand(AUTO, &format!("{AUTO}\n{SERVER}\n{PROFILE}"));
        owner
    }

    /// As `new`, with everything confirmed.
    fn with_all_confirmed() -> Self {
        let owner = Self::new();
        owner.confirm(&[]);
        owner
    }

    fn admin(&self) -> Result<Admin<'_>> {
        Admin::open(&self.world.home, self)
    }

    fn catalog(&self) -> Catalog {
        Catalog::read(&self.world.home).unwrap()
    }

    fn config(&self) -> String {
        std::fs::read_to_string(self.world.home.config_file()).unwrap()
    }

    fn edit_by_hand(&self, old: &str, new: &str) {
        assert!(self.config().contains(old));
        std::fs::write(self.world.home.config_file(), self.config().replace(old, new)).unwrap();
    }

    fn confirm(&self, names: &[&str]) -> Vec<(String, Outcome)> {
        let (catalog, mut outcomes) = (self.catalog(), Vec::new());
        let names: Vec<String> = names.iter().map(ToString::to_string).collect();
        let selection = Selection::of_any_kind(&catalog, &names, &start_in_a_project).unwrap();
        let result = self
            .admin()
            .unwrap()
            .confirm(&selection, &mut |entry, outcome| outcomes.push((entry.to_string(), outcome)));
        assert_eq!(result.is_err(), outcomes.iter().any(|(_, outcome)| matches!(outcome, Outcome::NotConfirmed(_))));
        outcomes
    }

    fn change(&self, entry: &EntryId, saving: Saving, change: Change) -> Result<()> {
        let editor = Editor { home: &self.world.home, terminal: self, open_or_create_store: Box::new(|| self.admin()) };
        editor.change(entry, "Done.", saving, &change)
    }

    fn last_action(&self) -> String {
        let query = "SELECT action FROM records WHERE kind = 'control' ORDER BY seq DESC LIMIT 1";
        self.world.log().query_row(query, [], |row| row.get(0)).unwrap()
    }

    fn is_sealed(&self, entry: &EntryId) -> bool {
        self.admin().unwrap().seal_checker().unwrap()(self.catalog().rules_of(entry).unwrap())
    }
}

fn start_in_a_project(_admin: &Admin<'_>, _server: &WrappedServer<'_>) -> Result<Vec<Start>> {
    Ok(vec![Start { directory: Some("/project".to_owned()), ..Start::default() }])
}

type Change = fn(&mut EntryEdit<'_>) -> Result<()>;

/// For each kind of entry that commands edit: an edit that widens it, and an edit that narrows it.
fn edits() -> [(EntryId, Change, Change); 2] {
    [
        (EntryId::preset("api"), |edit| edit.allow("POST /new"), |edit| edit.deny("/admin")),
        (EntryId::server("wiki"), |edit| edit.allow_tool("write", None).map(drop), |edit| edit.deny_tool("search")),
    ]
}

#[test]
fn every_kind_is_in_one_prompt_with_what_widens_first() {
    let owner = Owner::new();
    owner.edit_by_hand("approval = 'auto'", "approval = 'prompt'\nallowed_headers = ['x-extra']");
    owner.edit_by_hand(PROFILE, &format!("{PROFILE}\n[approval]\ntimeout_seconds = 77"));
    let all = ["api", "server/wiki", "profile/mine", "settings"];
    assert_eq!(owner.confirm(&[]), all.map(|name| (name.to_owned(), Outcome::Confirmed)));

    let [prompt] = &owner.prompts.take()[..] else { panic!("there was not exactly one prompt") };
    let headings = ["Prompts stay open", "Widens", "Wrapped server", "Profile for exec", "Narrows", "Preset"];
    let labels = prompt.fields().iter().map(|(label, _)| label.as_str());
    assert_eq!(labels.filter(|label| headings.contains(label)).collect::<Vec<_>>(), headings);
    assert_eq!(owner.confirm(&[]), []);
}

#[test]
fn a_confirmation_shows_every_rule_that_it_seals() {
    let owner = Owner::new();
    let paths: String = (0..200).map(|number| format!("'/d{number}', ")).collect();
    owner.edit_by_hand("name = 'api'", "name = 'long'");
    owner
        .edit_by_hand("rules = ['GET /.*']", &format!("allowed_methods = ['GET']\nallowed_paths = [{paths}'/last.*']"));
    owner.confirm(&[]);
    let shown = owner.prompts.take()[0].body();
    assert!(shown.contains("(201 in all)") && shown.contains("/last.*"), "{shown}");
}

#[test]
fn a_confirmation_shows_every_host_that_goes_round_the_proxy() {
    let owner = Owner::new();
    let hosts: String = (0..40).map(|number| format!("'h{number}.test', ")).collect();
    let network = format!("[network]\nproxy = 'http://127.0.0.1:3128'\nno_proxy = [{hosts}'last.test']");
    owner.edit_by_hand(PROFILE, &format!("{PROFILE}\n{network}"));
    owner.confirm(&[]);
    assert!(owner.prompts.take()[0].body().contains("last.test"));
}

#[test]
fn a_no_leaves_every_entry_waiting() {
    let owner = Owner::new();
    owner.answer.set(Choice::Deny);
    assert!(matches!(owner.confirm(&[])[..], [(_, Outcome::NotConfirmed(_)), (_, Outcome::NotConfirmed(_))]));
    owner.answer.set(Choice::Approve);
    assert_eq!(owner.confirm(&["profile/mine"]), [("profile/mine".to_owned(), Outcome::Confirmed)]);
    assert_eq!(owner.confirm(&[]), [("server/wiki".to_owned(), Outcome::Confirmed)]);
}

#[test]
fn a_widening_is_saved_only_with_its_confirmation() {
    for (entry, widen, _) in edits() {
        let owner = Owner::with_all_confirmed();
        let before = owner.config();
        let open_or_create_store = Box::new(|| anyhow::bail!("the store is closed"));
        let without_store = Editor { home: &owner.world.home, terminal: &owner, open_or_create_store };
        assert!(without_store.change(&entry, "Done.", Saving::AfterYes, &widen).is_err());
        assert_eq!(owner.config(), before);

        owner.change(&entry, Saving::AfterYes, widen).unwrap();
        assert!(owner.config() != before && owner.is_sealed(&entry), "{entry}");
        assert_eq!(owner.last_action(), "confirm_preset");
    }
}

#[test]
fn a_narrowing_keeps_the_seal_without_a_confirmation() {
    for (entry, _, narrow) in edits() {
        let owner = Owner::with_all_confirmed();
        let before = owner.config();
        owner.change(&entry, Saving::AfterYes, narrow).unwrap();
        assert!(owner.config() != before && owner.is_sealed(&entry), "{entry}");
        assert_eq!(owner.last_action(), "tighten_preset");
    }
}

#[test]
fn a_narrowing_does_not_seal_a_widening_that_was_made_by_hand() {
    for (entry, _, narrow) in edits() {
        let owner = Owner::with_all_confirmed();
        owner.edit_by_hand("'GET /.*'", "'GET /.*', 'PUT /.*'");
        owner.edit_by_hand("['search']", "['search', 'delete']");
        owner.change(&entry, Saving::AsNarrowing, narrow).unwrap();
        assert!(!owner.is_sealed(&entry), "{entry}");
        assert_eq!(owner.last_action(), "tighten_preset");
    }
}

#[test]
fn repeating_a_widening_that_the_file_already_has_confirms_it() {
    for (entry, widen, _) in edits() {
        let owner = Owner::with_all_confirmed();
        owner.edit_by_hand("'GET /.*'", "'GET /.*', 'POST /new'");
        owner.edit_by_hand("['search']", "['search', 'write']");
        owner.change(&entry, Saving::AfterYes, widen).unwrap();
        assert!(owner.is_sealed(&entry), "{entry}");
        assert_eq!(owner.last_action(), "confirm_preset");
    }
}

#[test]
fn undoing_a_widening_that_was_never_confirmed_is_a_narrowing() {
    let (owner, server) = (Owner::with_all_confirmed(), EntryId::server("wiki"));
    owner.edit_by_hand("approval = 'prompt'", "approval = 'auto'");
    owner.change(&server, Saving::AfterYes, |edit| edit.set_server_approval(Approval::Prompt)).unwrap();
    assert!(owner.is_sealed(&server));
    assert_eq!(owner.last_action(), "tighten_preset");
}
