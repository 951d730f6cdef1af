//! HTML in which everything is text unless it was written as a literal here.

use std::fmt;

/// The ampersand comes first, since the other escapes have one.
const ESCAPES: [(char, &str); 5] = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];

#[derive(Default)]
pub struct Html(String);

/// Like `format!`, and every argument that is not `Html` is escaped. The template must not capture variables.
macro_rules! html {
    ($template:literal $(, $value:expr)* $(,)?) => {
        $crate::web::html::Html::from_literal(format!(concat!($template) $(, $crate::web::html::Piece::markup(&$value))*))
    };
}
pub(super) use html;

pub trait Piece {
    fn markup(&self) -> String;
}

impl Piece for Html {
    fn markup(&self) -> String {
        self.0.clone()
    }
}

impl<T: fmt::Display> Piece for T {
    fn markup(&self) -> String {
        let mut text = protocol::text::visible(&self.to_string());
        for (character, escape) in ESCAPES {
            text = text.replace(character, escape);
        }
        text
    }
}

impl Html {
    /// For [`html!`] alone.
    pub fn from_literal(markup: String) -> Self {
        Self(markup)
    }

    pub fn push(&mut self, more: Html) {
        self.0.push_str(&more.0);
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

impl FromIterator<Html> for Html {
    fn from_iter<I: IntoIterator<Item = Html>>(pieces: I) -> Self {
        Self(pieces.into_iter().map(Html::into_text).collect())
    }
}
