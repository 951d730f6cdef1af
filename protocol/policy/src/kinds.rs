//! The table of protocols. Outside its own folder, this is the only file of the crate that a new one touches.

use protocol::call_summary::CallSummary;
use protocol::desk::LocalPath;
use protocol::operation::{Action, HttpCall, Transfer};
use protocol::prompt::Field;
use protocol::text::shell_word;
use serde::{Deserialize, Serialize};

use crate::allow_list::{AllowList, Allowed, DestinationFacts, Entry, Scrub};
use crate::approval::Approval;
use crate::db::bound::BoundQuery;
use crate::db::config::DbDestination;
use crate::db::engine::Engine;
use crate::db::free_sql::FreeSql;
use crate::db::rules::DbRules;
use crate::http::config::HttpDestination;
use crate::http::files::names_a_file;
use crate::http::program::request::ProgramRequest;
use crate::http::request::HttpRequest;
use crate::http::rules::HttpRules;
use crate::local_rules::LocalRules;
use crate::login::Login;
use crate::mcp::config::McpDestination;
use crate::mcp::request::McpRequest;
use crate::mcp::rules::McpRules;
use crate::missing_rule::MissingRule;
use crate::origin::Origin;
use crate::result_limits::ResultLimits;
use crate::settings::Network;
use crate::ssh::command::Command;
use crate::ssh::config::SshDestination;
use crate::ssh::rules::SshRules;
use crate::ssh::sftp::CheckedTransfer;
use crate::table::TableReader;
use crate::unlisted::Unlisted;
use crate::{db, http, mcp, ssh};

const LONGEST_PROBE_SECONDS: u64 = 600;

/// What a preset allows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Allow {
    Http(Box<HttpRules>),
    Ssh(SshRules),
    Db(DbRules),
    Mcp(McpRules),
}

/// Where its calls go, and with which secrets.
#[derive(Debug, Clone)]
pub enum Destination {
    Http(Box<HttpDestination>),
    Ssh(SshDestination),
    Db(DbDestination),
    Mcp(McpDestination),
}

/// What is sent.
#[derive(Debug, Serialize)]
pub enum Request {
    Http(HttpRequest),
    Program(Box<ProgramRequest>),
    Ssh(Command),
    Transfer(CheckedTransfer),
    Query(BoundQuery),
    Mcp(McpRequest),
    /// Of the tables that a name or a pattern matches. Empty for all.
    Schema {
        table: String,
    },
    /// Signs in and does nothing else. HTTP needs a request for that.
    Probe {
        http: Option<HttpRequest>,
        seconds: u64,
    },
}

#[derive(Clone, Copy)]
enum Kind {
    Http,
    Ssh,
    Db(Engine),
}

const KINDS: [(&str, Kind); 6] = [
    ("http", Kind::Http),
    ("ssh", Kind::Ssh),
    ("postgres", Kind::Db(Engine::Postgres)),
    ("mysql", Kind::Db(Engine::Mysql)),
    ("mariadb", Kind::Db(Engine::Mysql)),
    ("redis", Kind::Db(Engine::Redis)),
];

pub(crate) fn keys_for(table: &TableReader) -> Vec<&'static str> {
    if table.has_word("type", mcp::rules::KIND) {
        return mcp::config::KEYS.to_vec();
    }
    [http::config::KEYS, ssh::config::KEYS, db::config::KEYS].concat()
}

/// The parts of a preset that depend on its `type`.
pub(crate) struct Parts {
    pub allow: Allow,
    pub destination: Destination,
    pub result: ResultLimits,
}

