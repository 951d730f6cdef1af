//! All that an engine needs for one call.

use std::sync::Arc;

use anyhow::Result;
use policy::DbDestination;

use crate::call::Call;
use crate::ssh::connection::{Stream, dial};
use crate::time_limit::TimeLimit;
use crate::tls;

pub(super) struct Job<'a> {
    pub call: &'a Call<'a>,
    pub destination: &'a DbDestination,
    pub time: TimeLimit,
}

/// The state in which a query leaves its connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ConnectionState {
    Reusable,
    /// The connection may carry session state, or an open transaction, which closing rolls back.
    MustClose,
}

/// How far a statement ran.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Execution {
    Completed,
    /// The statement's connection must be closed.
    StoppedAtFullResult,
}

impl Job<'_> {
    pub fn password(&self) -> Result<&str> {
        Ok(self.call.secrets.get(&self.destination.password_secret)?.expose())
    }

    pub async fn dial(&self) -> Result<Box<dyn Stream>> {
        dial(self.call, &self.call.target, &self.destination.login).await
    }

    pub async fn secure(&self, stream: Box<dyn Stream>) -> Result<Box<dyn Stream>> {
        let trust = self.call.target.trust;
        let config = tls::config(tls::roots(trust, self.call.network)?, &trust.authorities, None)?;
        let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
        let secured = connector.connect(self.destination.login.host.clone().try_into()?, stream).await;
        Ok(Box::new(secured.map_err(|error| tls::handshake_failure(error.to_string(), &error))?))
    }
}

impl ConnectionState {
    pub fn reusable_if(is_clean: bool) -> Self {
        if is_clean { Self::Reusable } else { Self::MustClose }
    }
}
