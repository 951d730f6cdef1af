//! The frames between the vault and a desk that the agent's own user runs. The agent could write those itself, so the
//! broker reads each and writes it anew.

use anyhow::Result;
use channel::{Receiver, Sender};
use protocol::desk::{FromDesk, ToDesk};
use protocol::frame::Message;

use crate::handover::RelayedDesk;

pub(crate) struct DeskRelay {
    desk: (Sender<ToDesk>, Receiver<FromDesk>),
    vault: (Sender<FromDesk>, Receiver<ToDesk>),
}

impl DeskRelay {
    pub fn open(sockets: RelayedDesk) -> Result<Self> {
        Ok(Self { desk: channel::open(sockets.to_desk)?, vault: channel::open(sockets.to_vault)? })
    }

    pub fn start(self) {
        let Self { desk: (to_desk, from_desk), vault: (to_vault, from_vault) } = self;
        tokio::spawn(copy_frames(from_desk, to_vault));
        tokio::spawn(copy_frames(from_vault, to_desk));
    }
}

/// Until the sender ends, or sends a bad frame.
async fn copy_frames<M: Message>(mut from: Receiver<M>, to: Sender<M>) -> Result<()> {
    while let Some(frame) = from.receive().await? {
        to.send(&frame)?.wait().await;
    }
    Ok(())
}
