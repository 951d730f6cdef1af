//! Compacting keeps a value, and cutting leaves valid JSON that fits.
#![no_main]

use protocol::json::Json;
use redact::cut;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some(json) = Json::parse(text) else { return };
    assert_eq!(serde_json::from_str::<Value>(json.text()).ok(), serde_json::from_str::<Value>(text).ok());
    if let Some(cut) = cut(&json, 64) {
        assert!(cut.start.text().len() <= 64 && Json::parse(cut.start.text()).is_some());
    }
});
