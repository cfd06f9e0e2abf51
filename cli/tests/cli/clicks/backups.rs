//! The file of clicks in backups, and backups once that file is damaged or lost.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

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

/// Runs a command on its data folder.
fn beside(up: &Server, words: &str) -> (i32, String, String) {
    run(atalho(up.home.path()).args(words.split(' ')).args(["--data", "data"]))
}

fn back_up(up: &Server) -> (i32, String, String) {
    beside(up, "backup nightly.gz")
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
    let piped = atalho(&home).args(["backup", "-", "--data", "data"]).output().unwrap();
    fs::write(home.join("piped.gz"), piped.stdout).unwrap();
    let (status, said, _) = beside(&up, "restore piped.gz --dry-run");
    assert!(!piped.status.success() && status == 0 && said.contains("has no clicks"), "{said}");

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
}

#[test]
fn the_last_backup_with_clicks_is_kept_once_their_file_is_gone_or_empty() {
    for (is_emptied, command) in [(false, "backup nightly.gz --force"), (true, "backup nightly.gz")]
    {
        let mut up = backed_up();
        let (home, path) = (up.home.path().to_owned(), up.data().join("clicks.db"));
        let whole = fs::read(home.join("nightly.gz")).unwrap();
        up.kill();
        if is_emptied { fs::write(&path, []) } else { fs::remove_file(&path) }.unwrap();
        assert_eq!([beside(&up, command).0, beside(&up, command).0], [0, 0]);
        up.restart();
        comes_to(&up.api(), 0);
        assert!(up.api().call("GET /v1/stats").expect(200)["lost_before"].is_string());
        assert_eq!(beside(&up, command).0, 0);
        let [_, kept] = &backups(&home)[..] else { panic!("{:?}", backups(&home)) };
        assert!(fs::read(home.join(kept)).unwrap() == whole);
    }
}

#[test]
fn a_file_of_clicks_that_is_moved_from_under_the_server_has_its_clicks_and_a_new_one_the_rest() {
    let mut up = backed_up();
    let (api, path, moved) = (up.api(), up.data().join("clicks.db"), up.data().join("moved.db"));
    // The catalogue takes this one a moment later, and so in the new file.
    api.create_numbered(2..3);
    fs::rename(&path, &moved).unwrap();
    up.redirects([0]);
    comes_to(&api, 1);
    assert!(up.log().contains("has been moved, emptied or replaced"));
    assert!(api.call("GET /v1/stats").expect(200)["lost_before"].is_string());

    assert!(up.terminate().success());
    for end in ["-wal", "-shm"] {
        drop(fs::remove_file(up.data().join(format!("clicks.db{end}"))));
    }
    fs::rename(moved, path).unwrap();
    up.restart();
    comes_to(&api, 3);
}

#[test]
fn the_clicks_alone_are_restored_without_those_of_links_that_were_erased_since() {
    let mut up = backed_up();
    let (api, path) = (up.api(), up.data().join("clicks.db"));
    api.call("POST /v1/links/n1/erase").expect(200);
    api.send("POST /v1/links", json!({"slug": "n1", "url": "https://example.com/next"}))
        .expect(201);
    eventually("it is erased", || up.tell("audit").contains("link.erased"));
    let refusal = |up: &Server, file: &str| {
        let (status, _, error) = beside(up, &format!("restore {file} --clicks-only"));
        assert_eq!(status, 1, "{error}");
        error
    };
    assert!(refusal(&up, "nightly.gz").contains("stop it first"));
    assert!(up.terminate().success());
    // As when the erasure has long been finished.
    let finish = "DELETE FROM queues WHERE list LIKE '%erasures%' RETURNING list";
    assert!(!sqlite(&up.data().join("atalho.db"), finish).is_empty());
    fs::remove_file(&path).unwrap();
    assert_eq!(beside(&up, "backup bare.gz").0, 0);
    assert!(refusal(&up, "bare.gz").contains("it has no clicks"));
    let other = backed_up();
    let foreign = other.home.path().join("nightly.gz");
    assert!(refusal(&up, foreign.to_str().unwrap()).contains("of another cluster"));

    let (status, _, error) = beside(&up, "restore nightly.gz --clicks-only");
    assert_eq!(status, 0, "{error}");
    up.restart();
    comes_to(&api, 2);
    eventually("it is ready", || up.is_ready());
    assert_eq!(up.leads("/n1"), "302 https://example.com/next");
    comes_to(&api, 3);
    let listed = up.tell("clicks --json");
    assert!(listed.contains(&target(0)) && !listed.contains(&target(1)), "{listed}");
    assert_eq!(api.call("GET /v1/stats").expect(200)["lost_before"], Value::Null);
}
