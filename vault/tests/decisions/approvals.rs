use mcp_warden_vault::{Authority, Yes};
use protocol::failure::Code;
use protocol::prompt::Choice;

use crate::world::{PROMPT, World};

#[tokio::test]
async fn a_yes_covers_one_call() {
    let world = World::with(PROMPT);
    let agent = world.agent().await;
    assert_eq!(world.answered(&agent, "/a", Choice::Approve).await.unwrap(), Authority::Owner(Yes::Once));
    assert_eq!(world.answered(&agent, "/a", Choice::Deny).await.unwrap_err().code, Code::Denied);
    assert_eq!(world.rows(), ["approved ok", "denied err"]);
}

#[tokio::test]
async fn a_window_covers_its_own_session_until_a_lock() {
    let world = World::with(PROMPT);
    let agent = world.agent().await;
    world.answered(&agent, "/a", Choice::Window).await.unwrap();
    assert!(matches!(agent.get("/b").await.unwrap(), Authority::Window { .. }));
    assert!(world.answered(&world.agent().await, "/b", Choice::Deny).await.is_err());
    world.lock().await;
    world.admin().unlock().unwrap();
    assert!(world.answered(&agent, "/b", Choice::Deny).await.is_err());
}

#[tokio::test]
async fn a_window_that_was_not_offered_is_a_no() {
    let world = World::with("approval = 'prompt'");
    assert_eq!(world.answered(&world.agent().await, "/a", Choice::Window).await.unwrap_err().code, Code::Denied);
}

#[tokio::test]
async fn a_yes_does_not_outlive_a_lock_or_a_revocation() {
    for is_lock in [true, false] {
        let world = World::with(PROMPT);
        let agent = world.agent().await;
        // Nothing is awaited between these, so the call finds the yes and its end together.
        let owner = async {
            let prompt = world.next_prompt().await;
            world.answer(&prompt, Choice::Approve);
            if is_lock {
                admin::lock(&world.home, "", "owner").unwrap();
                world.admin().unlock().unwrap();
            } else {
                admin::narrow(&world.home, None, &policy::EntryId::preset("api"), state::lock::Narrowing::Revoke, None)
                    .unwrap();
            }
        };
        let (passed, ()) = tokio::join!(agent.get("/a"), owner);
        assert_eq!(passed.unwrap_err().code, Code::Refused);
    }
}

#[tokio::test]
async fn a_late_yes_counts_for_the_identical_call_alone() {
    let world = World::with(&format!("{PROMPT}\n[approval]\nwait_seconds = 1"));
    let agent = world.agent().await;
    assert_eq!(agent.get("/a").await.unwrap_err().code, Code::Pending);
    world.answer(&world.next_prompt().await, Choice::Approve);
    assert_eq!(agent.get("/b").await.unwrap_err().code, Code::Pending);
    assert_eq!(agent.get("/a").await.unwrap(), Authority::Owner(Yes::Once));
}

#[tokio::test]
async fn a_flood_of_denied_calls_stops_prompting() {
    let world = World::with(PROMPT);
    let agent = world.agent().await;
    for _ in 0..10 {
        world.answered(&agent, "/a", Choice::Deny).await.unwrap_err();
    }
    assert!(agent.get("/a").await.unwrap_err().reason.contains("got no approval"));
}
