//! Gives the desk the few things that it needs from the config directory.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use desk::{Setup, StateAccess};
use policy::LocalRules;
use state::home::Home;

use doctor::status;

/// With no `home`, the desk only opens files.
pub fn desk_setup(home: Option<Home>) -> Setup {
    let state = home.clone().map(|home| Arc::new(DeskState(home)) as Arc<dyn StateAccess>);
    let local_rules = move |roots| {
        let mut rules = LocalRules { roots, ..LocalRules::default() };
        vault::fill_in_places(&mut rules, home.as_ref())?;
        Ok(rules)
    };
    Setup { state, local_rules: Box::new(local_rules) }
}

struct DeskState(Home);

impl StateAccess for DeskState {
    fn telegram_directory(&self) -> Result<PathBuf> {
        let directory = self.0.state("telegram");
        state::files::private_directory(&directory)?;
        Ok(directory)
    }

    fn lock(&self, reason: &str, by: &str) -> Result<Vec<String>> {
        Ok(admin::lock(&self.0, reason, by)?.warnings())
    }

    fn status(&self) -> String {
        format!(
            "Lock: {}\nServers: {}\nWaiting calls: {}",
            admin::status::lock_line(admin::lock_on_record(&self.0)),
            status::counted_if_known(&status::servers(&self.0)),
            status::counted_if_known(&status::waiting_calls(&self.0)),
        )
    }
}
