//! A prompt as a desktop notification with buttons.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::StreamExt;
use tokio::time::timeout;
use zbus::message::Type;
use zbus::zvariant::{DynamicType, Value};
use zbus::{Connection, Message, MessageStream};

use super::question::Question;
use super::screen::{Press, Screen, TextArea};

const NAME: &str = "org.freedesktop.Notifications";
const PATH: &str = "/org/freedesktop/Notifications";
const BUS: &str = "org.freedesktop.DBus";
const CALL_TIME_LIMIT: Duration = Duration::from_secs(5);
/// Some services say that a notification closed just before they say which button closed it.
const LATE_PRESS_WAIT: Duration = Duration::from_millis(150);
const CRITICAL: u8 = 2;
const NEVER_EXPIRES: i32 = 0;
/// For a method that only some services answer.
const OPTIONAL_CALL_TIME_LIMIT: Duration = Duration::from_millis(300);

/// GNOME shows six lines, in a proportional font.
const USUAL_AREA: TextArea = TextArea { columns: 44, rows: 5 };
/// By default, mako and dunst have a box of 300 pixels and a monospace font.
const MAKO_AREA: TextArea = TextArea { columns: 30, rows: 3 };
const DUNST_AREA: TextArea = TextArea { columns: 32, rows: 10 };

pub struct NotificationService {
    connection: Connection,
    /// The service's unique name, which the bus puts on each of the service's messages.
    owner: String,
    renders_markup: bool,
    /// The id of the notification that is on show.
    shown: Option<u32>,
}

impl NotificationService {
    pub async fn find() -> Result<Self> {
        let connect = async {
            let connection = Connection::session().await.ok().context("there is no session bus")?;
            let reply = connection.call_method(Some(NAME), PATH, Some(NAME), "GetCapabilities", &()).await;
            let reply = reply.ok().context("the session bus has no notification service")?;
            let capabilities: Vec<String> = reply.body().deserialize()?;
            let has = |wanted: &str| capabilities.iter().any(|capability| capability == wanted);
            ensure!(has("actions") && has("body"), "the notification service has no buttons");
            let owner = reply.header().sender().context("the bus names no sender")?.to_string();
            Ok(Self { renders_markup: has("body-markup"), connection, owner, shown: None })
        };
        timeout(CALL_TIME_LIMIT, connect).await.ok().context("the notification service does not answer")?
    }

    /// How much of a body is certain to be seen.
    pub async fn area(&self) -> TextArea {
        match self.product_name().await.as_deref() {
            Some("mako") => MAKO_AREA,
            Some("dunst") => DUNST_AREA,
            _ => USUAL_AREA,
        }
    }

    async fn product_name(&self) -> Option<String> {
        let reply = timeout(OPTIONAL_CALL_TIME_LIMIT, self.call("GetServerInformation", &())).await.ok()?.ok()?;
        let (name, _vendor, _version, _specification): (String, String, String, String) =
            reply.body().deserialize().ok()?;
        Some(name)
    }

    /// Waits for a press. A question that is closed meanwhile counts as denied. Only the wait is ever given up, so
    /// that the notification's id is known and [`Self::close`] can take it away.
    pub async fn show(&mut self, screen: &Screen, question: &Question) -> Result<Press> {
        let signals = format!("type='signal',sender='{}',interface='{NAME}'", self.owner);
        let service_exit = format!("type='signal',sender='{BUS}',member='NameOwnerChanged',arg0='{}'", self.owner);
        let subscribe = |rule| MessageStream::for_match_rule(rule, &self.connection, Some(256));
        let (signals, service_exit) = (subscribe(signals.as_str()).await?, subscribe(service_exit.as_str()).await?);

        let mut actions = Vec::new();
        for (press, label) in &screen.buttons {
            actions.extend([press.key(), label]);
        }
        let hints =
            HashMap::from([("urgency", Value::from(CRITICAL)), ("transient", Value::from(screen.is_confidential))]);
        let (title, body) = (without_tags(&screen.title), self.as_plain_text(&screen.body));
        let notification = ("mcp-warden", 0u32, "dialog-password", title, body, actions, hints, NEVER_EXPIRES);
        let id: u32 = self.call("Notify", &notification).await?.body().deserialize()?;
        self.shown = Some(id);

        let waiting = self.wait_for_press(screen, id, futures_util::stream::select(signals, service_exit));
        let press = question.unless_closed(waiting).await?.unwrap_or(Press::DENY);
        if press == Press::ReadMore {
            self.close().await;
        }
        Ok(press)
    }

    pub async fn close(&mut self) {
        if let Some(id) = self.shown.take() {
            let _ = self.call("CloseNotification", &id).await;
        }
    }

    /// A key that this screen never offered is a no.
    async fn wait_for_press(
        &self,
        screen: &Screen,
        id: u32,
        mut signals: impl StreamExt<Item = zbus::Result<Message>> + Unpin,
    ) -> Result<Press> {
        let mut dismissed = false;
        loop {
            let signal = if dismissed {
                timeout(LATE_PRESS_WAIT, signals.next()).await.unwrap_or(None)
            } else {
                signals.next().await
            };
            let Some(Ok(signal)) = signal else {
                ensure!(dismissed, "the session bus ended while the prompt was open");
                return Ok(Press::DENY);
            };
            let (header, body) = (signal.header(), signal.body());
            // Any program on the bus can send us a signal, but none can forge its sender.
            let sender = header.sender().map(|name| name.as_str());
            let member = header.member().map(|name| name.as_str());
            match member.filter(|_| header.message_type() == Type::Signal) {
                Some("NameOwnerChanged") if sender == Some(BUS) => {
                    bail!("the notification service ended while the prompt was open")
                }
                _ if sender != Some(&self.owner) => {}
                Some("ActionInvoked") => match body.deserialize::<(u32, String)>() {
                    Ok((pressed, key)) if pressed == id => {
                        let mut offered = screen.buttons.iter().map(|(press, _)| *press);
                        return Ok(offered.find(|press| press.key() == key).unwrap_or(Press::DENY));
                    }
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
        let call = self.connection.call_method(Some(self.owner.as_str()), PATH, Some(NAME), method, body);
        let reply = timeout(CALL_TIME_LIMIT, call).await.ok().context("the notification service does not answer")?;
        reply.context("the notification service refused the prompt")
    }

    fn as_plain_text(&self, text: &str) -> String {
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
