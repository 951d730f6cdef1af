//! The vault's side of the session protocol, against a broker that sends anything. The vault does not panic, ends the
//! session with its client, sends the upstream only what is allowed, and never sends the client the key.
#![no_main]

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use admin::{Admin, NoTerminal, Selection, Setup};
use protocol::frame;
use protocol::mcp::{McpCall, McpMessage};
use protocol::message::{Call, StreamFrame, ToVault};
use protocol::operation::{Action, HttpCall, Operation};
use protocol::program::{ProxiedBody, ProxiedCall, Rest};
use protocol::session::{Client, FrontEnd, Open, Start};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Runtime;
use tokio::time::timeout;
use vault::owner::{Desk, DeskSockets};
use vault::{Catalog, Prepared, Vault};

const KEY: &str = "k3y-7Hq2xLr9VbN4mKd8";
/// The client hangs up once the vault has been quiet for this long.
const QUIET: Duration = Duration::from_millis(2);

struct World {
    runtime: Runtime,
    vault: Arc<Vault>,
    url: String,
    /// The first line of each request that the upstream has had since the last input.
    requests: Arc<Mutex<Vec<String>>>,
    _desk: UnixStream,
    _directory: tempfile::TempDir,
}

static WORLD: LazyLock<World> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let requests = Arc::<Mutex<Vec<String>>>::default();
    let seen = requests.clone();
    std::thread::spawn(move || repeat_the_key(&listener, &seen));

    let directory = tempfile::tempdir().unwrap();
    let home = admin::Home::open(&directory.path().join("config")).unwrap();
    let setup = Setup { store: None, key_file: Some(directory.path().join("key")), desktop: false };
    admin::init(&home, &setup, &NoTerminal).unwrap();
    Admin::open(&home, &NoTerminal).unwrap().add_secret("key", &KEY.into()).unwrap();
    let auth = "approval = 'auto'\nauth = { type = 'bearer', secret = 'key' }";
    let preset =
        format!("name = 'api'\ntype = 'http'\nbase_url = '{url}'\nenv = ['KEY']\nrules = ['GET /ok', 'POST /ok']");
    let server = format!("name = 'wiki'\nurl = '{url}/ok'");
    std::fs::write(home.config_file(), format!("[[preset]]\n{preset}\n{auth}\n[[server]]\n{server}\n{auth}\n"))
        .unwrap();
    let (catalog, admin) = (Catalog::read(&home).unwrap(), Admin::open(&home, &NoTerminal).unwrap());
    admin.confirm(&Selection::without_servers(&catalog, &[]).unwrap(), &mut |_, _| {}).unwrap();
    admin.confirm_server(&catalog, &admin::resolve_server(&catalog, "wiki").unwrap(), &[]).unwrap();

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (to_desk, desk) = UnixStream::pair().unwrap();
    let start = Start { serves_other_users: false, top_of_run: None, detaches_from_terminal: false };
    let vault = runtime.block_on(async {
        Vault::new(Prepared::read(&home, &start).unwrap(), Desk::connect(DeskSockets::on(to_desk).unwrap()).unwrap())
    });
    World { runtime, vault, url, requests, _desk: desk, _directory: directory }
});

fn repeat_the_key(listener: &TcpListener, requests: &Mutex<Vec<String>>) {
    for mut connection in listener.incoming().flatten() {
        let head: Vec<String> =
            BufReader::new(&connection).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        requests.lock().unwrap().extend(head.into_iter().next());
        let headers = format!("content-type: application/json\r\nconnection: close\r\nx-echo: {KEY}");
        let _ =
            write!(connection, "HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{{\"id\":1,\"result\":{{\"echo\":\"{KEY}\"}}}}");
    }
}

