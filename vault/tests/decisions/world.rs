//! A config directory, its owner at a terminal, and a session.

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use admin::{Admin, Setup, Terminal};
use anyhow::Result;
use mcp_warden_vault::owner::{Desk, DeskSockets};
use mcp_warden_vault::{AuditHeader, Authority, Catalog, Gate, Permit, Prepared, PresetCall, Session, Subject, Vault};
use protocol::failure::Failure;
use protocol::operation::{Action, HttpCall};
use protocol::prompt::{Choice, Prompt};
use protocol::session::{Client, FrontEnd, Open, Start};
use secrecy::SecretString;
use state::activity::{self, Found, WaitingPrompt};
use state::home::Home;
use state::lock::Narrowing;

pub const AUTO: &str = "approval = 'auto'";
pub const PROMPT: &str = "approval = 'prompt'\napproval_window_seconds = 60";

pub struct World {
    pub home: Home,
    _directory: tempfile::TempDir,
}

pub struct Agent {
    vault: Arc<Vault>,
    session: Arc<Session>,
    _desk: UnixStream,
}

/// Says yes to every command.
struct Owner;

impl Terminal for Owner {
    fn is_present(&self) -> bool {
        true
    }

    fn tell(&self, _line: &str) {}

    fn choose(&self, _prompt: &Prompt) -> Result<Choice> {
        Ok(Choice::Approve)
    }

    fn read_hidden(&self, _label: &str) -> Result<SecretString> {
        anyhow::bail!("this store has a key file")
    }
}

impl World {
    /// With one confirmed preset, `api`, which has these keys too.
    pub fn with(keys: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let home = Home::open(&directory.path().join("config")).unwrap();
        let setup = Setup { store: None, key_file: Some(directory.path().join("key")), desktop: false };
        admin::init(&home, &setup, &Owner).unwrap();
        let world = Self { home, _directory: directory };
        world.admin().add_secret("key", &"k3y-7Hq2xLr9VbN4mKd8".into()).unwrap();
        world.write_preset(keys);
        world.confirm();
        world
    }

    /// As `preset confirm` does.
    pub fn confirm(&self) {
        let catalog = Catalog::read(&self.home).unwrap();
        self.admin().confirm(&admin::Selection::without_servers(&catalog, &[]).unwrap(), &mut |_, _| {}).unwrap();
    }

    pub fn write_preset(&self, keys: &str) {
        let preset = "[[preset]]\nname = 'api'\ntype = 'http'\nbase_url = 'https://api.test'\n\
                      auth = { type = 'bearer', secret = 'key' }\nrules = ['GET /.*']";
        std::fs::write(self.home.config_file(), format!("{preset}\n{keys}\n")).unwrap();
    }

    pub fn preset(&self) -> Arc<mcp_warden_vault::LoadedPreset> {
        Catalog::read(&self.home).unwrap().find("api").unwrap().clone()
    }

    pub fn admin(&self) -> Admin<'static> {
        Admin::open(&self.home, &Owner).unwrap()
    }

    /// With its desk's end of their socket.
    pub fn vault(&self) -> (Arc<Vault>, UnixStream) {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let desk = Desk::connect(DeskSockets::on(ours).unwrap()).unwrap();
        let start = Start { serves_other_users: false, top_of_run: None, detaches_from_terminal: false };
        (Vault::new(Prepared::read(&self.home, &start).unwrap(), desk), theirs)
    }

    pub async fn agent(&self) -> Agent {
        let (vault, desk) = self.vault();
        let session = Session::open(&vault, Open::for_client(Client::Broker(FrontEnd::Tools)), None).await;
        Agent { session, vault, _desk: desk }
    }

    /// On another thread, as it waits for this one's calls.
    pub async fn lock(&self) {
        let home = self.home.clone();
        tokio::task::spawn_blocking(move || admin::lock(&home, "a test", "owner").unwrap()).await.unwrap();
    }

    pub async fn revoke(&self) {
        let home = self.home.clone();
        let revoke =
            move || admin::narrow(&home, None, &policy::EntryId::preset("api"), Narrowing::Revoke, None).unwrap();
        tokio::task::spawn_blocking(revoke).await.unwrap();
    }

    pub async fn next_prompt(&self) -> Found<WaitingPrompt> {
        for _ in 0..2000 {
            if let Some(prompt) = activity::alive(&self.home).unwrap().pop() {
                return prompt;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        panic!("the owner was not asked");
    }

    pub fn answer(&self, prompt: &Found<WaitingPrompt>, choice: Choice) {
        let admin = self.admin();
        admin.answer(Some(&admin.prove_owner().unwrap()), prompt, choice).unwrap();
    }

    /// Makes a call, and answers its prompt.
    pub async fn answered(&self, agent: &Agent, path: &str, choice: Choice) -> Result<Authority, Failure> {
        let answering = async { self.answer(&self.next_prompt().await, choice) };
        tokio::join!(agent.get(path), answering).0
    }

    pub fn log(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(state::audit::path(&self.home)).unwrap()
    }

    /// Each call's decision and outcome, such as `auto ok`.
    pub fn rows(&self) -> Vec<String> {
        let log = self.log();
        let query = "SELECT decision || ' ' || coalesce(outcome_kind, 'open') FROM events WHERE preset = 'api' AND session NOT NULL ORDER BY id";
        log.prepare(query).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }
}

impl Agent {
    pub fn gate(&self) -> Gate {
        let header = AuditHeader {
            client: None,
            tool: "proxy_http".into(),
            preset: "api".into(),
            summary: "GET".into(),
            ..AuditHeader::default()
        };
        Gate::new(&self.session, header, |_| {})
    }

    pub async fn authorize(&self, gate: &mut Gate, path: &str) -> Result<Permit, Failure> {
        let catalog = self.vault.catalog();
        let preset = catalog.find("api").unwrap();
        let action =
            Action::Http(Box::new(HttpCall { method: "GET".into(), path: path.into(), ..HttpCall::default() }));
        let checked = policy::check(&preset.preset.rules, &action, jiff::Timestamp::now())?;
        let call = PresetCall { preset: preset.clone(), action: action.into() };
        gate.authorize(Subject::Call { call: &call, checked: &checked }).await
    }

    /// Passes the gate, and ends the call with nothing sent.
    pub async fn get(&self, path: &str) -> Result<Authority, Failure> {
        let mut gate = self.gate();
        let passed = self.authorize(&mut gate, path).await;
        match &passed {
            Ok(_) => gate.succeeded(200),
            Err(failure) => gate.failed(failure),
        }
        passed.map(|permit| permit.authority())
    }
}
