//! A preset's `rate_limit`.

use std::fmt;

#[derive(Debug, Clone, Copy)]
pub struct RateLimit {
    pub calls: u32,
    pub seconds: u32,
}

impl RateLimit {
    pub fn parse(text: &str) -> Option<Self> {
        let (calls, unit) = text.split_once('/')?;
        let seconds = match unit.trim().to_ascii_lowercase().as_str() {
            "s" | "sec" | "second" => 1,
            "m" | "min" | "minute" => 60,
            "h" | "hour" => 3600,
            "d" | "day" => 86_400,
            _ => return None,
        };
        Some(Self { calls: calls.trim().parse().ok().filter(|calls| *calls > 0)?, seconds })
    }
}

impl fmt::Display for RateLimit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} calls in {}", self.calls, protocol::text::duration(self.seconds.into()))
    }
}
