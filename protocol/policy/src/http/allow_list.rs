//! Which actions an HTTP preset takes, and which check each of them passes.

use protocol::operation::{Action, HttpCall};
use protocol::text::shell_word;

use super::files::names_a_file;
use super::request::HttpRequest;
use super::rules::HttpRules;
use crate::allow_list::{AllowList, check_probe};
use crate::allowed::Allowed;
use crate::approval::Approval;
use crate::kind::Kind;
use crate::list_item::ListItem;
use crate::missing_rule::MissingRule;
use crate::request::Request;
use crate::unlisted::Unlisted;

impl AllowList for HttpRules {
    fn kind(&self) -> Kind {
        Kind::Http
    }

    fn tools(&self) -> &'static str {
        "proxy_http"
    }

    fn check_action(&self, action: &Action, usual: Approval) -> Result<Option<Allowed<Request>>, String> {
        Ok(Some(match action {
            Action::Http(call) => self.check(call, usual)?.map(Request::Http),
            Action::ProxiedHttp(call) => self.check_proxied(call, usual)?.map(Box::new).map(Request::ProxiedHttp),
            Action::Probe { seconds } => check_probe(self, *seconds, usual)?,
            _ => return Ok(None),
        }))
    }

    fn own_approvals(&self) -> Vec<Approval> {
        let push_approval = self.git.as_ref().and_then(|git| git.push_approval);
        self.rules.iter().filter_map(|rule| rule.approval).chain(push_approval).collect()
    }

    fn missing_rule(&self, action: &Action) -> Option<MissingRule> {
        match action {
            Action::Http(call) => self.missing_rule_for_call(call),
            Action::ProxiedHttp(call) => self.missing_rule_for_proxied(call),
            _ => None,
        }
    }

    fn missing_setting(&self, action: &Action) -> Option<String> {
        let parameters = match action {
            Action::Http(call) if self.files.is_none() && names_a_file(call) => {
                return Some("allow_files true".to_owned());
            }
            Action::Http(call) => self.missing_parameters(&call.method, &call.path, &call.query)?,
            Action::ProxiedHttp(call) => self.missing_parameters(&call.method, &call.target, &[])?,
            _ => return None,
        };
        Some(format!("allowed_parameters {}", shell_word(&parameters)))
    }

    fn unused(&self, actions: &[Action]) -> Vec<ListItem> {
        let mut calls: Vec<&HttpCall> = Vec::new();
        for action in actions {
            if let Action::Http(call) = action {
                calls.push(call);
            }
        }
        self.unused_by_calls(&calls)
    }

    fn unlisted(&self) -> Unlisted {
        self.unlisted
    }

    fn probe_request(&self, usual: Approval) -> Result<Option<HttpRequest>, String> {
        self.probe(usual).map(Some)
    }

    fn moves_files(&self) -> bool {
        self.files.is_some()
    }
}
