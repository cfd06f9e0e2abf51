//! A release's node folder serves by itself, and goes on from where it was.

use super::kit::*;
use crate::harness::*;

#[test]
fn a_nodes_folder_is_whole_and_serves_every_link_without_a_control_plane() {
    for release in Release::all() {
        let Expected { holds_at, visits, .. } = release.expected();
        let site = release.site(&Site::default(), holds_at);
        for memory in ["1GiB", "0"] {
            let home = release.home("node");
            let (status, _, error) = run(atalho(home.path()).args(["snapshot", "verify", "data"]));
            assert_eq!(status, 0, "{error}");
            let node = Server::start_at(&site, home, "node", &["--memory", memory]).ready();
            Exchange::replay(&visits, &node.url("listen"));
        }
    }
}

#[test]
fn a_nodes_folder_follows_the_feed_without_fetching_a_shard() {
    for release in Release::all() {
        let site = release.site(&Site::default(), release.expected().holds_at);
        let control = Server::start_at(
            &site,
            release.home("control"),
            "control",
            &["--peer-address", NOWHERE],
        )
        .ready();
        let flags = ["--control", &control.api().url, "--key-file", "data/node.key"];
        let node = Server::start_at(&site, release.home("node"), "node", &flags).ready();
        eventually("it has a lease", || node.metric("node_leased") == 1);
        control.tell("link create example.com/new --slug new");
        assert_eq!(node.leads("sho.example.com/new"), "302 https://example.com/new");
        assert_eq!(node.metric("feed_fetched_shards_total"), 0);
    }
}
