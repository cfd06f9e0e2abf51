use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

#[test]
fn a_change_shows_on_separate_nodes_the_moment_that_its_call_returns() {
    let control = Server::control(&[]);
    let api = control.api();
    let nodes = ["auto", "epoll"].map(|io| control.node(&["--io", io]).ready());
    race(|racer| {
        for number in (0..3).map(|round| racer * 3 + round) {
            let slug =
                api.create(json!({"url": target(number)}))["slug"].as_str().unwrap().to_owned();
            let everywhere = |expected: &str| {
                nodes.iter().for_each(|node| assert_eq!(node.leads(&format!("/{slug}")), expected))
            };
            everywhere(&format!("302 {}", target(number)));
            api.send(&format!("PATCH /v1/links/{slug}"), json!({"url": "tel:1"})).expect(200);
            everywhere("302 tel:1");
            api.call(&format!("DELETE /v1/links/{slug}")).expect(204);
            everywhere("410");
        }
    });
}

#[test]
fn a_node_takes_a_snapshot_then_deltas_and_resumes_from_its_cursor() {
    let control = Server::control(&[]);
    control.api().create_numbered(0..1000);
    let mut node = control.node(&[]).ready();
    control.api().create_numbered(1000..1010);
    assert_eq!(
        (node.metric("feed_fetched_shards_total"), node.metric("snapshot_shard_links")),
        (1, 1000)
    );
    eventually("the shard is mapped", || node.metric("snapshot_mapped_bytes") > 0);
    assert_eq!(node.redirects(900..1010), 110);

    assert!(node.terminate().success());
    control.api().create(json!({"url": target(1010), "slug": "n1010"}));
    node.restart();
    let node = node.ready();
    assert_eq!(node.redirects(1000..=1010), 11);
    assert_eq!(
        (node.metric("feed_fetched_shards_total"), node.metric("feed_deltas_total")),
        (0, 2)
    );
}

#[test]
fn a_node_restarts_from_its_own_disk_and_expires_links_with_no_control_plane() {
    let mut control = Server::control(&[]);
    let mut node = control.node(&[]).ready();
    control.api().create_numbered(0..20);
    control.api().create(json!({"url": "tel:1", "slug": "brief", "ttl": "2s"}));
    control.kill();
    eventually("the lease is lost", || node.metric("node_leased") == 0);
    assert!(node.is_ready());

    node.restart();
    let node = node.ready();
    assert_eq!(
        (node.redirects(0..20), node.leads("/n20"), node.leads("/-/ready")),
        (20, "404".into(), "200".into())
    );
    eventually("it expires", || node.leads("/brief") == "410");

    control.restart();
    eventually("the node is back", || node.metric("node_leased") == 1);
    control.api().create_numbered(20..21);
    assert_eq!(node.redirects([20]), 1);
}

#[test]
fn a_node_with_nothing_says_503_and_not_404() {
    let control = Server::control(&[]);
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("key"), "wrong").unwrap();
    let node = Server::start(home, "node", &["--control", &control.api().url, "--key-file", "key"]);
    eventually("it says why", || node.log().contains("the key is not one of this cluster's"));
    assert_eq!([node.leads("/a"), node.leads("/-/ready")], ["503"; 2]);
    assert_eq!([node.ops("/healthz").status, node.ops("/readyz").status], [200, 503]);
}

#[test]
fn a_frozen_node_loses_its_lease_holds_no_write_up_for_good_and_catches_up() {
    let control = Server::control(&[]);
    let node = control.node(&[]).ready();
    node.signal(Signal::STOP);
    control.api().create_numbered(0..5);
    eventually("the lease lapses", || control.metric("control_leases") == 0);
    node.signal(Signal::CONT);
    eventually("it is healthy again", || node.metric("node_leased") == 1);
    assert_eq!(node.redirects(0..5), 5);
}

#[test]
fn a_node_shown_an_empty_store_keeps_its_data_and_says_so() {
    let mut control = Server::control(&[]);
    let node = control.node(&[]).ready();
    control.api().create_numbered(0..5);
    assert!(control.terminate().success());
    let key = fs::read(control.data().join("admin.key")).unwrap();
    fs::remove_dir_all(control.data()).and_then(|()| fs::create_dir(control.data())).unwrap();
    fs::write(control.data().join("admin.key"), key).unwrap();
    control.restart();
    eventually("it says so", || node.log().contains("the replica belongs to cluster"));
    assert_eq!((node.redirects(0..5), node.is_ready()), (5, true));
    assert_eq!(control.api().slugs(""), [""; 0]);
}

#[test]
fn a_node_that_is_ahead_of_a_restored_store_drops_what_the_store_lacks() {
    let mut control = Server::control(&[]);
    let node = control.node(&[]).ready();
    control.api().create_numbered(0..5);
    let (store, backup) = (control.data().join("atalho.db"), control.home.path().join("backup"));
    for (from, to) in [(&store, &backup), (&backup, &store)] {
        assert!(control.terminate().success());
        fs::copy(from, to).unwrap();
        control.restart();
        if to == &backup {
            control.api().create_numbered(5..10);
            eventually("the node has them", || node.leads("/n9") != "404");
        }
    }
    eventually("the node has gone back", || {
        node.leads("/n9") == "404" && node.metric("node_leased") == 1
    });
    control.api().create_numbered(10..11);
    assert_eq!(node.redirects((0..5).chain([10])), 6);
}

#[test]
fn shards_are_compacted_and_split_while_links_are_served() {
    let control = Server::control(&[]);
    let node = control.node(&["--snapshot-shard-size", "16KiB", "--memory", "64KiB"]).ready();
    for first in (0..3000).step_by(500) {
        control.api().create_numbered(first..first + 500);
        assert_eq!(node.redirects((0..first + 500).step_by(50)), first / 50 + 10);
    }
    eventually("the log is folded", || node.metric("snapshot_shard_links") >= 2500);
    assert!(
        node.metric("snapshot_shards") >= 8 && node.metric("snapshot_mapped_bytes") <= 64 << 10
    );
    assert_eq!(node.redirects((0..3000).step_by(10)), 300);
    assert!(node.metric("node_disk_reads_total") > 0);
}
