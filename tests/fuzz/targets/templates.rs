//! In any template that loads, a value changes nothing but its own word.
#![no_main]

use config::Config;
use policy::statement::redis;
use policy::{Request, check};
use protocol::json::Json;
use protocol::operation::Action;

const PLAIN: &str = "zVALUEz";

libfuzzer_sys::fuzz_target!(|input: (&str, &str, &str)| {
    let (template, value) = (format!("{}{{v}}{}", input.0, input.1), input.2);
    let count = |value: &str| redis::arguments(input.0, &[Json::of(value)]).len();
    assert_eq!(count(value), count(PLAIN));

    let command = format!(r#"{{ name = "c", template = {}, params.v.type = "string" }}"#, Json::of(&template).text());
    let keys = r#"name = "a", type = "ssh", host = "h", user = "u", secret = "s", approval = "auto""#;
    let Ok(config) = Config::parse(&format!("preset = [{{ {keys}, commands = [{command}] }}]")) else { return };
    // After `#` is a comment, which the word splitter drops.
    let Some(preset) = config.presets.first().filter(|_| !template.contains(['z', '#'])) else { return };
    let words = |value: &str| {
        let action =
            Action::SshNamedCommand { command: "c".to_owned(), values: vec![("v".to_owned(), value.to_owned())] };
        let checked = check(&preset.rules, &action, jiff::Timestamp::UNIX_EPOCH).ok()?;
        let Request::Ssh(command) = checked.request() else { unreachable!() };
        Some(shlex::split(&command.line))
    };
    if let (Some(Some(plain)), Some(actual)) = (words(PLAIN), words(value)) {
        assert_eq!(actual, Some(plain.iter().map(|word| word.replace(PLAIN, value)).collect()));
    }
});
