//! HTML in which everything is text unless it was written as a literal here.

use std::fmt;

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
        let escapes = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
        escapes
            .iter()
            .fold(protocol::text::visible(&self.to_string()), |text, (sign, escape)| text.replace(*sign, escape))
    }
}

impl Html {
    /// For [`html!`] alone.
    pub fn from_literal(markup: String) -> Self {
        Self(markup)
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
