//! A prompt as a desktop notification with buttons.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::StreamExt;
use protocol::prompt::Choice;
use tokio::time::timeout;
use zbus::message::Type;
use zbus::zvariant::{DynamicType, Value};
use zbus::{Connection, Message, MessageStream};

use super::question::Question;

const NAME: &str = "org.freedesktop.Notifications";
const PATH: &str = "/org/freedesktop/Notifications";
const BUS: &str = "org.freedesktop.DBus";
const PATIENCE: Duration = Duration::from_secs(5);
/// Some services say that a notification closed just before they say which button closed it.
const GRACE: Duration = Duration::from_millis(150);
const CRITICAL: u8 = 2;
const NEVER_EXPIRES: i32 = 0;

pub struct Service {
    connection: Connection,
    /// The service's own connection, which the bus stamps on its messages.
    owner: String,
    renders_markup: bool,
}

impl Service {
    pub async fn find() -> Result<Self> {
        let connect = async {
            let connection = Connection::session().await.ok().context("there is no session bus")?;
            let reply = connection.call_method(Some(NAME), PATH, Some(NAME), "GetCapabilities", &()).await;
            let reply = reply.ok().context("the session bus has no notification service")?;
            let capabilities: Vec<String> = reply.body().deserialize()?;
            let has = |wanted: &str| capabilities.iter().any(|capability| capability == wanted);
            ensure!(has("actions") && has("body"), "the notification service has no buttons");
            let owner = reply.header().sender().context("the bus names no sender")?.to_string();
            Ok(Self { renders_markup: has("body-markup"), connection, owner })
        };
        timeout(PATIENCE, connect).await.ok().context("the notification service does not answer")?
    }

    pub async fn ask(&self, question: &Question) -> Result<()> {
        let signals = format!("type='signal',sender='{}',interface='{NAME}'", self.owner);
        let departure = format!("type='signal',sender='{BUS}',member='NameOwnerChanged',arg0='{}'", self.owner);
        let subscribe = |rule| MessageStream::for_match_rule(rule, &self.connection, Some(256));
        let (signals, departure) = (subscribe(signals.as_str()).await?, subscribe(departure.as_str()).await?);

        let actions: Vec<String> = question
            .prompt
            .buttons()
            .into_iter()
            .flat_map(|(choice, label)| [choice.key().to_owned(), label])
            .collect();
        let hints = HashMap::from([("urgency", Value::from(CRITICAL))]);
        let (title, body) = (without_tags(question.prompt.title()), self.literal(&question.prompt.body()));
        let notification = ("mcp-warden", 0u32, "dialog-password", title, body, actions, hints, NEVER_EXPIRES);
        let id: u32 = self.call("Notify", &notification).await?.body().deserialize()?;

        let answered =
            question.wait_for(self.press(question, id, futures_util::stream::select(signals, departure))).await;
        let _ = self.call("CloseNotification", &id).await;
        answered
    }

    async fn press(
        &self,
        question: &Question,
        id: u32,
        mut signals: impl StreamExt<Item = zbus::Result<Message>> + Unpin,
    ) -> Result<Choice> {
        let mut dismissed = false;
        loop {
            let signal =
                if dismissed { timeout(GRACE, signals.next()).await.unwrap_or(None) } else { signals.next().await };
            let Some(Ok(signal)) = signal else {
                ensure!(dismissed, "the session bus ended while the prompt was open");
                return Ok(Choice::Deny);
            };
            let (header, body) = (signal.header(), signal.body());
            // Any program on the bus can send us a signal, but none can forge its sender.
            let (sender, member) =
                (header.sender().map(|name| name.as_str()), header.member().map(|name| name.as_str()));
            match member.filter(|_| header.message_type() == Type::Signal) {
                Some("NameOwnerChanged") if sender == Some(BUS) => {
                    bail!("the notification service ended while the prompt was open")
                }
                _ if sender != Some(&self.owner) => {}
                Some("ActionInvoked") => match body.deserialize::<(u32, String)>() {
                    Ok((pressed, key)) if pressed == id => return Ok(question.prompt.choice(&key)),
                    _ => {}
                },
                Some("NotificationClosed") => {
                    dismissed |= body.deserialize::<(u32, u32)>().is_ok_and(|(closed, _)| closed == id)
                }
                _ => {}
            }
        }
    }

    async fn call(&self, method: &str, body: &(impl serde::Serialize + DynamicType)) -> Result<Message> {
        let reply =
            timeout(PATIENCE, self.connection.call_method(Some(self.owner.as_str()), PATH, Some(NAME), method, body))
                .await;
        reply
            .ok()
            .context("the notification service does not answer")?
            .context("the notification service refused the prompt")
    }

    fn literal(&self, text: &str) -> String {
        if self.renders_markup {
            text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
        } else {
            without_tags(text)
        }
    }
}

/// A service that renders no markup may still strip it, and so hide what stands in angle brackets.
fn without_tags(text: &str) -> String {
    text.replace('<', r"\u{3c}")
}