pub(crate) fn read(table: &mut TableReader, name: &str, warnings: &mut Vec<String>) -> Result<Parts, String> {
    // Not among `KINDS`, which are the types that a user can write.
    if table.has_word("type", mcp::rules::KIND) {
        table.required::<String>("type")?;
        let destination = McpDestination::read(table, name)?;
        let allow = Allow::Mcp(mcp::config::read_rules(table, &destination)?);
        return Ok(Parts { allow, destination: Destination::Mcp(destination), result: ResultLimits::default() });
    }
    Ok(match table.required_word("type", &KINDS)? {
        Kind::Http => {
            let destination = HttpDestination::read(table)?;
            let result = ResultLimits::read(table)?;
            let allow = Allow::Http(Box::new(http::config::read_rules(table, &destination, &result, warnings)?));
            Parts { allow, destination: Destination::Http(Box::new(destination)), result }
        }
        Kind::Ssh => Parts {
            destination: Destination::Ssh(SshDestination::read(table)?),
            allow: Allow::Ssh(ssh::config::read_rules(table, warnings)?),
            result: ResultLimits::read_size(table)?,
        },
        Kind::Db(engine) => Parts {
            destination: Destination::Db(DbDestination::read(engine, table)?),
            allow: Allow::Db(db::config::read_rules(engine, table, warnings)?),
            result: ResultLimits::read(table)?,
        },
    })
}

impl Allow {
    pub fn list(&self) -> &dyn AllowList {
        match self {
            Self::Http(http) => http.as_ref(),
            Self::Ssh(ssh) => ssh,
            Self::Db(db) => db,
            Self::Mcp(mcp) => mcp,
        }
    }

    /// `usual` is the preset's own approval. `None` if the action is for another kind of preset.
    pub(crate) fn check(&self, action: &Action, usual: Approval) -> Result<Option<Allowed<Request>>, String> {
        Ok(Some(match (self, action) {
            (Self::Http(http), Action::Http(call)) => http.check(call, usual)?.map(Request::Http),
            (Self::Http(http), Action::ProxiedHttp(call)) => {
                http.check_program(call, usual)?.map(Box::new).map(Request::Program)
            }
            (Self::Ssh(ssh), Action::SshCommand { line }) => ssh.check_line(line, usual)?.map(Request::Ssh),
            (Self::Ssh(ssh), Action::SshNamedCommand { command, values }) => {
                ssh.check_named(command, values)?.map(Request::Ssh)
            }
            (Self::Ssh(ssh), Action::Transfer(transfer)) => ssh.check_transfer(transfer)?.map(Request::Transfer),
            (Self::Db(db), Action::Query { name, values, by_name }) => {
                db.check(name, values, by_name)?.map(Request::Query)
            }
            (Self::Db(db), Action::Sql(call)) => db.sql.check(db.engine, call)?.map(Request::Query),
            (Self::Db(db), Action::Schema { table }) => {
                db.sql.check_is_on(db.engine)?;
                Allowed::by_rule(Request::Schema { table: table.clone() }, None, "the preset has `sql`".to_owned())
            }
            (Self::Mcp(mcp), Action::Mcp(call)) => mcp.check(call, usual)?.map(Request::Mcp),
            (Self::Mcp(_), _) => return Ok(None),
            (_, Action::Probe { seconds }) => {
                let request = Request::Probe { http: self.probe(usual)?, seconds: LONGEST_PROBE_SECONDS.min(*seconds) };
                Allowed::by_rule(request, None, "a probe only signs in".to_owned())
            }
            _ => return Ok(None),
        }))
    }

    pub fn missing_rule(&self, action: &Action) -> Option<MissingRule> {
        match (self, action) {
            (Self::Http(http), Action::Http(call)) => http.missing_rule(call),
            (Self::Http(http), Action::ProxiedHttp(call)) => http.missing_rule_for_program(call),
            (Self::Ssh(ssh), Action::SshCommand { line }) => ssh.missing_rule(line),
            _ => None,
        }
    }

    /// The key and the value that would allow an action which no list can.
    pub(crate) fn missing_setting(&self, action: &Action) -> Option<String> {
        let parameters = |list: String| format!("allowed_parameters {}", shell_word(&list));
        match (self, action) {
            (Self::Http(http), Action::Http(call)) if http.files.is_none() && names_a_file(call) => {
                Some("allow_files true".to_owned())
            }
            (Self::Http(http), Action::Http(call)) => {
                http.missing_parameters(&call.method, &call.path, &call.query).map(parameters)
            }
            (Self::Http(http), Action::ProxiedHttp(call)) => {
                http.missing_parameters(&call.method, &call.target, &[]).map(parameters)
            }
            (Self::Db(DbRules { engine: Engine::Redis, .. }), _) => None,
            (Self::Db(db), Action::Sql(call)) if call.write && db.sql < FreeSql::Prompt => {
                Some("sql prompt".to_owned())
            }
            (Self::Db(db), Action::Sql(_) | Action::Schema { .. }) if db.sql == FreeSql::Off => {
                Some("sql readonly".to_owned())
            }
            _ => None,
        }
    }

