//! Logs go to standard error, and only ours: a library's trace output could hold a secret.

use std::io::Write;

use log::{Log, Metadata, Record};

struct Logger {
    role: &'static str,
    filter: env_filter::Filter,
}

/// `filter` is spelled as `RUST_LOG` is.
pub fn start(role: &'static str, filter: Option<&str>) {
    let mut builder = env_filter::Builder::new();
    let is_understood = match filter {
        None | Some("") => false,
        Some(filter) => builder.try_parse(filter).is_ok(),
    };
    if !is_understood {
        builder.filter_level(log::LevelFilter::Warn);
    }
    let filter = builder.build();
    log::set_max_level(filter.filter());
    let _ = log::set_boxed_logger(Box::new(Logger { role, filter }));
    // The default hook makes calls that the broker may not, and a panic's message could quote anything.
    std::panic::set_hook(Box::new(move |panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let _ = writeln!(std::io::stderr(), "mcp-warden {role}: internal error at {place}");
        sandbox::exit(70)
    }));
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("mcp_warden") && self.filter.enabled(metadata)
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let message = protocol::text::visible(&record.args().to_string());
            let line = format!("mcp-warden {}: {}: {message}\n", self.role, record.level().as_str().to_lowercase());
            let _ = std::io::stderr().write_all(line.as_bytes());
        }
    }

    fn flush(&self) {}
}
