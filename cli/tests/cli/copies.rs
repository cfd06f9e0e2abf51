//! A copy of a cluster, started beside it, never touches it.

use std::path::Path;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::json;
use tempfile::TempDir;

use crate::harness::*;

/// A running server with a link and a webhook, and what that has been sent.
fn live() -> (Server, Mock<String>) {
    let live = Server::up(&[]).ready();
    let hook = Mock::start(String::new(), |taken, _, _, body| {
        *taken += body;
        StatusCode::NO_CONTENT.into_response()
    });
    live.tell(&format!("webhook add {}/", hook.url));
    live.api().create(json!({"url": "tel:live", "slug": "menu"}));
    (live, hook)
}

fn restored(data: &Path, flags: &[&str], before_restoring: impl FnOnce()) -> (TempDir, String) {
    let home = tempfile::tempdir().unwrap();
    let backed_up = run(atalho(home.path()).args(["backup", "kept.gz", "--data"]).arg(data));
    assert_eq!(backed_up.0, 0, "{}", backed_up.2);
    before_restoring();
    let (status, said, error) =
        run(atalho(home.path()).args(["restore", "kept.gz", "--data", "data"]).args(flags));
    assert_eq!(status, 0, "{error}");
    (home, said)
}

fn copy_folder(from: &Path) -> TempDir {
    let home = tempfile::tempdir().unwrap();
    assert_eq!(run(std::process::Command::new("cp").arg("-a").args([from, home.path()])).0, 0);
    home
}

/// Writes to both, for longer than it takes to fence a writer.
fn each_goes_its_own_way(live: &Server, copy: &Server) {
    copy.api().send("PATCH /v1/links/menu", json!({"url": "tel:copy"})).expect(200);
    let began = std::time::Instant::now();
    for round in (0..).take_while(|_| began.elapsed().as_secs() < 8) {
        for (server, url) in [(live, "tel:live"), (copy, "tel:copy")] {
            server.api().create(json!({"url": url, "slug": format!("both{round}")}));
        }
        for (server, url) in [(live, "302 tel:live"), (copy, "302 tel:copy")] {
            assert_eq!([server.leads("/menu"), server.leads(&format!("/both{round}"))], [url; 2]);
            assert!(server.is_ready() && server.metric("control_peers") == 0);
        }
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    let last = live.api().create(json!({"url": "tel:last"}));
    eventually("the audit trail goes on", || {
        live.api().call("GET /v1/audit").text.contains(last["id"].as_str().unwrap())
    });
}

fn sent_nothing_of_the_copy(hook: &Mock<String>) {
    eventually("the webhook goes on", || hook.state().contains("tel:last"));
    assert!(!hook.state().contains("tel:copy"));
}

#[test]
fn a_restore_beside_the_running_server_is_a_cluster_of_its_own() {
    let (live, hook) = live();
    let (home, said) = restored(&live.data(), &[], || ());
    let copy = Server::start(home, "up", &[]).ready();
    each_goes_its_own_way(&live, &copy);
    sent_nothing_of_the_copy(&hook);
    assert!(said.contains("a cluster of its own"), "{said}");
}

#[test]
fn a_restore_finds_the_original_although_it_has_moved_since_the_backup() {
    let (mut live, _hook) = live();
    let folder = live.data();
    let (_home, said) = restored(&folder, &[], || {
        live.terminate();
        std::fs::rename(&folder, folder.with_file_name("moved")).unwrap();
        live.restart_with("ATALHO_DATA", "moved");
    });
    assert!(said.contains("The original is running"), "{said}");
}

#[test]
fn a_copied_folder_is_a_cluster_of_its_own_also_if_the_original_has_restarted_since() {
    let (mut live, hook) = live();
    live.terminate();
    let home = copy_folder(&live.data());
    live.restart();
    let live = live.ready();
    let session = live.api().send("POST /v1/sessions", json!({})).expect(201)["token"].take();
    let copy = Server::start(home, "up", &[]).ready();
    each_goes_its_own_way(&live, &copy);
    sent_nothing_of_the_copy(&hook);
    assert!(copy.log().contains("is a copy"));
    assert_eq!(
        Api { key: session.as_str().unwrap().into(), ..copy.api() }.call("GET /v1/links").status,
        401
    );
}

#[test]
fn a_copy_that_starts_first_is_not_let_in_when_the_original_comes_back() {
    let (mut live, _hook) = live();
    // The copy goes on calling at this address.
    live.restart_with("ATALHO_PEER_LISTEN", &own_address().replace(":0", ":18084"));
    live.kill();
    let copy = Server::start(copy_folder(&live.data()), "up", &[]).ready();
    live.restart();
    each_goes_its_own_way(&live.ready(), &copy);
}

#[test]
fn a_drill_is_a_cluster_of_its_own_although_the_original_cannot_be_found() {
    let (live, hook) = live();
    let (home, said) =
        restored(&live.data(), &["--drill"], || live.signal(rustix::process::Signal::STOP));
    let copy = Server::start(home, "up", &[]).ready();
    live.signal(rustix::process::Signal::CONT);
    let live = live.ready();
    each_goes_its_own_way(&live, &copy);
    sent_nothing_of_the_copy(&hook);
    assert!(said.contains("a cluster of its own"), "{said}");
}
