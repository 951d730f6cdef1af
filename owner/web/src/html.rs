//! HTML in which everything is text unless it was written as a literal here.

use std::fmt;

use protocol::text::visible;

/// The ampersand comes first, since the other escapes contain an ampersand.
const ESCAPES: [(char, &str); 5] = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];

#[derive(Default)]
pub struct Html(String);

/// Like `format!`, and every argument that is not `Html` is escaped. Arguments are `name = value`, or just `name`.
/// `concat!` keeps the template from capturing a variable, which would not be escaped.
macro_rules! html {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    ($template:literal $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        $crate::html::Html::from_literal(format!(
            concat!($template) $(, $name = $crate::html::ToMarkup::markup(&html!(@value $name $($value)?)))*
        ))
    };
}
pub(crate) use html;

pub trait ToMarkup {
    fn markup(&self) -> String;
}

impl ToMarkup for Html {
    fn markup(&self) -> String {
        self.0.clone()
    }
}

impl<T: fmt::Display> ToMarkup for T {
    fn markup(&self) -> String {
        isolate_right_to_left(&escape(&self.to_string()))
    }
}

impl Html {
    /// Only [`html!`] may call this, since `markup` is not escaped.
    pub fn from_literal(markup: String) -> Self {
        Self(markup)
    }

    /// Text for an attribute or a title, where there can be no elements.
    pub fn plain(text: &str) -> Self {
        Self(escape(text))
    }

    pub fn push(&mut self, more: Html) {
        self.0.push_str(&more.0);
    }

    /// Puts the prefix before every `href` that starts with a slash. Text never matches, since its quotes are escaped.
    pub fn with_links_under(&self, prefix: &str) -> Self {
        Self(self.0.replace(r#" href="/"#, &format!(r#" href="{}/"#, escape(prefix))))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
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

fn escape(text: &str) -> String {
    let mut text = visible(text);
    for (character, escape) in ESCAPES {
        text = text.replace(character, escape);
    }
    text
}

/// A browser would reverse the order of neighbouring Hebrew or Arabic words, with the slashes and digits between them.
/// Isolated, each word reads correctly and keeps its position.
fn isolate_right_to_left(text: &str) -> String {
    let mut markup = String::with_capacity(text.len());
    let mut is_inside = false;
    for character in text.chars() {
        if is_right_to_left(character) != is_inside {
            is_inside = !is_inside;
            markup += if is_inside { "<bdi>" } else { "</bdi>" };
        }
        markup.push(character);
    }
    if is_inside {
        markup += "</bdi>";
    }
    markup
}

/// Tests for the Unicode blocks of right-to-left scripts.
fn is_right_to_left(character: char) -> bool {
    matches!(u32::from(character), 0x590..=0x8ff | 0xfb1d..=0xfdff | 0xfe70..=0xfeff | 0x10800..=0x10fff | 0x1e800..=0x1efff)
}
