//! A seeded property test of the real binary: in any order of calls, waits, `lock` and `revoke`, nothing is sent
//! after the command has returned.
//!
//! Calls wait for a turn on a connection, for a secret's command, for a token and for a login. The upstreams answer
//! only when the test lets them, and the test reads their sockets itself, so it knows what had arrived by when.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

const PRESETS: [&str; 3] = ["redis", "fetched", "oauth"];

struct Upstream {
    listener: TcpListener,
    connections: Vec<Connection>,
    received_bytes: usize,
    /// Set once a command that ends this preset has returned.
    bytes_at_the_end: Option<usize>,
}

struct Connection {
    stream: TcpStream,
    unanswered: Vec<u8>,
}

impl Upstream {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self { listener, connections: Vec::new(), received_bytes: 0, bytes_at_the_end: None }
    }

    fn port(&self) -> u16 {
        self.listener.local_addr().unwrap().port()
    }

    fn receive(&mut self) {
        while let Ok((stream, _)) = self.listener.accept() {
            stream.set_nonblocking(true).unwrap();
            self.connections.push(Connection { stream, unanswered: Vec::new() });
        }
        for connection in &mut self.connections {
            let before = connection.unanswered.len();
            let _ = connection.stream.read_to_end(&mut connection.unanswered);
            self.received_bytes += connection.unanswered.len() - before;
        }
    }

    fn answer(&mut self) {
        self.receive();
        for connection in self.connections.iter_mut().filter(|connection| !connection.unanswered.is_empty()) {
            let request = std::mem::take(&mut connection.unanswered);
            let reply = if request.starts_with(b"*") {
                "+OK\r\n".repeat(request.iter().filter(|byte| **byte == b'*').count())
            } else {
                let body = r#"{"access_token":"a token that expires at once","expires_in":0}"#;
                format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())
            };
            let _ = connection.stream.write_all(reply.as_bytes());
        }
    }
}

fn warden(home: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcp-warden"));
    command.args(arguments).env_clear().env("HOME", home).env("PATH", "/usr/bin:/bin");
    command.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}/no/bus", home.display()));
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    command
}

fn run(home: &Path, arguments: &[&str], input: &str) {
    let mut child = warden(home, arguments).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
}

fn set_up(home: &Path, upstreams: &[Upstream; 3]) {
    let [redis, fetched, oauth] = upstreams.each_ref().map(Upstream::port);
    run(home, &["init", "--store", "file"], "");
    run(home, &["secret", "add", "key"], "a stored value, long enough");
    run(home, &["secret", "add", "slow", "--from-command", "--", "sh", "-c", "sleep 0.1; echo a fetched value"], "");
    let config = format!(
        r#"[[preset]]
        name = "redis"
        type = "redis"
        host = "127.0.0.1"
        port = {redis}
        user = "default"
        secret = "key"
        queries = [{{ name = "write", template = "INCR n" }}]
        approval = "auto"
        [[preset]]
        name = "fetched"
        type = "http"
        base_url = "http://127.0.0.1:{fetched}"
        auth = {{ type = "bearer", secret = "slow" }}
        rules = ["GET /"]
        approval = "auto"
        [[preset]]
        name = "oauth"
        type = "http"
        base_url = "http://127.0.0.1:{oauth}"
        rules = ["GET /"]
        approval = "auto"
        [preset.auth]
        type = "oauth2"
        grant = "client_credentials"
        token_url = "http://127.0.0.1:{oauth}/token"
        client_id = "me"
        client_secret = "key""#
    );
    std::fs::write(home.join(".config/mcp-warden/config.toml"), config).unwrap();
    run(home, &["preset", "confirm"], "");
}

fn send(server: &mut Child, id: u32, method: &str, params: serde_json::Value) {
    let message = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
    writeln!(server.stdin.as_ref().unwrap(), "{message}").unwrap();
}

