use crate::world::{AUTO, World};

#[tokio::test]
async fn every_kind_of_tampering_is_found() {
    for tampering in [
        "UPDATE records SET summary = 'other' WHERE seq = 4",
        "DELETE FROM records WHERE seq = 4",
        "DELETE FROM records WHERE seq = (SELECT max(seq) FROM records)",
        "UPDATE records SET mac = NULL WHERE seq = 4",
        "UPDATE records SET mac = zeroblob(32) WHERE seq = 4",
        "DELETE FROM head",
    ] {
        let world = World::with(AUTO);
        world.agent().await.get("/a").await.unwrap();
        assert_eq!(world.admin().verify_log().unwrap().problem, None);
        assert_eq!(world.log().execute(tampering, []).unwrap(), 1);
        assert!(world.admin().verify_log().unwrap().problem.is_some(), "{tampering}");
    }
}

#[tokio::test]
async fn a_lock_has_no_mac_until_the_next_record_covers_it() {
    let world = World::with(AUTO);
    world.lock().await;
    assert_eq!(world.admin().verify_log().unwrap().uncovered, 1);
    world.agent().await.get("/a").await.unwrap_err();
    let verdict = world.admin().verify_log().unwrap();
    assert_eq!((verdict.uncovered, verdict.problem), (0, None));
    world.log().execute("DELETE FROM records WHERE action = 'lock'", []).unwrap();
    assert!(world.admin().lock_in_force().unwrap().is_some());
}

#[tokio::test]
async fn a_log_that_went_missing_means_locked() {
    let world = World::with(AUTO);
    std::fs::remove_file(state::audit::path(&world.home)).unwrap();
    assert!(world.agent().await.get("/a").await.unwrap_err().reason.contains("went missing"));
}
