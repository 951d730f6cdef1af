//! The session protocol, from the client's end of a real socket.

use std::os::unix::net::UnixStream;

use channel::{Receiver, Sender};
use protocol::failure::Code;
use protocol::message::{Call, Hello, StreamFrame, ToBroker, ToVault};
use protocol::operation::{Action, HttpCall, Operation};
use protocol::session::{Client, FrontEnd, Open};

use crate::world::{AUTO, PROMPT, World};

struct Broker {
    to_vault: Sender<ToVault>,
    frames: Receiver<ToBroker>,
    hello: Hello,
}

/// Gives how the vault's side ended, once `play` has returned.
async fn session(world: &World, open: Open, play: impl AsyncFnOnce(Broker)) -> anyhow::Result<()> {
    let (vault, _desk) = world.vault();
    let (ours, theirs) = UnixStream::pair().unwrap();
    let playing = async {
        let (to_vault, mut frames) = channel::open(ours).unwrap();
        let Some(ToBroker::Hello(hello)) = frames.receive().await.unwrap() else { panic!("there was no greeting") };
        play(Broker { to_vault, frames, hello }).await;
    };
    tokio::join!(mcp_warden_vault::serve_session(&vault, open, vec![theirs.into()], std::future::pending()), playing).0
}

fn tools() -> Open {
    Open::for_client(Client::Broker(FrontEnd::Tools))
}

fn get(id: u64, within: Option<u64>) -> ToVault {
    let request = HttpCall { method: "GET".into(), path: "/a".into(), ..HttpCall::default() };
    let operation = Operation::Use { preset: "api".into(), action: Action::Http(Box::new(request)) };
    ToVault::Call(Box::new(Call { id, client: "test".into(), within, operation }))
}

impl Broker {
    async fn code_of(&mut self, frame: &ToVault) -> Option<Code> {
        self.to_vault.send(frame).unwrap();
        loop {
            if let ToBroker::Reply { reply, .. } = self.frames.receive().await.unwrap().unwrap() {
                return reply.err().map(|failure| failure.code);
            }
        }
    }
}

#[tokio::test]
async fn a_session_has_only_the_entries_and_operations_of_its_scope() {
    let world = World::with(AUTO);
    let narrowed = Open { only: Some(vec!["other".into()]), ..tools() };
    for (open, is_offered) in [(narrowed, false), (Open::for_client(Client::Broker(FrontEnd::Proxy)), true)] {
        let played = session(&world, open, async |mut broker| {
            assert_eq!(broker.hello.offer.presets.get().contains("api"), is_offered);
            assert_eq!(broker.code_of(&get(1, None)).await, Some(Code::Refused));
        });
        played.await.unwrap();
    }
    assert_eq!(world.rows(), ["refused err", "refused err"]);
}

#[tokio::test]
async fn a_broker_that_breaks_the_protocol_is_cut_off() {
    let stream = |frame| ToVault::Stream { id: 1, frame };
    let cases = [
        (vec![get(1, None), get(1, None)], "twice"),
        (vec![get(1, Some(7))], "has not opened"),
        (vec![ToVault::Connect { id: 1, entry: "api".into() }], "outside its scope"),
        (vec![get(1, None), stream(StreamFrame::Data { length: 0 })], "no room"),
        (vec![get(1, None), stream(StreamFrame::WindowUpdate { bytes: 1 })], "never sent"),
        (vec![stream(StreamFrame::Data { length: usize::MAX })], "over the limit"),
    ];
    // A call waits at its prompt, so its exchange is still open when the next frame comes.
    let world = World::with(PROMPT);
    for (frames, expected) in cases {
        let played = session(&world, tools(), async |mut broker| {
            for frame in &frames {
                broker.to_vault.send(frame).unwrap();
            }
            while broker.frames.receive().await.unwrap().is_some() {}
        });
        let error = played.await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert!(world.rows().iter().all(|row| row == "cancelled err"));
}

#[tokio::test]
async fn a_stream_frame_for_an_exchange_that_has_ended_is_dropped() {
    let played = session(&World::with(AUTO), tools(), async |mut broker| {
        let late = ToVault::Stream { id: 9, frame: StreamFrame::Data { length: 3 } };
        broker.to_vault.send_with_chunk(&late, vec![1, 2, 3]).unwrap();
        let list = Call { id: 1, client: "test".into(), within: None, operation: Operation::ListPresets };
        assert_eq!(broker.code_of(&ToVault::Call(Box::new(list))).await, None);
    })
    .await;
    played.unwrap();
}
