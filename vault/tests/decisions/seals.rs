use admin::Edited;
use mcp_warden_vault::Authority;
use protocol::failure::Code;
use protocol::prompt::Choice;
use state::lock::Narrowing;

use crate::world::{AUTO, PROMPT, World};

fn is_sealed(world: &World) -> bool {
    world.admin().seal_checker().unwrap()(&world.preset())
}

#[tokio::test]
async fn auto_asks_once_the_preset_has_changed() {
    let world = World::with(AUTO);
    world.write_preset(&format!("# A comment changes nothing.\n{AUTO}"));
    assert_eq!(world.agent().await.get("/a").await.unwrap(), Authority::Seal);
    world.write_preset(&format!("{AUTO}\nallowed_headers = ['x-extra']"));
    assert_eq!(world.answered(&world.agent().await, "/a", Choice::Deny).await.unwrap_err().code, Code::Denied);
}

#[test]
fn a_seal_passes_only_to_a_version_that_allows_no_more() {
    for (from, to, passes) in [(AUTO, "approval = 'prompt'", true), (PROMPT, AUTO, false)] {
        let world = World::with(from);
        let before = world.preset();
        world.write_preset(to);
        let catalog = mcp_warden_vault::Catalog::read(&world.home).unwrap();
        let edited = Edited { before: &before, after: &world.preset(), catalog: &catalog };
        admin::narrow(
            &world.home,
            Some(&world.admin()),
            &policy::EntryId::preset("api"),
            Narrowing::Tighten,
            Some(edited),
        )
        .unwrap();
        assert_eq!(is_sealed(&world), passes);
    }
}

#[tokio::test]
async fn restoring_the_file_brings_no_seal_back() {
    let world = World::with(AUTO);
    let backup = std::fs::read(world.home.state("seals.json")).unwrap();
    world.revoke().await;
    std::fs::write(world.home.state("seals.json"), backup).unwrap();
    assert!(!is_sealed(&world));
}

#[test]
fn another_directorys_seal_does_not_hold() {
    let [world, other] = [World::with(AUTO), World::with(AUTO)];
    assert!(is_sealed(&world));
    std::fs::copy(other.home.state("seals.json"), world.home.state("seals.json")).unwrap();
    assert!(!is_sealed(&world));
}