fn call(server: &mut Child, id: u32, preset: &str) {
    let params = match preset {
        "redis" => json!({"name": "db_query", "arguments": {"preset_name": preset, "query_name": "write"}}),
        _ => json!({"name": "proxy_http", "arguments": {"preset_name": preset, "method": "GET", "path": "/"}}),
    };
    send(server, id, "tools/call", params);
}

fn answer_for(upstreams: &mut [Upstream], length: Duration) {
    let end = Instant::now() + length;
    while Instant::now() < end {
        upstreams.iter_mut().for_each(Upstream::answer);
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn serve(home: &Path) -> Child {
    let mut server = warden(home, &["mcp"]).stderr(Stdio::null()).spawn().unwrap();
    let client = json!({"name": "test", "version": "1"});
    send(
        &mut server,
        0,
        "initialize",
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}),
    );
    server
}

fn call_until_it_arrives(server: &mut Child, id: u32, preset: &str, upstream: &mut Upstream) {
    call(server, id, preset);
    let deadline = Instant::now() + Duration::from_secs(60);
    while upstream.received_bytes == 0 {
        assert!(server.try_wait().unwrap().is_none(), "the server has ended");
        assert!(Instant::now() < deadline, "`{preset}` sent nothing");
        answer_for(std::slice::from_mut(upstream), Duration::from_millis(5));
    }
}

/// Returns how many presets a command ended.
fn try_one_order(random: &mut fastrand::Rng) -> usize {
    let home = tempfile::tempdir().unwrap();
    let mut upstreams = PRESETS.map(|_| Upstream::new());
    set_up(home.path(), &upstreams);
    let mut server = serve(home.path());
    call_until_it_arrives(&mut server, 1, PRESETS[0], &mut upstreams[0]);

    let mut ids = 2..;
    let mut steps = Vec::new();
    for _ in 0..12 {
        let chosen = random.usize(..PRESETS.len());
        let step =
            random.choice(["call", "call", "call", "call", "answer", "answer", "wait", "revoke", "lock"]).unwrap();
        steps.push((step, PRESETS[chosen]));
        match step {
            "call" => ids.by_ref().take(random.usize(1..20)).for_each(|id| call(&mut server, id, PRESETS[chosen])),
            "answer" => answer_for(&mut upstreams, Duration::from_millis(random.u64(1..30))),
            "wait" => std::thread::sleep(Duration::from_millis(random.u64(1..60))),
            _ => {
                let is_lock = step == "lock";
                let arguments: &[&str] = if is_lock { &["lock"] } else { &["preset", "revoke", PRESETS[chosen]] };
                run(home.path(), arguments, "");
                for upstream in if is_lock { &mut upstreams[..] } else { &mut upstreams[chosen..=chosen] } {
                    upstream.receive();
                    upstream.bytes_at_the_end.get_or_insert(upstream.received_bytes);
                }
            }
        }
    }
    answer_for(&mut upstreams, Duration::from_millis(250));
    server.kill().unwrap();
    server.wait().unwrap();
    for (upstream, preset) in upstreams.iter().zip(PRESETS) {
        if let Some(bytes) = upstream.bytes_at_the_end {
            assert_eq!(upstream.received_bytes, bytes, "`{preset}` sent more after {steps:?}");
        }
    }
    upstreams.iter().filter(|upstream| upstream.bytes_at_the_end.is_some()).count()
}

#[test]
fn nothing_is_sent_after_lock_or_revoke_has_returned() {
    let mut random = fastrand::Rng::with_seed(4);
    let ended: usize = (0..16).map(|_| try_one_order(&mut random)).sum();
    assert!(ended > 30, "this seed ends only {ended} presets");
}

/// Else silence after a command would prove nothing.
#[test]
fn each_preset_sends_until_then() {
    let home = tempfile::tempdir().unwrap();
    let mut upstreams = PRESETS.map(|_| Upstream::new());
    set_up(home.path(), &upstreams);
    let mut server = serve(home.path());
    for (id, (preset, upstream)) in (1..).zip(PRESETS.iter().zip(&mut upstreams)) {
        call_until_it_arrives(&mut server, id, preset, upstream);
    }
    server.kill().unwrap();
    server.wait().unwrap();
}
