use mcp_warden_vault::{Authority, Subject};
use protocol::failure::Code;

use crate::world::{AUTO, World};

#[tokio::test]
async fn a_permit_exists_only_once_its_call_is_on_record() {
    let world = World::with(AUTO);
    let agent = world.agent().await;
    let mut gate = agent.gate();
    let permit = agent.authorize(&mut gate, "/a").await.unwrap();
    assert_eq!(permit.authority(), Authority::Seal);
    assert_eq!(world.rows(), ["auto open"]);
    drop(gate);
    assert_eq!(world.rows(), ["auto err"]);
}

#[tokio::test]
async fn no_call_passes_while_the_log_cannot_be_written() {
    let world = World::with(AUTO);
    let agent = world.agent().await;
    let full = "CREATE TRIGGER full BEFORE INSERT ON records BEGIN SELECT raise(FAIL, 'the disk is full'); END";
    world.log().execute_batch(full).unwrap();
    assert_eq!(agent.get("/a").await.unwrap_err().code, Code::Fault);
}

#[tokio::test]
async fn a_session_that_saw_the_lock_stays_locked() {
    let world = World::with(AUTO);
    let agent = world.agent().await;
    world.lock().await;
    assert!(agent.get("/a").await.unwrap_err().reason.contains("is locked since"));
    assert!(world.admin().unlock().unwrap());
    assert_eq!(agent.get("/a").await.unwrap_err().code, Code::Refused);
    assert_eq!(world.agent().await.get("/a").await.unwrap(), Authority::Seal);
}

#[tokio::test]
async fn the_lock_and_a_revocation_each_end_a_call_under_way() {
    for is_lock in [true, false] {
        let world = World::with(AUTO);
        let agent = world.agent().await;
        let mut gate = agent.gate();
        let permit = agent.authorize(&mut gate, "/a").await.unwrap();
        let waiting = async move { permit.clearance().guard(std::future::pending::<anyhow::Result<()>>()).await };
        let ending = async { if is_lock { world.lock().await } else { world.revoke().await } };
        let (ended, ()) = tokio::join!(tokio::time::timeout(std::time::Duration::from_secs(10), waiting), ending);
        assert!(ended.unwrap().unwrap_err().to_string().contains("this call was ended"));
        assert_eq!(agent.get("/a").await.unwrap_err().code, Code::Refused);
    }
}

#[tokio::test]
async fn a_rate_limit_counts_the_calls_of_all_sessions() {
    let world = World::with(&format!("{AUTO}\nrate_limit = '2/hour'"));
    assert!(world.agent().await.get("/a").await.is_ok() && world.agent().await.get("/a").await.is_ok());
    assert!(world.agent().await.get("/a").await.unwrap_err().reason.contains("rate limit"));
    assert_eq!(world.rows(), ["auto ok", "auto ok", "refused err"]);
}

#[tokio::test]
async fn a_secret_that_no_preset_uses_is_not_even_asked_about() {
    let world = World::with(AUTO);
    let passed = world.agent().await.gate().authorize(Subject::Reveal { name: "internal/root" }).await;
    assert_eq!(passed.err().unwrap().code, Code::Refused);
}
