//! Writing rows in one of `audit`'s forms.

use std::io::Write;

use anyhow::Result;
use audit::event::Event;
use audit::table;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum RowFormat {
    #[default]
    Text,
    Json,
    /// One object a line
    Jsonl,
}

pub struct Rows {
    format: RowFormat,
    is_empty: bool,
}

impl Rows {
    pub fn new(format: RowFormat) -> Self {
        Self { format, is_empty: true }
    }

    /// Each row is one write, so that a kill leaves no half of a line in a file.
    pub fn write(&mut self, event: &Event) -> Result<()> {
        let is_first = std::mem::replace(&mut self.is_empty, false);
        let text = match self.format {
            RowFormat::Text if is_first => format!("{}\n{}\n", table::heading(), table::row(event)),
            RowFormat::Text => table::row(event) + "\n",
            RowFormat::Json => format!("{}\n{}", if is_first { "[" } else { "," }, serde_json::to_string(event)?),
            RowFormat::Jsonl => serde_json::to_string(event)? + "\n",
        };
        Ok(std::io::stdout().write_all(text.as_bytes())?)
    }

    pub fn end(self) -> Result<()> {
        let text = match (self.format, self.is_empty) {
            (RowFormat::Text, true) => "(no events)\n",
            (RowFormat::Json, true) => "[]\n",
            (RowFormat::Json, false) => "\n]\n",
            _ => "",
        };
        Ok(std::io::stdout().write_all(text.as_bytes())?)
    }
}
