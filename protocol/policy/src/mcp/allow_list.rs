//! The one action that a guarded server's rules take.

use protocol::operation::Action;

use super::rules::McpRules;
use crate::allow_list::AllowList;
use crate::allowed::Allowed;
use crate::approval::Approval;
use crate::kind::Kind;
use crate::request::Request;

impl AllowList for McpRules {
    fn kind(&self) -> Kind {
        Kind::Mcp
    }

    fn tools(&self) -> &'static str {
        "`mcp-warden run`"
    }

    fn check_action(&self, action: &Action, usual: Approval) -> Result<Option<Allowed<Request>>, String> {
        let Action::Mcp(call) = action else { return Ok(None) };
        Ok(Some(self.check(call, usual)?.map(Request::Mcp)))
    }

    fn own_approvals(&self) -> Vec<Approval> {
        self.approvals.iter().map(|(_, approval)| *approval).collect()
    }
}
