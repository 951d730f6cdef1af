//! What `exec` must ask the store before the command starts. Another process opens the store, so that the command's
//! parent never holds the store's key.

use std::collections::BTreeSet;
use std::net::Shutdown;
use std::time::Duration;

use admin::Admin;
use anyhow::{Context, Error, Result, ensure};
use nix::sys::signal::{Signal, kill};
use plan::Environment;
use policy::Profile;
use serde::{Deserialize, Serialize};
use state::home::Home;
use vault::Catalog;

use crate::pair;
use crate::terminal::Tty;

/// Long enough to answer the keychain's own unlock prompt.
const TIME_LIMIT: Duration = Duration::from_secs(60);
const CANNOT_COMPARE: &str = "the command was not run, since its variables cannot be compared with the stored secrets";

#[derive(Serialize, Deserialize)]
struct Question {
    /// The canonical text of a profile that needs a seal.
    profile: Option<String>,
    variables: Vec<(String, String)>,
}

/// The names of the variables that hold a stored secret, or why the command may not start.
type Answer = Result<BTreeSet<String>, String>;

/// Gives the names of the variables that hold a stored secret. Fails unless `own_profile` is sealed.
pub fn ask(home: &Home, own_profile: Option<&Profile>, environment: &Environment) -> Result<BTreeSet<String>> {
    if own_profile.is_none() && state::store::store_kind(home)?.is_none() {
        return Ok(BTreeSet::new());
    }
    let variables = environment.variables().iter();
    let question = Question {
        profile: own_profile.map(|profile| profile.canonical.clone()),
        variables: variables
            .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
            .collect(),
    };
    let (checker, socket) = sandbox::spawn::peer_running(&pair::arguments_of("__exec-check", home), || serve(home))?;
    socket.set_read_timeout(Some(TIME_LIMIT))?;
    serde_json::to_writer(std::io::BufWriter::new(&socket), &question)?;
    socket.shutdown(Shutdown::Write)?;
    let answer = serde_json::from_reader::<_, Answer>(std::io::BufReader::new(&socket));
    if answer.is_err() {
        let _ = kill(checker, Signal::SIGKILL);
    }
    sandbox::supervisor::wait_for_peer(checker);
    let silent = "the store does not answer, so the command was not run. Unlock the keychain, then try again";
    answer.ok().context(silent)?.map_err(Error::msg)
}

/// The other process.
pub fn serve(home: &Home) -> Result<()> {
    let parent = sandbox::spawn::parent()?;
    sandbox::harden()?;
    let question = serde_json::from_reader(std::io::BufReader::new(&parent))?;
    let answer: Answer = check(home, question).map_err(|error| format!("{error:#}"));
    Ok(serde_json::to_writer(&parent, &answer)?)
}

fn check(home: &Home, question: Question) -> Result<BTreeSet<String>> {
    let terminal = Tty::find();
    let admin = Admin::open(home, &terminal).context(CANNOT_COMPARE)?;
    if let Some(canonical) = question.profile {
        let catalog = Catalog::read(home)?;
        let profile = catalog.profiles.iter().find(|profile| profile.canonical == canonical);
        let profile = profile.context("the profile changed meanwhile. Run the command again")?;
        ensure!(
            admin.is_profile_sealed(profile)?,
            "profile `{}` cannot be used: it is new or changed. Run `mcp-warden preset confirm`",
            profile.name
        );
    }
    let holds_a_secret = admin.secret_finder().context(CANNOT_COMPARE)?;
    let holding = question.variables.into_iter().filter(|(_, value)| holds_a_secret(value));
    Ok(holding.map(|(name, _)| name).collect())
}
