//! What the checks found.

use anyhow::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Ok,
    Warning,
    Broken,
}

pub struct Check {
    pub area: &'static str,
    pub level: Level,
    pub detail: String,
    /// Further lines, where the fix has a command to copy.
    pub fix: Vec<String>,
}

#[derive(Default)]
pub struct Report {
    pub checks: Vec<Check>,
}

impl Level {
    pub fn label(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Broken => "BROKEN",
        }
    }
}

impl Report {
    pub(super) fn add(&mut self, area: &'static str, level: Level, detail: impl Into<String>) {
        self.checks.push(Check { area, level, detail: detail.into(), fix: Vec::new() });
    }

    pub(super) fn ok(&mut self, area: &'static str, detail: impl Into<String>) {
        self.add(area, Level::Ok, detail);
    }

    pub(super) fn warn(&mut self, area: &'static str, detail: impl Into<String>) {
        self.add(area, Level::Warning, detail);
    }

    pub(super) fn broken(&mut self, area: &'static str, detail: impl Into<String>) {
        self.add(area, Level::Broken, detail);
    }

    pub(super) fn add_result(&mut self, area: &'static str, outcome: Result<String>) {
        match outcome {
            Ok(detail) => self.ok(area, detail),
            Err(error) => self.broken(area, format!("{error:#}")),
        }
    }
}
