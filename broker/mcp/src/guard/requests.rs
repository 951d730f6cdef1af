//! The requests that wait for the server's answer.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use protocol::mcp::Ending;
use serde_json::value::RawValue;
use tokio::sync::{SetOnce, mpsc};

use super::message::{Answer, member};

#[derive(Default)]
pub struct Requests {
    /// By their ids.
    open: Mutex<HashMap<String, Open>>,
    /// Why no more answers can come.
    cut_off: SetOnce<Ending>,
}

struct Open {
    news: mpsc::UnboundedSender<News>,
    /// Its `_meta`.
    meta: Option<Box<RawValue>>,
    progress_token: Option<String>,
}

pub enum News {
    Progress,
    /// What came of the list that the vault has asked for.
    Listing(Ending),
    Answer(Answer),
    Ended(Ending),
}

/// The request is forgotten when this is dropped.
pub struct Waiting<'a> {
    requests: &'a Requests,
    id: &'a str,
    pub news: mpsc::UnboundedReceiver<News>,
}

impl Requests {
    pub fn begin<'a>(&'a self, id: &'a str, meta: Option<&RawValue>) -> Waiting<'a> {
        let progress_token = meta.and_then(|meta| member(meta.get(), &["progressToken"])).map(str::to_owned);
        let (sender, news) = mpsc::unbounded_channel();
        self.open().insert(id.to_owned(), Open { news: sender, meta: meta.map(RawValue::to_owned), progress_token });
        Waiting { requests: self, id, news }
    }

    /// Returns whether there was such a request.
    pub fn end(&self, id: &str, news: News) -> bool {
        self.open().remove(id).is_some_and(|open| open.news.send(news).is_ok())
    }

    pub fn tell(&self, id: &str, news: News) {
        if let Some(open) = self.open().get(id) {
            let _ = open.news.send(news);
        }
    }

    pub fn meta_of(&self, id: &str) -> Option<Box<RawValue>> {
        self.open().get(id)?.meta.clone()
    }

    pub fn end_all(&self, ending: Ending) {
        for (_, open) in self.open().drain() {
            let _ = open.news.send(News::Ended(ending));
        }
    }

    pub fn end_for_good(&self, ending: Ending) {
        let _ = self.cut_off.set(ending);
        self.end_all(ending);
    }

    pub fn cut_off(&self) -> Option<Ending> {
        self.cut_off.get().copied()
    }

    pub async fn until_cut_off(&self) {
        self.cut_off.wait().await;
    }

    pub fn note_progress(&self, token: &str) {
        for open in self.open().values().filter(|open| open.progress_token.as_deref() == Some(token)) {
            let _ = open.news.send(News::Progress);
        }
    }

    fn open(&self) -> MutexGuard<'_, HashMap<String, Open>> {
        self.open.lock().expect("a panic ends the process")
    }
}

impl Drop for Waiting<'_> {
    /// A later request may have the same id by now.
    fn drop(&mut self) {
        self.news.close();
        let mut open = self.requests.open();
        if open.get(self.id).is_some_and(|open| open.news.is_closed()) {
            open.remove(self.id);
        }
    }
}
