//! The table of protocols whose exchanges outlast a call, and what the vault asks of each between calls.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use anyhow::{Result, bail};
use policy::{Checked, Destination, Preset, Rules};
use protocol::failure::Failure;
use protocol::pins::{Observed, Pinned};
use redact::Redacted;
use zeroize::Zeroizing;

use crate::client_stream::ClientStream;
use crate::mcp::link::{IsLocked, ServerLink, ToClient};
use crate::mcp::local;
use crate::mcp::pins::ListedTools;

/// An upstream that the supervisor has started itself.
#[derive(Default)]
pub struct Attachment {
    pub descriptors: Vec<OwnedFd>,
    /// The keys that the upstream was started with, which are taken out of all that it says.
    pub keys: Vec<Zeroizing<String>>,
}

pub struct LongExchange {
    entry: String,
    driver: Driver,
}

enum Driver {
    Mcp { link: ServerLink, tools: ListedTools },
}

impl LongExchange {
    /// It dials nothing and reads no secret. What the upstream says unasked goes into `stream`.
    pub fn open(
        preset: &Preset,
        attachment: Attachment,
        stream: Arc<dyn ClientStream>,
        is_locked: IsLocked,
    ) -> Result<Self> {
        let driver = match &preset.destination {
            Destination::Mcp(_) => {
                let mut link = ServerLink::new(ToClient { stream, is_locked });
                if !attachment.descriptors.is_empty() {
                    local::attach(&mut link, attachment.descriptors, &attachment.keys)?;
                }
                Driver::Mcp { link, tools: ListedTools::default() }
            }
            _ => bail!("`{}` takes no long exchange", preset.name()),
        };
        Ok(Self { entry: preset.name().to_owned(), driver })
    }

    pub fn entry(&self) -> &str {
        &self.entry
    }

    /// Takes the upstream's description of itself, and says how much of it the agent may have.
    pub fn take_observed(&self, rules: &Rules, observed: Observed, pins: Option<&dyn Pinned>) -> Redacted {
        let Driver::Mcp { tools, .. } = &self.driver;
        tools.take_observed(rules, observed, pins)
    }

    /// Has the upstream describe anew what the request is about, and waits until `take_observed` has had that.
    pub async fn observe_again(&self, checked: &Checked, stream: &dyn ClientStream) -> Result<()> {
        let Driver::Mcp { link, .. } = &self.driver;
        link.list_tools_again(checked, stream).await
    }

    /// Fails unless what the request is about was last described as it is pinned.
    pub fn check_pinned(&self, checked: &Checked, pins: Option<&dyn Pinned>) -> Result<(), Failure> {
        let Driver::Mcp { tools, .. } = &self.driver;
        tools.check_pinned(&self.entry, checked, pins)
    }

    /// Whether the upstream says that the request changes nothing. It only labels audit rows.
    pub fn only_reads(&self, checked: &Checked) -> bool {
        let Driver::Mcp { tools, .. } = &self.driver;
        tools.only_reads(checked)
    }

    /// Ends an upstream that holds keys of its own, which it could use whether or not a call reaches it.
    pub fn end_upstream(&self) {
        let Driver::Mcp { link, .. } = &self.driver;
        link.end_local_server();
    }

    /// For the end of the session, when no call has the exchange any more.
    pub async fn close(self: Arc<Self>) {
        if let Some(Self { driver: Driver::Mcp { link, .. }, .. }) = Arc::into_inner(self) {
            link.close().await;
        }
    }

    pub(crate) fn server_link(&self) -> &ServerLink {
        let Driver::Mcp { link, .. } = &self.driver;
        link
    }
}