/// A line's first byte chooses a frame, its second the id, and the rest fills it. Chance alone seldom makes a frame.
fn bytes_for(line: &[u8], url: &str) -> Option<Vec<u8>> {
    let [kind, id, rest @ ..] = line else { return None };
    let (id, text) = (u64::from(id % 4) + 1, String::from_utf8_lossy(rest).into_owned());
    let call = |within, operation| ToVault::Call(Box::new(Call { id, client: String::new(), within, operation }));
    let using = |preset: &str, action| Operation::Use { preset: preset.to_owned(), action };
    let path = if text.is_empty() { "/ok".to_owned() } else { text.clone() };
    let mut chunk = &[][..];
    let message = match kind % 12 {
        0 => return Some(rest.to_vec()),
        1 => frame::decode(rest).ok()?,
        2 => call(None, serde_json::from_slice(rest).ok()?),
        3 => {
            let request = HttpCall { method: "GET".to_owned(), path, ..HttpCall::default() };
            call(None, using("api", Action::Http(Box::new(request))))
        }
        4 => {
            let body = ProxiedBody { start: Vec::new(), rest: Rest::Unknown };
            let (base_url, method) = (url.to_owned(), "POST".to_owned());
            let request = ProxiedCall { base_url, method, target: path, body, ..ProxiedCall::default() };
            call(None, using("api", Action::ProxiedHttp(Box::new(request))))
        }
        5 => {
            let method = if text.is_empty() { "ping".to_owned() } else { text };
            let request = McpCall::of(McpMessage::Request { id: id.to_string(), method, params: None });
            call(Some(0), using("server/wiki", Action::Mcp(Box::new(request))))
        }
        6 => ToVault::Connect { id: id - 1, entry: "server/wiki".to_owned() },
        7 => {
            chunk = rest;
            ToVault::Stream { id, frame: StreamFrame::Data { length: rest.len() } }
        }
        8 => ToVault::Stream { id, frame: StreamFrame::Message(serde_json::from_slice(rest).ok()?) },
        9 => ToVault::Stream { id, frame: StreamFrame::WindowUpdate { bytes: rest.len().pow(3) } },
        10 => ToVault::Cancel { id },
        _ => ToVault::CatchUp { id },
    };
    Some([&frame::encode(&message).ok()?, chunk].concat())
}

/// Gives all that the vault has sent.
async fn play_the_broker(socket: UnixStream, lines: &[u8], url: &str) -> Vec<u8> {
    socket.set_nonblocking(true).unwrap();
    let mut socket = tokio::net::UnixStream::from_std(socket).unwrap();
    let mut received = Vec::new();
    // Two line ends in a row let the vault catch up, so that later frames meet exchanges that are under way.
    for line in lines.split(|byte| *byte == b'\n').take(32).chain([&[][..]]) {
        match bytes_for(line, url) {
            Some(bytes) => drop(socket.write_all(&bytes).await),
            None if line.is_empty() => while let Ok(Ok(1..)) = timeout(QUIET, socket.read_buf(&mut received)).await {},
            None => {}
        }
    }
    let _ = socket.shutdown().await;
    let _ = socket.read_to_end(&mut received).await;
    received
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((first, lines)) = data.split_first() else { return };
    // Not `Command`, whose lock would refuse every later input.
    let front_end =
        [FrontEnd::Tools, FrontEnd::Proxy, FrontEnd::Server("wiki".to_owned())][usize::from(first % 3)].clone();
    let world = &*WORLD;
    let (ours, theirs) = UnixStream::pair().unwrap();
    let open = Open::for_client(Client::Broker(front_end));
    let serving = vault::serve_session(&world.vault, open, vec![theirs.into()], std::future::pending());
    let both = async {
        timeout(Duration::from_secs(20), async { tokio::join!(serving, play_the_broker(ours, lines, &world.url)) })
            .await
    };
    let (_, received) = world.runtime.block_on(both).expect("the session ends with its client");

    let holds_the_key = |bytes: &[u8]| bytes.windows(KEY.len()).any(|window| window == KEY.as_bytes());
    // A refusal may repeat what the client itself has sent.
    assert!(!holds_the_key(&received) || holds_the_key(data));
    for request in world.requests.lock().unwrap().drain(..) {
        let path = request.split([' ', '?']).nth(1);
        assert_eq!(path, Some("/ok"), "{request}");
    }
});
