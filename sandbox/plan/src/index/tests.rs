//! The index against real directories.

use std::fs;
use std::time::Duration;

use super::*;
use crate::testing::TestHome;

fn project() -> TestHome {
    let home = TestHome::new();
    for file in ["kept/x", "outside/.env", "shop/.env", "shop/main.rs", "shop/a/b/server.key", "shop/c/HEAD"] {
        home.write(file, "");
    }
    std::os::unix::fs::symlink(home.path("outside"), home.path("shop/link")).unwrap();
    // Until then, the directories' times are too fresh to trust.
    std::thread::sleep(Duration::from_millis(50));
    home
}

fn open(home: &TestHome) -> Index {
    Index::open(&[home.path("shop/a"), home.path("shop")], Some(&home.path("kept")))
}

fn notable(home: &TestHome, index: &Index) -> String {
    let paths = index.entries().filter(|(.., kind)| *kind != Kind::Directory).map(|(above, name, _)| above.join(name));
    let mut paths: Vec<_> =
        paths.map(|path| path.strip_prefix(home.path("shop")).unwrap().display().to_string()).collect();
    paths.sort();
    paths.join(" ")
}

#[test]
fn only_changed_directories_are_listed_again() {
    let home = project();
    open(&home);
    let mut index = open(&home);
    assert_eq!(notable(&home, &index), ".env a/b/server.key c/HEAD link");
    assert_eq!(index.refresh(), Vec::<PathBuf>::new());

    home.write("shop/a/b/new/.envrc", "");
    let mut changed = index.refresh();
    changed.sort();
    assert_eq!(changed, [home.path("shop/a/b"), home.path("shop/a/b/new")]);
    assert_eq!(index.named(&[".envrc"]), [home.path("shop/a/b/new/.envrc")]);
}

#[test]
fn a_change_right_after_a_listing_is_seen() {
    let home = project();
    let mut index = open(&home);
    for count in 1..200 {
        home.write(&format!("shop/c/.{count}"), "");
        index.refresh();
        assert_eq!(index.entries().filter(|(above, ..)| above.ends_with("c")).count(), count + 1);
    }
}

#[test]
fn directories_that_change_places_are_seen() {
    let home = project();
    open(&home);
    for (from, to) in [("a", "spare"), ("c", "a"), ("spare", "c")] {
        fs::rename(home.path("shop").join(from), home.path("shop").join(to)).unwrap();
    }
    assert_eq!(notable(&home, &open(&home)), ".env a/HEAD c/b/server.key link");
}

#[test]
fn a_damaged_file_is_made_anew() {
    let home = project();
    let file = open(&home).file.unwrap();
    let whole = fs::read(&file).unwrap();
    for end in 0..whole.len() {
        fs::write(&file, &whole[..end]).unwrap();
        assert_eq!(notable(&home, &open(&home)), ".env a/b/server.key c/HEAD link");
    }
}

#[test]
fn a_change_among_thousands_of_directories_is_seen() {
    let home = project();
    for number in 0..3200 {
        fs::create_dir_all(home.path(&format!("shop/many/{}/{}", number / 40, number % 40))).unwrap();
    }
    std::thread::sleep(Duration::from_millis(50));
    let mut index = open(&home);
    assert_eq!(index.refresh(), Vec::<PathBuf>::new());

    home.write("shop/many/77/39/.envrc", "");
    assert_eq!(index.refresh(), [home.path("shop/many/77/39")]);
    assert_eq!(open(&home).named(&[".envrc"]), [home.path("shop/many/77/39/.envrc")]);
}