    /// The entries that allow none of these actions.
    pub fn unused(&self, actions: &[Action]) -> Vec<Entry> {
        let mut calls = Vec::new();
        let mut lines = Vec::new();
        let mut queries = Vec::new();
        for action in actions {
            match action {
                Action::Http(call) => calls.push(call.as_ref()),
                Action::SshCommand { line } => lines.push(line.as_str()),
                Action::Query { name, .. } => queries.push(name.as_str()),
                _ => {}
            }
        }
        match self {
            Self::Http(http) => http.unused(&calls),
            Self::Ssh(ssh) => ssh.unused(&lines),
            Self::Db(db) => db.unused(&queries),
            Self::Mcp(_) => Vec::new(),
        }
    }

    pub fn unlisted(&self) -> Unlisted {
        match self {
            Self::Http(http) => http.unlisted,
            Self::Ssh(ssh) => ssh.unlisted,
            Self::Db(_) | Self::Mcp(_) => Unlisted::Refuse,
        }
    }

    pub(crate) fn probe(&self, usual: Approval) -> Result<Option<HttpRequest>, String> {
        match self {
            Self::Http(http) => http.probe(usual).map(Some),
            _ => Ok(None),
        }
    }

    pub fn local_rules_mut(&mut self) -> Option<&mut LocalRules> {
        match self {
            Self::Ssh(SshRules { sftp: Some(sftp), .. }) => Some(&mut sftp.local),
            Self::Http(http) => http.files.as_mut(),
            _ => None,
        }
    }

    /// Whether a call may need a file of the user's.
    pub fn moves_files(&self) -> bool {
        match self {
            Self::Http(http) => http.files.is_some(),
            Self::Ssh(ssh) => ssh.sftp.is_some(),
            _ => false,
        }
    }
}

impl Destination {
    pub(crate) fn facts(&self) -> &dyn DestinationFacts {
        match self {
            Self::Http(http) => http.as_ref(),
            Self::Ssh(ssh) => ssh,
            Self::Db(db) => db,
            Self::Mcp(mcp) => mcp,
        }
    }

    /// The web origins that its calls go to, and that a proxy may so stand before.
    pub fn origins(&self) -> Vec<&Origin> {
        match self {
            Self::Http(http) => http.origins(),
            Self::Mcp(McpDestination::Remote(remote)) => remote.http.origins(),
            _ => Vec::new(),
        }
    }

    /// Where a login is refreshed is known only once it has been read, so that may be any host.
    pub fn may_use_proxy(&self, network: &Network) -> bool {
        let has_login = matches!(self, Self::Mcp(McpDestination::Remote(remote)) if remote.login.is_some());
        (has_login && network.proxy.is_some())
            || self.origins().iter().any(|origin| network.proxy_for(origin).is_some())
    }

    /// The file that records its host's keys.
    pub fn known_hosts(&self) -> Option<&str> {
        match self {
            Self::Ssh(ssh) => Some(&ssh.known_hosts),
            _ => None,
        }
    }

    /// Empty where there is none.
    pub fn base_url(&self) -> &str {
        match self {
            Self::Http(http) => &http.base_url,
            _ => "",
        }
    }
}

impl Request {
    /// The lines of a prompt that say what would be sent.
    /// `base_url` is the destination's, as the owner is shown it.
    pub(crate) fn describe(&self, destination: &Destination, base_url: &str, scrub: Scrub<'_>) -> Vec<Field> {
        let mut fields =
            Vec::from_iter(destination.facts().login().map(Login::address).map(|at| Field::new("Host", at)));
        fields.extend(match self {
            Self::Http(request) => request.describe(base_url, scrub),
            Self::Program(request) => request.describe(scrub),
            Self::Ssh(command) => vec![Field::new("Command", scrub(&command.line))],
            Self::Transfer(transfer) => transfer.describe(scrub),
            Self::Query(query) => query.describe(scrub),
            Self::Mcp(request) => request.describe(scrub),
            Self::Schema { table } if table.is_empty() => vec![Field::new("Query", "list the tables")],
            Self::Schema { table } => vec![Field::new("Query", format!("describe {}", scrub(table)))],
            Self::Probe { http: Some(request), .. } => {
                vec![Field::new("Request", format!("GET {}, for its status only", request.url(base_url)))]
            }
            Self::Probe { http: None, .. } => vec![Field::new("Request", "log in, and nothing else")],
        });
        fields
    }

