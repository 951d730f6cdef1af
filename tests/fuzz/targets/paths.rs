//! A path that passes is sent as it was checked, and no decoding gives it a dot segment.
#![no_main]

use std::sync::LazyLock;

use config::Config;
use percent_encoding::percent_decode_str;
use policy::{Request, check};
use protocol::operation::{Action, HttpCall};

static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let keys = r#"name = "a", type = "http", base_url = "https://a.test", approval = "auto", rules = ["GET /.*"]"#;
    Config::parse(&format!(r#"preset = [{{ {keys}, auth = {{ type = "bearer", secret = "s" }} }}]"#)).unwrap()
});

libfuzzer_sys::fuzz_target!(|path: &str| {
    let call = HttpCall { method: "GET".to_owned(), path: path.to_owned(), ..HttpCall::default() };
    let Ok(checked) = check(&CONFIG.presets[0].rules, &Action::Http(Box::new(call)), jiff::Timestamp::UNIX_EPOCH)
    else {
        return;
    };
    let Request::Http(request) = checked.request() else { unreachable!() };
    assert!(
        request
            .url(CONFIG.presets[0].destination.base_url())
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && byte != b'#')
    );
    assert!(percent_decode_str(&request.path).eq(percent_decode_str(path.split('?').next().unwrap())));
    let mut reading = request.path.clone();
    for _ in 0..6 {
        assert!(!reading.contains('\\') && !reading.split('/').any(|segment| matches!(segment, "." | "..")));
        reading = percent_decode_str(&reading).decode_utf8_lossy().into_owned();
    }
});
