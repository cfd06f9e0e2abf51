//! The file of clicks in backups, and backups once that file is damaged or lost.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::engines::comes_to;
use crate::harness::*;

/// A server with three clicks, and a backup of them in `nightly.gz`.
fn backed_up() -> Server {
    let up = Server::up(&["--public-url", "https://sho.example"]);
    up.api().create_numbered(0..2);
    up.redirects([0, 0, 1]);
    comes_to(&up.api(), 3);
    let (status, _, error) = back_up(&up);
    assert_eq!(status, 0, "{error}");
    up
}

fn back_up(up: &Server) -> (i32, String, String) {
    run(atalho(up.home.path()).args(["backup", "nightly.gz", "--data", "data"]))
}

/// The names of the backups in `home`, in order.
fn backups(home: &Path) -> Vec<String> {
    let names = fs::read_dir(home).unwrap().map(|entry| entry.unwrap().file_name());
    let names = names.map(|name| name.into_string().unwrap());
    let mut names = Vec::from_iter(names.filter(|name| name.starts_with("nightly.gz")));
    names.sort();
    names
}

#[test]
fn a_backup_has_the_clicks_and_no_key_of_visitors() {
    let mut up = Server::up(&["--public-url", "https://sho.example"]);
    let api = up.api();
    api.create_numbered(0..2);
    up.redirects([0, 0, 1]);
    comes_to(&api, 3);
    api.call("POST /v1/links/n1/erase").expect(200);
    let before = api.call("GET /v1/clicks").expect(200)["clicks"].take();
    let home = up.home.path().to_owned();
    let command = |words: &[&str]| {
        let (status, said, error) =
            run(atalho(&home).args(words).args(["--data", "data", "--json"]));
        assert_eq!(status, 0, "{error}");
        (serde_json::from_str::<Value>(&said).unwrap(), error)
    };
    let (summary, _) = command(&["backup", "backup.gz"]);
    assert!(
        summary["click_bytes"].as_u64() > Some(0) && summary["rows"]["visitor_keys"].is_null(),
        "{summary}"
    );
    assert_eq!(sqlite(&up.data().join("atalho.db"), "SELECT name FROM visitor_keys").len(), 2);
    up.redirects([0]);
    comes_to(&api, 3);

    up.kill();
    fs::remove_file(up.data().join("atalho.db")).unwrap();
    fs::remove_dir_all(up.data().join("clicks")).unwrap();
    let (_, notes) = command(&["restore", "backup.gz"]);
    assert!(notes.contains("the clicks that were here are now in"), "{notes}");
    up.restart();
    comes_to(&api, 2);
    assert_eq!(api.call("GET /v1/clicks").expect(200)["clicks"], before);
}

#[test]
fn while_the_clicks_are_damaged_the_links_are_backed_up_and_no_click_is_lost() {
    let mut up = backed_up();
    let (api, home, path) = (up.api(), up.home.path().to_owned(), up.data().join("clicks.db"));
    let read = |name: &str| fs::read(home.join(name)).unwrap();
    let whole = read("nightly.gz");
    up.kill();
    fs::remove_file(up.data().join("clicks.db-wal")).unwrap();
    fs::write(&path, [7; 9000]).unwrap();
    up.restart();
    eventually("it is ready", || up.is_ready());
    api.create_numbered(2..3);

    for _night in 0..2 {
        let (status, _, error) = back_up(&up);
        assert!(status == 1 && error.contains("clicks.db"), "{error}");
        assert!(error.contains("backed up, to nightly.gz.without-clicks"), "{error}");
        assert_eq!(backups(&home), ["nightly.gz", "nightly.gz.without-clicks"]);
        assert!(read("nightly.gz") == whole);
    }
    let check = ["restore", "nightly.gz.without-clicks", "--dry-run", "--json"];
    let summary: Value = serde_json::from_str(&run(atalho(&home).args(check)).1).unwrap();
    assert!(summary["rows"]["links"] == 3 && summary["click_bytes"] == 0, "{summary}");

    fs::rename(&path, home.join("damaged.db")).unwrap();
    comes_to(&api, 0);
    assert!(api.call("GET /v1/stats").expect(200)["lost_before"].is_string());
    let notes = [back_up(&up), back_up(&up)].map(|(status, _, notes)| (status, notes));
    let [_, kept] = &backups(&home)[..] else { panic!("{:?}", backups(&home)) };
    assert!(
        notes[0].0 == 0 && notes[0].1.contains(kept) && notes[1] == (0, "".into()),
        "{notes:?}"
    );
    assert!(read(kept) == whole);

    // The steps of docs/backups.md.
    api.call("POST /v1/links/n1/erase").expect(200);
    assert!(up.terminate().success());
    let (status, _, error) =
        run(atalho(&home).args(["restore", kept, "--drill", "--data", "drill"]));
    assert_eq!(status, 0, "{error}");
    for end in ["", "-wal", "-shm"] {
        drop(fs::remove_file(up.data().join(format!("clicks.db{end}"))));
    }
    fs::rename(home.join("drill/clicks.db"), &path).unwrap();
    up.restart();
    eventually("it is ready", || up.is_ready());
    api.call("POST /v1/links/n1/erase").expect(200);
    comes_to(&api, 2);
    up.redirects([2]);
    comes_to(&api, 3);
    assert_eq!(api.call("GET /v1/links/n0/stats").expect(200)["clicks"], 2);
    assert_eq!(api.call("GET /v1/stats").expect(200)["lost_before"], Value::Null);
}

#[test]
fn the_last_backup_with_clicks_is_kept_once_their_file_is_gone() {
    let mut up = backed_up();
    let home = up.home.path().to_owned();
    let whole = fs::read(home.join("nightly.gz")).unwrap();
    up.kill();
    fs::remove_file(up.data().join("clicks.db")).unwrap();
    assert_eq!([back_up(&up).0, back_up(&up).0], [0, 0]);
    up.restart();
    comes_to(&up.api(), 0);
    assert_eq!(back_up(&up).0, 0);
    let [_, kept] = &backups(&home)[..] else { panic!("{:?}", backups(&home)) };
    assert!(fs::read(home.join(kept)).unwrap() == whole);
}
