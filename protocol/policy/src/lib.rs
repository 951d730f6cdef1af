//! The config's parser, the allow-lists, and the text of prompts. No I/O and no runtime: the time is an argument.
//!
//! [`check`] is the one policy function, which broker, vault and `preset test` all call. Each protocol has a folder,
//! and `kinds.rs` is the table of them.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

mod allow_list;
mod approval;
pub mod change;
mod check;
mod config;
mod db;
mod entry;
pub mod for_the_log;
mod http;
mod inline_keys;
mod kinds;
pub mod listing;
mod local_rules;
mod login;
mod mcp;
mod missing_rule;
mod origin;
mod pattern;
mod places;
mod preset;
mod profile;
pub mod prompts;
mod rate_limit;
mod result_limits;
mod secret_name;
mod server;
mod server_name;
mod settings;
mod ssh;
mod stray_character;
mod table;
mod tools;
mod unknown_text;
mod unlisted;
mod upload;

pub use allow_list::{AllowList, Entry};
pub use approval::Approval;
pub use check::{Checked, Rules, check};
pub use config::{Config, Disabled};
pub use db::bound::BoundQuery;
pub use db::config::DbDestination;
pub use db::engine::{Engine, ValueClass};
pub use db::free_sql::FreeSql;
pub use db::query::{Query, QueryParameter};
pub use db::rules::DbRules;
pub use db::statement;
pub use entry::EntryId;
pub use http::auth::{Auth, AwsSigV4, GithubApp, Issuer, OAuth2, Scheme, SecretHeader, is_plain_path};
pub use http::config::{ClientCertificate, HttpDestination};
pub use http::fields::FieldScan;
pub use http::files::{CheckedFiles, FormPart, Upload};
pub use http::git::route::{GitRoute, GitStep};
pub use http::git::rules::{GIT_LISTS, GitRules};
pub use http::program::check::Reading;
pub use http::program::headers::KEY_HEADERS;
pub use http::program::request::ProgramRequest;
pub use http::request::{HttpRequest, url_encoded};
pub use http::rule::{METHODS, Rule};
pub use http::rules::HttpRules;
pub use inline_keys::InlineKeys;
pub use kinds::{Allow, Destination, Request};
pub use local_rules::LocalRules;
pub use login::Login;
pub use mcp::config::{LOGIN_SECRET, LoginSettings, McpDestination, Remote};
pub use mcp::request::{McpKind, McpRequest};
pub use mcp::rules::{McpRules, ToolPattern};
pub use missing_rule::{MissingRule, literal_pattern};
pub use origin::Origin;
pub use pattern::{Pattern, matches_wildcards};
pub use places::SETTINGS_VARIABLES;
pub use preset::Preset;
pub use profile::Profile;
pub use rate_limit::RateLimit;
pub use result_limits::{ResultLimits, Selection, SelectionNode};
pub use secret_name::{
    check_secret_name, check_stored_name, is_guessable, looks_like_a_key, missing_secret, name_unless_a_key,
};
pub use server::Server;
pub use server_name::{guard_name, server_of};
pub use settings::{ApprovalSettings, Network, ProxyLogin, Settings, Telegram};
pub use ssh::command::{Command, NamedCommand};
pub use ssh::config::SshDestination;
pub use ssh::parameter::Parameter;
pub use ssh::rules::SshRules;
pub use ssh::sftp::{CheckedTransfer, SftpRules, check_remote};
pub use stray_character::stray_character;
pub use tools::{Exposed, ExposedTool, exposed_tools};
pub use unlisted::Unlisted;
pub use upload::describe_upload;
