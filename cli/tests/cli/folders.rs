//! A data folder that has lost a part, holds a stranger's, or has no room.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::harness::*;

fn in_home(server: &Server, words: &str) -> (i32, String, String) {
    run(atalho(server.home.path()).args(words.split(' ')).env("ATALHO_DATA", "data"))
}

/// What `up` says in a folder in which it must not start.
fn refusal(server: &Server) -> String {
    let mut command = atalho(server.home.path());
    command.args([
        "up",
        "--data",
        "data",
        "--listen",
        ANY_PORT,
        "--api-listen",
        ANY_PORT,
        "--ops",
        ANY_PORT,
    ]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let began = std::time::Instant::now();
    eventually("it has ended", || {
        child.try_wait().unwrap().is_some() || began.elapsed().as_secs() > 20
    });
    child.kill().unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1), "it started");
    String::from_utf8(output.stderr).unwrap()
}

fn stopped_with_a_link() -> Server {
    let mut up = Server::up(&[]).ready();
    up.api().create(json!({"url": "tel:1", "slug": "menu"}));
    assert!(up.terminate().success());
    up
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn a_server_whose_store_is_gone_says_how_to_restore_it() {
    let mut up = stopped_with_a_link();
    assert_eq!(in_home(&up, "backup kept.gz").0, 0);
    for name in ["atalho.db", "atalho.db-wal", "atalho.db-shm"] {
        drop(fs::remove_file(up.data().join(name)));
    }
    let said = refusal(&up);
    assert!(said.contains("atalho.db") && said.contains("atalho restore"), "{said}");
    assert!(!up.data().join("atalho.db").exists());
    assert_eq!(in_home(&up, "restore kept.gz").0, 0);
    up.restart();
    assert_eq!(up.ready().leads("/menu"), "302 tel:1");
}

#[test]
fn a_part_of_another_cluster_is_named_and_left_as_it_is() {
    let (mut ours, theirs) = (stopped_with_a_link(), stopped_with_a_link());
    for (parts, named) in [
        (&["atalho.db"][..], "another cluster"),
        (&["control-replica"], "control-replica"),
        (&["manifest", "manifest.copy", "shards", "log"], "manifest"),
        (&["admin.key"], "admin.key"),
    ] {
        let swap = || {
            for part in parts {
                let (a, b, aside) = (
                    ours.data().join(part),
                    theirs.data().join(part),
                    ours.home.path().join("aside"),
                );
                [(&a, &aside), (&b, &a), (&aside, &b)]
                    .into_iter()
                    .for_each(|(from, to)| fs::rename(from, to).unwrap());
            }
        };
        swap();
        let said = refusal(&ours);
        assert!(said.contains(named), "{parts:?}: {said}");
        swap();
    }
    ours.restart();
    assert_eq!(ours.ready().leads("/menu"), "302 tel:1");
}

#[test]
fn a_restore_after_a_crash_keeps_the_newest_links_of_the_old_store() {
    let mut up = Server::up(&[]).ready();
    assert_eq!(in_home(&up, "backup kept.gz").0, 0);
    up.api().create(json!({"url": "tel:newest"}));
    up.kill();
    let old = up.home.path().join("old");
    fs::create_dir(&old).unwrap();
    fs::rename(up.data().join("atalho.db"), old.join("atalho.db")).unwrap();

    let (status, _, error) = in_home(&up, "restore kept.gz");
    assert_eq!(status, 0, "{error}");
    let mut entries = fs::read_dir(up.data()).unwrap().map(|entry| entry.unwrap().path());
    let kept = entries.find(|path| path.join("atalho.db-wal").exists()).expect("the log is gone");
    assert!(error.contains(kept.file_name().unwrap().to_str().unwrap()), "{error}");
    fs::rename(kept.join("atalho.db-wal"), old.join("atalho.db-wal")).unwrap();
    let targets = sqlite(&old.join("atalho.db"), "SELECT long_url FROM links");
    assert_eq!(targets, ["tel:newest"]);
}

#[test]
fn one_command_that_every_message_names_replaces_a_lost_admin_key() {
    let up = Server::up(&[]).ready();
    let api = format!("--api {}", up.url("api"));
    fs::remove_file(up.data().join("admin.key")).unwrap();
    for command in ["link list", "status", "key create --owner admin --role admin"] {
        let (status, _, error) = in_home(&up, &format!("{command} {api}"));
        assert!(status != 0 && error.contains("atalho key recover"), "{command}: {error}");
    }
    assert_eq!(in_home(&up, "key recover").0, 0);
    assert_eq!(mode(&up.data().join("admin.key")), 0o600);
    eventually("the new key works", || in_home(&up, &format!("status {api}")).0 == 0);
}

#[test]
fn a_nightly_backup_replaces_the_last_unless_it_fails() {
    let (up, stranger) = (Server::up(&[]).ready(), stopped_with_a_link());
    for night in 1..=3 {
        up.api().create(json!({"url": "tel:1"}));
        let (status, said, error) = in_home(&up, "backup nightly.gz --json");
        assert!(status == 0 && said.contains(&format!(r#""links":{night}"#)), "{said}{error}");
    }
    let path = up.home.path().join("nightly.gz");
    let last_good = fs::read(&path).unwrap();
    // Files may grow to 512 bytes.
    let script = format!(
        "trap '' XFSZ; ulimit -f 1; exec {} backup nightly.gz --data data",
        env!("CARGO_BIN_EXE_atalho")
    );
    assert_eq!(run(Command::new("sh").args(["-c", &script]).current_dir(up.home.path())).0, 1);
    let (status, _, error) = in_home(&stranger, &format!("backup {}", path.display()));
    assert!(status == 1 && error.contains("another cluster"), "{error}");
    assert!(fs::read(&path).unwrap() == last_good);
}

#[test]
fn every_file_that_can_hold_a_secret_is_for_its_owner_alone() {
    let up = Server::up(&["--access-log-file", "access.log"]).ready();
    let home = up.home.path();
    fs::write(
        home.join("in.csv"),
        "slug,url,password\nbad,javascript:1,hunter2\nok,tel:1,hunter2\n",
    )
    .unwrap();
    let script = "umask 022; atalho import in.csv --rejected rejected.csv; set -e
        atalho key create --owner fleet --role node >node.key
        atalho export >export.jsonl
        atalho webhook add http://127.0.78.1:9/ >webhook.secret
        atalho backup - >piped.gz
        atalho backup named.gz";
    let mut shell = Command::new("sh");
    let program = format!("atalho() {{ {} \"$@\"; }}\n{script}", env!("CARGO_BIN_EXE_atalho"));
    shell.args(["-c", &program]).env_clear().current_dir(home);
    let (status, _, error) = run(shell.env("ATALHO_DATA", "data").env("ATALHO_API", up.url("api")));
    assert_eq!(status, 0, "{error}");
    assert!(fs::read_to_string(home.join("rejected.csv")).unwrap().contains("hunter2"));
    for name in "rejected.csv node.key export.jsonl webhook.secret piped.gz named.gz access.log \
        data/admin.key data/atalho.db data/atalho.db-wal"
        .split_whitespace()
    {
        assert_eq!(mode(&home.join(name)), 0o600, "{name}");
    }
    assert_eq!(mode(&up.data()), 0o700);
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn on_a_full_disk_a_server_starts_and_redirects_and_takes_writes_once_there_is_room() {
    for stop in [Server::kill, |server: &mut Server| _ = server.terminate()] {
        let home = tempfile::tempdir().unwrap();
        let data = home.path().join("data");
        fs::create_dir(&data).unwrap();
        let mount = Mount::at(&data, "16m");
        let mut up = Server::start(home, "up", &[]).ready();
        // It must go before the server's folder does.
        let _mount = mount;
        up.api().create_numbered(0..50);
        stop(&mut up);
        fs::write(data.join("filler"), vec![1; 16 << 20]).unwrap_err();

        up.restart();
        assert_eq!(up.redirects(0..50), 50);
        let refused = || up.api().send("POST /v1/links", json!({"url": "tel:1"}));
        eventually("writes are refused", || refused().status == 503);
        let (refusal, readiness) = (refused().text, up.ops("/readyz"));
        assert!(refusal.contains("disk"), "{refusal}");
        assert!(readiness.status == 503 && readiness.text.contains("disk"), "{readiness:?}");

        fs::remove_file(data.join("filler")).unwrap();
        let up = up.ready();
        up.api().create_numbered(50..60);
        eventually("the node has caught up", || up.leads("/n59") != "404");
        assert_eq!(up.redirects(0..60), 60);
    }
}

#[test]
#[ignore = "needs root, to give files away"]
fn a_store_that_root_restores_belongs_to_the_owner_of_its_folder() {
    use std::os::unix::fs::{MetadataExt, chown};
    const NOBODY: u32 = 65_534;
    let mut control = Server::control(&[]);
    assert!(control.terminate().success());
    let (home, restored) = (control.home.path(), control.home.path().join("restored"));
    fs::create_dir(&restored).unwrap();
    chown(&restored, Some(NOBODY), None).unwrap();
    for [verb, data] in [["backup", "data"], ["restore", "restored"]] {
        let (status, _, error) = run(atalho(home).args([verb, "all.gz", "--data", data]));
        assert_eq!(status, 0, "{error}");
    }
    assert!(restored.join("atalho.db").exists());
    for file in fs::read_dir(restored).unwrap().map(Result::unwrap) {
        assert_eq!(file.metadata().unwrap().uid(), NOBODY, "{file:?}");
    }
}