    /// The agent's own words for what is to be done, without the data that goes with it.
    pub(crate) fn action(&self) -> String {
        match self {
            Self::Http(request) => request.action(),
            Self::Program(request) => request.action(),
            Self::Ssh(command) => command.line.clone(),
            Self::Transfer(transfer) => format!("{} {}", transfer.remote, transfer.local),
            Self::Query(query) => query.action(),
            Self::Mcp(request) => request.name.clone(),
            Self::Schema { .. } | Self::Probe { .. } => String::new(),
        }
    }

    /// The files that the desk must open for it: those that are sent, in their order, and then one that is written.
    pub fn local_paths(&self) -> Vec<LocalPath> {
        match self {
            Self::Transfer(transfer) => vec![transfer.local_path()],
            Self::Http(request) => request.files.local_paths(),
            _ => Vec::new(),
        }
    }
}

/// What the audit log's summary says of a preset.
pub(crate) struct SummaryFacts<'a> {
    pub kind: &'a str,
    pub host: &'a str,
    pub base_url: &'a str,
}

/// The action that `summary` describes, as far as the log keeps it. `tool` is the one that was called.
pub(crate) fn action_in_summary(facts: &SummaryFacts<'_>, tool: &str, summary: &str) -> Option<Action> {
    let SummaryFacts { kind, host, base_url } = facts;
    match tool {
        "proxy_http" | "exec" => {
            let (method, url) = summary.split_once(' ')?;
            let url = url.split(" ← ").next()?.split(" → ").next()?;
            let path = url.strip_prefix(base_url)?.to_owned();
            Some(Action::Http(Box::new(HttpCall { method: method.to_owned(), path, ..HttpCall::default() })))
        }
        "ssh_exec" => Some(Action::SshCommand { line: summary.strip_prefix(&format!("ssh {host} -- "))?.to_owned() }),
        "db_query" => {
            let (name, _count) = summary.strip_prefix(&format!("db {kind} {host} → "))?.rsplit_once(" (")?;
            Some(Action::Query { name: name.to_owned(), values: Vec::new(), by_name: Vec::new() })
        }
        _ => None,
    }
}

pub(crate) fn summary(facts: &SummaryFacts<'_>, call: &CallSummary) -> String {
    let SummaryFacts { kind, host, base_url } = facts;
    match call {
        CallSummary::Http { method, path } => {
            let joins_the_base = path.starts_with('/') || path.is_empty() || base_url.is_empty();
            format!("{method} {base_url}{}{path}", if joins_the_base { "" } else { " " })
        }
        CallSummary::HttpWithFiles { method, path, files } => {
            let request = summary(facts, &CallSummary::Http { method: method.clone(), path: path.clone() });
            format!("{request} {files}")
        }
        CallSummary::Push { path, refs } => {
            let place = path.trim_end_matches("/git-receive-pack");
            format!("git push {base_url}{}: {refs}", place.strip_suffix(".git").unwrap_or(place))
        }
        CallSummary::Mcp { method, name } => format!("{method} {name}").trim_end().to_owned(),
        CallSummary::Command { line } => format!("ssh {host} -- {line}"),
        CallSummary::Transfer(Transfer { direction, remote, local }) => {
            format!("sftp {} {remote} ↔ {local}", direction.word())
        }
        CallSummary::Query { name, value_count } => format!("db {kind} {host} → {name} ({value_count} param)"),
        CallSummary::Sql { statement, value_count } => format!("db {kind} {host} ({value_count} param) -- {statement}"),
        CallSummary::Schema { table } => format!("db {kind} {host} schema {table}").trim_end().to_owned(),
        CallSummary::Probe => "sign in, and nothing else".to_owned(),
    }
}
