//! The typed entries that the keys of a config become, and the canonical text that their seals cover.

use mcp_warden_config::{Config, describe, preset_from_canonical, preset_to_toml};
use policy::{Destination, Engine, Kind, Server, Transport, WorkingDirectory};

use crate::support::{DATABASE, HTTP, SSH, entry, preset, problem};

#[track_caller]
fn server(keys: &str) -> Server {
    Config::parse(&entry("server", &["name = 'wiki'", keys])).unwrap().servers.remove(0)
}

#[test]
fn a_presets_type_is_its_kind() {
    for (layers, kind, name) in [
        (&[HTTP][..], Kind::Http, "http"),
        (&[SSH, "type = 'SSH'"], Kind::Ssh, "ssh"),
        (&[DATABASE, "type = 'mariadb'"], Kind::Db(Engine::Mysql), "mysql"),
        (&[DATABASE, "type = 'redis'"], Kind::Db(Engine::Redis), "redis"),
    ] {
        assert_eq!(preset(layers).kind(), kind);
        assert_eq!(kind.to_string(), name);
    }
    assert_eq!(server("command = 'wiki'").rules.kind(), Kind::Mcp);
}

#[test]
fn a_server_is_local_or_remote() {
    let local = server("command = 'wiki'\nargs = ['a b']\nenv = ['TOKEN']");
    assert_eq!(local.command_line(), "wiki 'a b'");
    assert_eq!(local.secrets().collect::<Vec<_>>(), ["server/wiki/TOKEN"]);

    let remote = server("url = 'https://wiki.example/mcp'");
    assert!(matches!(&remote.transport, Transport::Remote { url } if url == "https://wiki.example/mcp"));
    assert_eq!(remote.secrets().count(), 0);
    assert!(describe::server(&remote).is_empty());

    for keys in ["", "command = 'wiki'\nurl = 'https://wiki.example/mcp'"] {
        assert!(Config::parse(&entry("server", &["name = 'wiki'", keys])).unwrap().servers.is_empty(), "{keys}");
    }
}

#[test]
fn a_local_server_has_one_working_directory() {
    let directory = |keys: &str| server(&format!("command = 'wiki'\n{keys}")).local().unwrap().directory.clone();
    assert!(matches!(directory("confine = false"), WorkingDirectory::Unset));
    assert!(matches!(directory("cwd = '.'"), WorkingDirectory::Clients));
    assert!(matches!(directory("cwd = '~/wiki'"), WorkingDirectory::Fixed(path) if path == "~/wiki"));
    let WorkingDirectory::Confined(confinement) = directory("confine = true\nallow_read = ['/srv']") else {
        panic!("the server is not confined");
    };
    assert_eq!(confinement.allow_read, ["/srv"]);

    for keys in ["cwd = '/srv'\nconfine = true", "cwd = 'srv'", "allow_write = ['/srv']"] {
        let config = Config::parse(&entry("server", &["name = 'wiki'\ncommand = 'wiki'", keys])).unwrap();
        assert!(config.servers.is_empty(), "{keys}");
    }
}

#[test]
fn an_ssh_preset_has_a_key_a_password_or_both() {
    let host = "name = 'box'\ntype = 'ssh'\napproval = 'auto'\nhost = 'box.example'\nuser = 'me'";
    for (keys, key, password) in [
        ("secret = 'k'", Some("k"), None),
        ("password_secret = 'p'", None, Some("p")),
        ("secret = 'k'\npassword_secret = 'p'", Some("k"), Some("p")),
    ] {
        let Destination::Ssh(ssh) = preset(&[host, keys]).destination else { panic!("the preset is not SSH") };
        assert_eq!((ssh.credentials.key_secret(), ssh.credentials.password_secret()), (key, password));
    }
    assert_eq!(problem(&[host]), "`secret` is missing");
}

/// Seals are digests of these texts, so a change here would void every seal that a user has.
#[test]
fn the_canonical_text_is_the_table_as_sorted_json() {
    let http = preset(&[HTTP, "expires_at = 2030-01-01T00:00:00Z"]);
    let expected = concat!(
        r#"{"approval":"auto","auth":{"secret":"key","type":"bearer"},"base_url":"https://api.example","#,
        r#""env":["API_KEY"],"expires_at":"2030-01-01T00:00:00Z","name":"api","type":"http"}"#,
    );
    assert_eq!(http.canonical, expected);
    assert_eq!(preset_from_canonical(expected).unwrap().canonical, expected);
    assert_eq!(Config::parse(&preset_to_toml(&http)).unwrap().presets[0].canonical, expected);

    let wiki = server("command = 'wiki'\ncwd = '.'\ndenied_tools = ['x']");
    assert_eq!(wiki.canonical, r#"{"command":"wiki","cwd":".","name":"wiki"}"#);
    let expected = concat!(
        r#"{"allow_elicitation":true,"allow_sampling":true,"approval":"auto","denied_tools":["x"],"#,
        r#""name":"server/wiki","type":"mcp"}"#,
    );
    assert_eq!(wiki.rules.canonical, expected);
}
