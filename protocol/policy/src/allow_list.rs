//! What the rules of every protocol do.

use protocol::operation::Action;

use crate::allowed::Allowed;
use crate::approval::Approval;
use crate::http::request::HttpRequest;
use crate::kind::Kind;
use crate::list_item::ListItem;
use crate::missing_rule::MissingRule;
use crate::request::Request;
use crate::unlisted::Unlisted;

const MAX_PROBE_SECONDS: u64 = 600;

/// Each protocol's folder implements this trait in its `allow_list.rs`. Throughout, `usual` is the preset's own approval.
pub trait AllowList {
    fn kind(&self) -> Kind;

    /// The tools that call a preset of this kind, for a message.
    fn tools(&self) -> &'static str;

    /// The protocol's part of [`crate::check`]. `None` if the action is for another kind of preset.
    fn check_action(&self, action: &Action, usual: Approval) -> Result<Option<Allowed<Request>>, String>;

    /// The approvals that single rules have in place of the preset's.
    fn own_approvals(&self) -> Vec<Approval>;

    /// The item that one of the lists would need in order to allow `action`.
    fn missing_rule(&self, _action: &Action) -> Option<MissingRule> {
        None
    }

    /// The key and the value that would allow an action which no list can, as arguments of `preset set`.
    fn missing_setting(&self, _action: &Action) -> Option<String> {
        None
    }

    /// The items that allow none of `actions`.
    fn unused(&self, _actions: &[Action]) -> Vec<ListItem> {
        Vec::new()
    }

    fn unlisted(&self) -> Unlisted {
        Unlisted::Refuse
    }

    /// The request that a probe sends. `None` for a protocol that can sign in without a request.
    fn probe_request(&self, _usual: Approval) -> Result<Option<HttpRequest>, String> {
        Ok(None)
    }

    /// Whether a call may need a file of the user's.
    fn moves_files(&self) -> bool {
        false
    }
}

/// Allows a probe, which signs in and does nothing else.
pub(crate) fn check_probe(list: &dyn AllowList, seconds: u64, usual: Approval) -> Result<Allowed<Request>, String> {
    let request = Request::Probe { http: list.probe_request(usual)?, seconds: seconds.min(MAX_PROBE_SECONDS) };
    Ok(Allowed::by_rule(request, None, "a probe only signs in".to_owned()))
}
