//! `server`.

mod add;
mod login;
mod remove;
mod rules;
mod tools;

use admin::Catalog;
use anyhow::Result;
use policy::Approval;
use protocol::text::visible;

use super::values::{self, Format};
use crate::context::Context;
use crate::output::warn_of_each;

#[derive(clap::Subcommand)]
pub enum Server {
    Add(Box<add::Add>),
    /// List the wrapped servers
    #[command(after_help = "Example:\n  mcp-warden server list")]
    List,
    Remove(remove::Remove),
    /// Agree to a server as it now is, to how clients start it, and to its new or changed tools
    #[command(after_help = "Example:\n  mcp-warden server confirm wiki")]
    Confirm {
        /// The server
        name: String,
    },
    Login(login::Login),
    /// Delete a remote server's tokens. Running sessions follow at once
    #[command(after_help = "Example:\n  mcp-warden server logout tracker")]
    Logout {
        /// The server
        name: String,
    },
    /// List a wrapped server's tools, with the approval and the state of each
    #[command(after_help = "Example:\n  mcp-warden server tools wiki")]
    Tools {
        /// The server
        name: String,
        /// How to print them
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Let the agent have more of a wrapped server's tools. Running sessions follow at once
    #[command(after_help = "Examples:\n  mcp-warden server allow wiki search 'read_*' --approval auto\n  \
        mcp-warden server allow wiki edit_page")]
    Allow {
        /// The server
        name: String,
        /// Names or patterns
        #[arg(required = true, value_name = "TOOL")]
        tools: Vec<String>,
        /// Their own approval: auto or prompt [default: the server's]
        #[arg(long, value_parser = values::approval)]
        approval: Option<Approval>,
    },
    /// Take tools away from the agent. It needs no approval, and running sessions follow at once
    #[command(after_help = "Example:\n  mcp-warden server deny wiki 'delete_*'")]
    Deny {
        /// The server
        name: String,
        /// Names or patterns
        #[arg(required = true, value_name = "TOOL")]
        tools: Vec<String>,
    },
    /// Set whether a server's tools run by themselves, ask you, or are denied
    #[command(after_help = "Example:\n  mcp-warden server approval wiki prompt")]
    Approval {
        /// The server
        name: String,
        /// auto, prompt or deny
        #[arg(value_parser = values::approval)]
        approval: Approval,
    },
}

impl Server {
    pub fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Add(add) => add.run(context)?,
            Self::List => list(context)?,
            Self::Remove(remove) => remove.run(context)?,
            Self::Confirm { name } => confirm(context, &name)?,
            Self::Login(login) => login.run(context)?,
            Self::Logout { name } => login::log_out(context, &name)?,
            Self::Tools { name, format } => tools::list(context, &name, format)?,
            Self::Allow { name, tools, approval } => rules::allow(context, &name, &tools, approval)?,
            Self::Deny { name, tools } => rules::deny(context, &name, &tools)?,
            Self::Approval { name, approval } => rules::set_approval(context, &name, approval)?,
        }
        Ok(())
    }
}

fn confirm(context: &Context, name: &str) -> Result<()> {
    let (catalog, admin) = (Catalog::read(&context.home)?, context.admin()?);
    let wrapped = admin::resolve_server(&catalog, name)?;
    let expected = servers::expected_starts(&admin, &wrapped)?;
    admin.confirm_server(&catalog, &wrapped, &expected)?;
    eprintln!("Server `{name}` is confirmed.");
    Ok(())
}

fn list(context: &Context) -> Result<()> {
    let catalog = Catalog::read(&context.home)?;
    warn_of_each(&catalog.warnings);
    warn_of_each(catalog.server_faults());
    if catalog.servers.is_empty() {
        println!("(no servers)");
    }
    for server in &catalog.servers {
        let approval = server.rules.rules.approval;
        let variables: Vec<String> =
            server.stored_variables().iter().map(|name| policy::name_unless_a_key(name)).collect();
        println!(
            "{:24} {}  [{}]  {approval}",
            server.name,
            visible(&server.shown_command_line()),
            variables.join(", ")
        );
    }
    Ok(())
}
