//! An erased link leaves no trace in a backup, and soon none in any file.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use atalho_store::bytes_in;
use serde_json::{Value, json};

use crate::harness::*;

/// It is in every text that must go.
const MARK: &str = "qzsecretqz";

fn backup_of(server: &Server) -> String {
    let output =
        atalho(server.home.path()).args(["backup", "-", "--data", "data"]).output().unwrap();
    let mut text = String::new();
    flate2::read::GzDecoder::new(&output.stdout[..]).read_to_string(&mut text).unwrap();
    let packed = text.lines().filter_map(|line| {
        bytes_in(&serde_json::from_str::<Value>(line).unwrap()["row"][1]["packed"])
    });
    let unpacked = String::from_iter(packed.map(|bytes| unpack(&bytes)));
    text + &unpacked
}

/// A store's has its compressed rows too.
fn text_of(path: &Path) -> String {
    let mut text = String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    if path.ends_with("atalho.db") {
        text.extend(["log_entries", "events"].map(|table| unpacked(path, table)));
    }
    text
}

pub(crate) fn files_with(text: &str, path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => {
            entries.flatten().flat_map(|entry| files_with(text, &entry.path())).collect()
        }
        Err(_) if text_of(path).contains(text) => {
            vec![path.into()]
        }
        Err(_) => Vec::new(),
    }
}

#[test]
fn nothing_is_left_of_an_erased_link() {
    let mut up = Server::up(&[]).ready();
    let (api, node) = (up.api(), up.node(&[]).ready());
    api.create_numbered(0..300);
    let secret = |name: &str| format!("{MARK}-{name}");
    api.create(json!({"slug": "gone", "url": format!("tel:{}", secret("earlier")), "tags": [secret("earlier-tag")], "owner": "former"}));
    api.send("PATCH /v1/links/gone", json!({"tags": [secret("earlier-edit")]})).expect(200);
    api.call("DELETE /v1/links/gone").expect(204);
    // The next link of the slug is in another stripe of each list.
    std::thread::sleep(std::time::Duration::from_millis(150));
    api.create(json!({
        "slug": "gone", "url": format!("tel:{}", secret("first")), "title": secret("title"),
        "tags": [secret("old-tag"), "shared"], "metadata": {"note": secret("note")}, "owner": "former",
    }));
    api.create(json!({"slug": "stays", "url": "tel:stays", "tags": ["shared"]}));
    up.visit("/gone");
    api.stats_with("/v1/links/gone/stats", [1, 0]);
    let edit = json!({"url": format!("tel:{}", secret("second")), "tags": [secret("new-tag")], "owner": "admin"});
    api.with(("Idempotency-Key", "once"), "PATCH /v1/links/gone", edit).expect(200);
    fs::write(
        up.home.path().join("in.csv"),
        format!("slug,url\ngone,tel:{}\n", secret("imported")),
    )
    .unwrap();
    up.tell("import in.csv --update");
    api.create_numbered(300..600);
    assert!(backup_of(&up).contains(MARK) && !files_with(MARK, &node.data()).is_empty());

    up.tell("link erase gone");
    let backup = backup_of(&up);
    assert_eq!(backup.lines().find(|line| line.contains(MARK)), None);
    assert!(backup.contains("tel:stays"));

    // The work is not lost with the process.
    up.restart();
    eventually("no file has it", || {
        [&up, &node].iter().all(|server| files_with(MARK, &server.data()).is_empty())
    });
    let index =
        sqlite(&up.data().join("atalho.db"), "SELECT list FROM link_index WHERE short_id = 'gone'");
    assert!(!index.concat().contains("former"), "{index:?}");
    assert_eq!((node.redirects(0..600), node.leads("/gone")), (600, "410".into()));
    assert_eq!(api.slugs("tag=shared"), ["stays"]);
}
