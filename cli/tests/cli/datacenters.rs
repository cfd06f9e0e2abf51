//! Two regions on two Cassandra datacenters, each in a network namespace. `testbed/regions` starts
//! them.

use std::collections::BTreeMap;

use rustix::process::{Signal, kill_process};
use serde_json::json;

use crate::harness::*;
use crate::regions::claim;
use crate::stores::outlasts_an_outage;

fn site(region: &'static str) -> Site {
    Datacenter(region).site("regions")
}

fn signal_the_us_store(signal: Signal) {
    kill_process(Datacenter::US.cassandra(), signal).unwrap();
}

/// What a visit to each slug must give, by what was acknowledged.
#[derive(Default)]
struct Promised(BTreeMap<String, String>);

impl Promised {
    fn create(&mut self, plane: &Server, url: &str) -> String {
        let slug = plane.api().create(json!({"url": url}))["slug"].as_str().unwrap().to_owned();
        self.0.insert(slug.clone(), format!("302 {url}"));
        slug
    }

    /// Returns the numbers that were refused for now.
    fn claim(&mut self, plane: &Server, numbers: std::ops::Range<usize>) -> Vec<usize> {
        let mut refused = Vec::new();
        for (number, status) in numbers.clone().zip(claim(plane, numbers)) {
            match status {
                201 => {
                    let before =
                        self.0.insert(format!("n{number}"), format!("302 {}", target(number)));
                    assert!(
                        before.is_none_or(|answer| answer == "410"),
                        "n{number} was given twice"
                    );
                }
                503 => refused.push(number),
                other => assert!(other == 409 && self.0.contains_key(&format!("n{number}"))),
            }
        }
        refused
    }

    fn edit(&mut self, plane: &Server, slug: &str, url: &str) {
        plane.api().send(&format!("PATCH /v1/links/{slug}"), json!({"url": url})).expect(200);
        self.0.entry(slug.into()).and_modify(|answer| {
            if answer != "410" {
                *answer = format!("302 {url}");
            }
        });
    }

    fn delete(&mut self, plane: &Server, slug: &str) {
        plane.api().call(&format!("DELETE /v1/links/{slug}")).expect(204);
        self.0.insert(slug.into(), "410".into());
    }

    #[track_caller]
    fn is_kept_by<'a>(&self, nodes: impl IntoIterator<Item = &'a Server>) {
        for node in nodes {
            for (slug, answer) in &self.0 {
                eventually(&format!("{slug} gives {answer}"), || {
                    node.leads(&format!("/{slug}")) == *answer
                });
            }
        }
    }
}

#[test]
#[ignore = "needs two datacenters"]
fn regions_agree_after_a_cut_and_one_outlives_the_other() {
    let mut eu =
        Server::start_at(&site("eu"), tempfile::tempdir().unwrap(), "control", &[]).ready();
    assert_eq!(eu.ask(&["region", "add", "us"]).0, 0);
    eventually("the other datacenter has heard", || {
        refusal_of("asia", &site("us")).contains("eu or us")
    });
    assert!(refusal_of("eu", &site("us")).contains("region eu writes to datacenter eu"));
    let us = [(); 2].map(|()| eu.peer_at(&site("us"), &[]).ready());
    let nodes = [&eu, &us[0], &us[1]].map(|plane| plane.node(&[]).ready());
    [&eu, &us[0], &us[1]].into_iter().for_each(|plane| plane.settled_with(2));
    let mut promised = Promised::default();
    assert!(promised.claim(&eu, 0..20).is_empty() && promised.claim(&us[0], 10..40).is_empty());
    promised.is_kept_by(&nodes);

    cut(Some(""));
    let refused = [promised.claim(&eu, 40..70), promised.claim(&us[1], 40..70)];
    assert!(refused.iter().all(|some| !some.is_empty()), "{refused:?}");
    assert!(
        (40..70).all(|number| promised.0.contains_key(&format!("n{number}"))),
        "each is at home on one side"
    );
    for (number, plane) in (0..40).zip([&eu, &us[0], &eu, &us[1]].into_iter().cycle()) {
        let (token, slug) = (promised.create(plane, &target(number)), format!("n{number}"));
        let other = if std::ptr::eq(plane, &eu) { &us[0] } else { &eu };
        match number / 4 % 5 {
            0 => promised.edit(plane, &slug, "tel:1"),
            1 => promised.delete(plane, &slug),
            2 => promised.edit(plane, &token, "tel:2"),
            // A delete beats a later edit, and of two edits the later wins.
            3 => (promised.delete(plane, &slug), promised.edit(other, &slug, "tel:3")).1,
            _ => (promised.edit(plane, &slug, "tel:4"), promised.edit(other, &slug, "tel:5")).1,
        }
    }
    assert_ne!(nodes[0].leads("/n0"), nodes[1].leads("/n0"), "the cut is real");
    cut(None);
    promised.is_kept_by(&nodes);

    // Only the store is cut, so us hears of these by the peers' pushes alone.
    eventually("the peers are back", || us.iter().all(|plane| plane.metric("control_peers") == 2));
    cut(Some("tcp dport 7000"));
    let copied = || us.iter().map(|plane| plane.metric("control_copied_links_total")).sum::<u64>();
    let copied_before = copied();
    let tokens = Vec::from_iter((0..10).map(|number| promised.create(&eu, &target(number))));
    promised.is_kept_by(&nodes);
    promised.edit(&us[0], &tokens[0], "tel:6");
    eventually("us has stored them", || copied() >= copied_before + 9);

    cut(Some(""));
    eu.kill();
    assert_eq!(us[1].ask(&["region", "remove", "eu", "--lost"]).0, 0);
    us.iter().for_each(|plane| plane.settled_with(1));
    assert!(promised.claim(&us[0], 0..100).is_empty());
    let rebuilt = us[0].peer_at(&site("us"), &[]).ready();
    promised.is_kept_by([&nodes[1], &nodes[2], &rebuilt.node(&[]).ready()]);

    us[0].api().send("PATCH /v1/links/n0", json!({"url": target(0)})).expect(200);
    us[0].api().send("PATCH /v1/links/n1", json!({"url": target(1)})).expect(200);
    signal_the_us_store(Signal::STOP);
    outlasts_an_outage(&us[0].api(), &nodes[1], || signal_the_us_store(Signal::CONT));
}
