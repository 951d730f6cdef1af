//! `install`.

use std::path::PathBuf;

use admin::service_sockets;
use anyhow::Result;
use clients::install::{Location, Target, installable_clients};
use protocol::text::visible;

use crate::context::Context;
use crate::output::warn;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden install claude-code")]
pub struct Install {
    /// The client
    #[arg(value_parser = installable_clients(), ignore_case = true)]
    client: String,
    /// Use the current project's config instead of your own
    #[arg(long)]
    project: bool,
    /// Use this profile of VS Code instead of the default one
    #[arg(long, value_name = "NAME", conflicts_with = "project")]
    profile: Option<String>,
    /// Take the entry out again
    #[arg(long)]
    remove: bool,
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
    /// Have the client use the service on this socket
    #[arg(long, value_name = "PATH")]
    connect: Option<PathBuf>,
}

impl Install {
    pub fn run(self, context: &Context) -> Result<()> {
        let location = match &self.profile {
            Some(name) => Location::Profile(name),
            None if self.project => Location::Project,
            None => Location::User,
        };
        let target = Target::find(&self.client, location)?;
        mention_other_profiles(&target);
        let change = if self.remove {
            target.remove_entry()?
        } else {
            target.add_entry(&context.home, self.connect.as_deref())?
        };
        if let Some(socket) = self.connect.as_ref().filter(|_| !self.remove && !self.dry_run) {
            service_sockets::remember(&context.home, socket)?;
        }
        let Some(change) = change else {
            eprintln!("{} needs no change.", target.path.display());
            return Ok(());
        };
        println!("{}: {}", target.path.display(), change.description);
        if self.dry_run {
            eprintln!("Nothing was changed.");
        } else {
            change.save()?;
            eprintln!("Restart {} to apply it.", target.client.label);
        }
        Ok(())
    }
}

/// Someone who works in another profile would otherwise see success, and no server.
fn mention_other_profiles(target: &Target) {
    match target.other_profiles() {
        Ok(names) => {
            for name in names {
                eprintln!("Profile `{}` has servers of its own. For it, add --profile.", visible(&name));
            }
        }
        Err(error) => warn(format!("{error:#}")),
    }
}
