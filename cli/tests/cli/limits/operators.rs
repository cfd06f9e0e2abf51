//! What the settings of a server may be, and the files that they name.

use std::fs::File;

use super::*;
use crate::harness::*;

/// The exit status of a check of one setting, and what it says.
fn check(home: &tempfile::TempDir, key: &str, value: &str) -> (i32, String) {
    std::fs::write(home.path().join("atalho.toml"), format!("{key} = \"{value}\"")).unwrap();
    let (status, out, error) =
        run(atalho(home.path()).args(["config", "check", "--config", "atalho.toml"]));
    (status, out + &error)
}

#[test]
fn a_setting_outside_its_range_is_named() {
    let home = tempfile::tempdir().unwrap();
    for (name, key, step) in [
        ("`threads`", "threads", 1.0),
        ("`snapshot.shard_size`", "snapshot.shard_size", 1.0),
        ("The least `snapshot.overlay`", "snapshot.overlay", 1.0),
        ("The least `clicks.spool`", "clicks.spool", 1.0),
        ("The least `feed.rate` or `snapshot.scrub_rate`", "feed.rate", 1.0),
        ("The least `feed.rate` or `snapshot.scrub_rate`", "snapshot.scrub_rate", 1.0),
        ("What those two may be set to", "api_address_rate", 0.0001),
    ] {
        let limit = limit(name);
        // The first figure is the least, and a second is the most.
        for (at, step) in limit.figures.iter().zip([-step, step]) {
            assert_eq!(check(&home, key, &at.to_string()).0, 0, "{key} = {at}");
            let (status, said) = check(&home, key, &(at + step).to_string());
            assert!(status == 2 && said.contains(key), "{said}");
            limit.is_named_in(said.split_once("expected").unwrap().1);
        }
    }
}

#[test]
fn a_deny_file_that_is_too_large_stops_a_start() {
    let (home, limit) = (tempfile::tempdir().unwrap(), limit("Deny file"));
    let mut one_comment = File::create(home.path().join("deny.txt")).unwrap();
    one_comment.write_all(b"#").unwrap();
    let [at, past] = [0, 1].map(|excess| {
        one_comment.set_len(limit.value() as u64 + excess).unwrap();
        check(&home, "deny_file", "deny.txt")
    });
    assert!(at.0 == 0 && past.0 != 0 && past.1.contains("deny.txt"), "{at:?} {past:?}");
    limit.is_named_in(&past.1);
}
