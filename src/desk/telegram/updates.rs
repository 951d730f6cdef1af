//! The few fields of the Bot API's objects that are read here.

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Update {
    pub update_id: i64,
    pub message: Option<Message>,
    pub callback_query: Option<Press>,
}

#[derive(Deserialize)]
pub struct Message {
    pub message_id: i32,
    pub chat: Chat,
    pub from: Option<User>,
    pub text: Option<String>,
}

#[derive(Deserialize)]
pub struct Press {
    pub id: String,
    pub from: User,
    pub message: Option<Message>,
    pub data: Option<String>,
}

#[derive(Deserialize)]
pub struct Chat {
    pub id: i64,
}

#[derive(Deserialize)]
pub struct User {
    pub id: u64,
}

#[derive(Deserialize)]
pub struct WebhookInfo {
    /// Empty if there is none.
    pub url: String,
}
