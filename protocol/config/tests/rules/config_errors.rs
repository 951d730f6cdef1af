//! The errors and warnings of `config.toml`.

use mcp_warden_config::Config;
use policy::Approval;

use crate::support::{BELOW_OK, Checks, HTTP, KEY, assert_contains, entry, get, preset, problem};

const TOKEN: &str = concat!("ghp_", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6");

#[track_caller]
fn syntax_error(text: &str) -> String {
    Config::parse(text).err().expect("the text is valid TOML")
}

#[test]
fn a_fault_disables_that_preset_alone_and_repeats_no_key() {
    for (keys, cause) in [
        ("alowed_paths = ['/x']", "`alowed_paths` is not a known key (did you mean `allowed_paths`?)"),
        ("baseurl = 'https://api.example'", "`baseurl`"),
        ("allowed_paths = ['/a(']", "`allowed_paths` has the bad pattern `/a(`"),
        ("allowed_paths = '/a'", "`allowed_paths` must be a list"),
        ("allowed_methods = ['TRACE']", "`allowed_methods`"),
        ("auth = { type = 'bearer', secert = 'key' }", "`auth.secert`"),
        (&format!("auth = '{KEY}'"), "`auth` must be a table"),
        ("auth = { type = 'bearer', secret = 'server/wiki/TOKEN' }", "wrapped servers"),
        ("base_url = 'http://api.example'", "`base_url` must start with https"),
        (&format!("base_url = 'https://me:{}@api.example'", KEY.replace('/', "")), "password"),
        (&format!("headers = {{ Authorization = '{KEY}' }}"), "`headers` cannot hold `authorization`"),
        ("allowed_headers = ['Host']", "`allowed_headers`"),
        ("approval = 'always'", "`approval` must be one of"),
        ("expires_at = 'tomorrow'", "`expires_at`"),
    ] {
        let text = entry("preset", &[HTTP, BELOW_OK, "name = 'bad'", keys]) + &entry("preset", &[HTTP, BELOW_OK]);
        let config = Config::parse(&text).unwrap();
        let ([usable], [disabled]) = (&config.presets[..], &config.disabled[..]) else { panic!("{keys}") };
        assert_eq!((usable.name(), disabled.name.as_str()), ("api", "bad"));
        assert_contains(&disabled.problem, cause);
        assert!(!disabled.problem.contains(&KEY[..8]), "{}", disabled.problem);
    }
}

#[test]
fn a_misspelled_key_is_named_before_the_key_that_is_then_missing() {
    assert_contains(&problem(&[&HTTP.replace("base_url", "baseurl")]), "`baseurl`");
}

#[test]
fn a_bad_place_for_a_key_disables_the_preset() {
    for (keys, cause) in [
        ("secrets = {}", "`auth.secrets` must be like"),
        ("secrets = { Host = 'key' }", "can carry a key"),
        ("secrets = { X-A = 'key', x-a = 'key' }", "each once"),
        ("secrets = { X-A = 'internal/root' }", "reserved"),
        ("secrets = { X-A = 'key' }, prefixes = { X-B = 'b ' }", "`auth.prefixes`"),
    ] {
        assert_contains(&problem(&[HTTP, &format!("auth = {{ type = 'headers', {keys} }}")]), cause);
    }
    for prefix in ["bot", "", ".other.test/", "/a?k=", "/../", "/#"] {
        let auth = format!("auth = {{ type = 'path', prefix = '{prefix}', secret = 'key' }}");
        assert_contains(&problem(&[HTTP, &auth]), "`auth.prefix`");
    }
}

#[test]
fn redirect_hosts_are_whole_hosts_of_one_owner() {
    let problem_with = |host: &str| problem(&[HTTP, &format!("redirect_hosts = ['{host}']")]);
    for host in ["*.co.uk", "*.github.io", "logs*.blob.core.windows.net"] {
        assert_contains(&problem_with(host), "public suffix");
    }
    for host in ["*.test", "*files.test", "files.test/a", "http://files.test"] {
        assert_contains(&problem_with(host), "`redirect_hosts`");
    }
    preset(&[HTTP, "redirect_hosts = ['*.githubusercontent.com', 'productionresultssa*.blob.core.windows.net']"]);
}

#[test]
fn a_pattern_that_misses_its_aim_gets_a_warning() {
    let keys = "denied_paths = ['/admin/*', 'secret']\nrules = ['GET, POST /repos/*']";
    let warnings = preset(&[HTTP, BELOW_OK, keys]).warnings.join("\n");
    for pattern in ["/admin/*", "secret", "/repos/*"] {
        assert_contains(&warnings, &format!("`{pattern}` will not match"));
    }
}

#[test]
fn words_may_be_in_any_letter_case() {
    let keys = "type = 'HTTP'\napproval = 'Auto'\nallowed_methods = ['get']\nallow_sftp = false\n\
                auth = { type = 'Bearer', secret = 'key' }";
    let api = preset(&[HTTP, BELOW_OK, keys]);
    api.assert_approval(get("/ok"), Some(Approval::Auto));
    assert!(api.warnings.is_empty(), "{:?}", api.warnings);
}

#[test]
fn broken_toml_names_the_line_and_not_its_text() {
    let error = syntax_error(&format!("# one\nsecret = {KEY}\n"));
    assert!(error.contains("line 2") && !error.contains(&KEY[..8]), "{error}");
}

#[test]
fn a_stray_character_is_named() {
    for (line, cause) in [
        ("b =\u{a0}\"TOKEN\"", "no-break space (U+00A0). Replace it with a plain space"),
        ("\u{a0}\u{a0}b = \"TOKEN\"", "no-break space"),
        ("b = \"TOKEN\"\u{200b}", "zero-width character (U+200B). Delete it"),
        ("b = \u{201c}TOKEN\u{201d}", "typographic quote (U+201C)"),
        ("b = \"TOKEN\u{201d}", "typographic quote (U+201D)"),
        ("b = \"TOKEN\"\rc = 1", "carriage return"),
    ] {
        let error = syntax_error(&format!("a = 1\r\n{}\r\n", line.replace("TOKEN", TOKEN)));
        assert_contains(&error, &format!("line 2 is not valid TOML: it has a {cause}"));
        assert!(!error.contains(&TOKEN[4..12]), "{error}");
    }
}

#[test]
fn a_character_in_a_string_or_a_comment_is_not_blamed() {
    let error = syntax_error("a = \"\u{201c}b\u{201d}\" c # d\u{a0}e\n");
    assert!(!error.contains("U+"), "{error}");
}
