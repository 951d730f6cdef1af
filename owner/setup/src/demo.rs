//! The demo: a real broker and vault, in a temporary directory, against a loopback server of its own.

use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::mpsc;

use admin::{Admin, Catalog, Home, Selection, Setup, Terminal};
use anyhow::{Result, ensure};
use audit::filter::Filter;
use audit::reader::Reader;
use audit::table;
use protocol::json::Json;
use ring::rand::SystemRandom;
use serde_json::json;
use supervisor::McpClient;

struct Step {
    heading: &'static str,
    path: &'static str,
}

const STEPS: [Step; 3] = [
    Step { heading: "An allowed call. The vault adds the key.", path: "/tickets/7" },
    Step { heading: "A path outside the list.", path: "/admin/keys" },
    Step { heading: "An upstream that repeats the key.", path: "/whoami" },
];

/// Returns the transcript once the directory is gone, so that a closed pipe cannot leave the directory behind.
pub fn run(terminal: &dyn Terminal) -> Result<String> {
    let directory = tempfile::Builder::new().prefix("mcp-warden-demo-").tempdir()?;
    let transcript = run_in(directory.path(), terminal)?;
    directory.close()?;
    Ok(transcript)
}

fn run_in(directory: &Path, terminal: &dyn Terminal) -> Result<String> {
    let random =
        ring::rand::generate::<[u8; 16]>(&SystemRandom::new()).map_err(|_| anyhow::anyhow!("no random bytes"))?;
    let key = format!("demo_{}", hex::encode(random.expose()));
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    let (seen, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let _ = serve_request(stream, &seen);
        }
    });
    let home = set_up(directory, terminal, &url, &key)?;

    let mut transcript = format!(
        "A key is in an encrypted store. The preset `tickets` allows GET on /tickets/[0-9]+ and /whoami at {url}.\n"
    );
    let mut client = McpClient::start(&home, "demo")?;
    for (number, Step { heading, path }) in (1..).zip(STEPS) {
        let arguments = Json::of(&json!({"preset_name": "tickets", "method": "GET", "path": path}));
        let reply = match client.call("proxy_http", &arguments)? {
            Ok(result) => result.into_text(),
            Err(message) => format!("refused: {message}"),
        };
        ensure!(!reply.contains(&key), "the key reached the agent");
        let upstream = what_arrived(&requests, &key);
        writeln!(transcript, "\n{number}. {heading}")?;
        writeln!(transcript, "   agent sends:   GET {path}")?;
        writeln!(transcript, "   upstream gets: {upstream}")?;
        writeln!(transcript, "   agent gets:    {reply}")?;
    }
    drop(client);
    writeln!(transcript, "\n4. A program in the agent's shell, under `mcp-warden exec`.")?;
    match run_curl(&home, &url)? {
        Some((placeholder, reply)) => {
            ensure!(placeholder != key && !reply.contains(&key), "the key reached curl");
            writeln!(transcript, "   curl sends:    GET /tickets/7, with the placeholder {placeholder}")?;
            writeln!(transcript, "   upstream gets: {}", what_arrived(&requests, &key))?;
            writeln!(transcript, "   curl gets:     {reply}")?;
        }
        None => writeln!(transcript, "   This step needs curl, which is not installed.")?,
    }
    writeln!(transcript, "\n5. The audit log.\n{}", table::heading())?;
    let calls = Reader::open(&home)?.list(&Filter { preset: Some("tickets".to_owned()), ..Filter::default() })?;
    for event in calls.iter().rev() {
        writeln!(transcript, "{}", table::row(event))?;
    }
    Ok(transcript)
}

fn what_arrived(requests: &mpsc::Receiver<String>, key: &str) -> &'static str {
    match requests.try_recv() {
        Ok(authorization) if authorization == format!("Bearer {key}") => "the request, with the real key",
        Ok(_) => "the request, without the key",
        Err(_) => "nothing",
    }
}

/// Returns the placeholder and the reply, or `None` if there is no curl.
fn run_curl(home: &Home, url: &str) -> Result<Option<(String, String)>> {
    const NOT_FOUND: i32 = 127;
    let script = r#"echo "$TICKETS_KEY"; curl -q -fsS -H "Authorization: Bearer $TICKETS_KEY" "$0/tickets/7""#;
    let mut exec = sandbox::binary::command()?;
    let output =
        exec.arg("--config-dir").arg(home.dir()).args(["exec", "--", "/bin/sh", "-c", script, url]).output()?;
    if output.status.code() == Some(NOT_FOUND) {
        return Ok(None);
    }
    ensure!(output.status.success(), "curl failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?
        .split_once('\n')
        .map(|(placeholder, reply)| (placeholder.into(), reply.into())))
}

fn set_up(directory: &Path, terminal: &dyn Terminal, url: &str, key: &str) -> Result<Home> {
    let home = Home::open(&directory.join("config"))?;
    let setup = Setup { store: None, key_file: Some(directory.join("key/store.key")), desktop: false };
    admin::init(&home, &setup, terminal)?;
    let preset = format!(
        r#"[[preset]]
        name = "tickets"
        type = "http"
        base_url = "{url}"
        auth = {{ type = "bearer", secret = "tickets_key" }}
        env = ["TICKETS_KEY"]
        allowed_methods = ["GET"]
        allowed_paths = ["/tickets/[0-9]+", "/whoami"]
        approval = "auto""#
    );
    admin::files::replace(&home.config_file(), preset.as_bytes())?;
    let admin = Admin::open(&home, terminal)?;
    admin.add_secret("tickets_key", &key.into())?;
    let catalog = Catalog::read(&home)?;
    admin.confirm(&Selection::without_servers(&catalog, &[])?, &mut |_, _| {})?;
    Ok(home)
}

/// Plays the upstream, and sends the request's Authorization header to `seen`.
fn serve_request(mut stream: TcpStream, seen: &mpsc::Sender<String>) -> Result<()> {
    let head: Vec<String> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let authorization = head.iter().find_map(|line| line.strip_prefix("authorization: ")).unwrap_or_default();
    let body = match head.first().and_then(|line| line.split(' ').nth(1)) {
        Some("/whoami") => json!({"you_sent": authorization}),
        _ => json!({"id": 7, "title": "The printer is on fire"}),
    };
    seen.send(authorization.to_owned())?;
    let body = body.to_string();
    Ok(write!(
        stream,
        "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
        body.len()
    )?)
}
