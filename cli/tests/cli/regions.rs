//! Regions that share a SQLite file, as if the store's replication took no time.

use serde_json::json;

use crate::harness::*;
use crate::planes::founded;

/// Regions `eu` and `us`, once each has its slots.
pub(crate) fn two_regions(flags: &[&str]) -> (Server, Server, Site) {
    assert!(refusal_of("us", &Site::default()).contains("no cluster to join"));
    let (eu, site) = founded(&[&["--region", "eu"], flags].concat());
    assert!(refusal_of("us", &site).contains("atalho region add us"));
    let (status, listed, _) = eu.ask(&["region", "add", "us"]);
    assert!(status == 0 && listed.contains("joining"), "{listed}");
    let us = eu.peer_at(&site, &[&["--region", "us"], flags].concat()).ready();
    [&eu, &us].into_iter().for_each(|plane| plane.settled_with(2));
    (eu, us, site)
}

/// The statuses of creates of the slugs `n0`, `n1`, …
pub(crate) fn claim(plane: &Server, numbers: std::ops::Range<usize>) -> Vec<u16> {
    let create = |n| {
        plane
            .api()
            .send("POST /v1/links", json!({"url": target(n), "slug": format!("n{n}")}))
            .status
    };
    numbers.map(create).collect()
}

#[test]
fn a_slug_is_claimed_once_wherever_it_is_asked_for_and_a_region_can_leave() {
    let (mut eu, us, site) = two_regions(&[]);
    let apis = [&eu, &us].map(Server::api);
    let nodes = [&eu, &us].map(|plane| plane.node(&[]).ready());
    for number in 0..24 {
        let body = json!({"url": target(number), "slug": format!("n{number}")});
        let statuses = race(|racer| apis[racer % 2].send("POST /v1/links", body.clone()).status);
        let winner = statuses.iter().position(|&status| status == 201).unwrap();
        assert_eq!(statuses.iter().filter(|&&status| status == 409).count(), 15, "{statuses:?}");
        assert_eq!(nodes[winner % 2].redirects([number]), 1);
    }
    assert!([&eu, &us].iter().all(|plane| plane.metric("control_forwarded_claims_total") > 0));

    // The primary region itself leaves, on a request that it gets from the other.
    assert_eq!(us.ask(&["region", "remove", "eu"]).0, 0);
    us.settled_with(1);
    let refusal = apis[0].send("POST /v1/links", json!({"url": "tel:1"}));
    assert!(refusal.status == 503 && refusal.text.contains("takes no writes") && !eu.is_ready());
    eventually("its node has no lease", || {
        nodes[0].metric("node_leased") == 0 && nodes[0].log().contains("eu, which is removed")
    });
    assert!(eu.terminate().success());
    assert!(refusal_of("eu", &site).contains("region eu is removed"));
    assert_eq!((claim(&us, 0..24), claim(&us, 24..48)), (vec![409; 24], vec![201; 24]));
    assert_eq!(nodes[1].redirects(0..48), 48);
    let (status, _, error) = us.ask(&["region", "remove", "us"]);
    assert!(status == 1 && error.contains("no active region"), "{error}");
}

#[test]
fn with_a_region_gone_only_its_slugs_wait_until_the_operator_declares_it_lost() {
    let (mut eu, us, _) = two_regions(&[]);
    assert_eq!(claim(&eu, 0..24), [201; 24]);
    let (status, _, error) = us.ask(&["region", "remove", "eu", "--lost"]);
    assert!(status == 1 && error.contains("eu is not lost, since it answers"), "{error}");
    eu.kill();
    let during = claim(&us, 24..64);
    assert!(during.contains(&201) && during.contains(&503), "{during:?}");
    for number in 0..24 {
        us.api().create(json!({"url": target(number)}));
        us.api()
            .send(&format!("PATCH /v1/links/n{number}"), json!({"title": "edited"}))
            .expect(200);
    }
    let (status, _, error) = us.ask(&["region", "remove", "eu"]);
    assert!(status == 1 && error.contains("needs region eu"), "{error}");
    assert_eq!(us.ask(&["region", "remove", "eu", "--lost"]).0, 0);
    us.settled_with(1);
    let expected =
        Vec::from_iter(during.iter().map(|&status| if status == 201 { 409 } else { 201 }));
    assert_eq!(claim(&us, 24..64), expected);
    assert_eq!(us.node(&[]).ready().redirects(0..64), 64);
}

#[tokio::test]
async fn a_region_that_started_before_the_store_reached_it_harms_no_row_and_stops_writing() {
    use atalho_store::{Segment, Store};
    let [eu, us] = ["eu", "us"].map(|region| Server::control(&["--region", region]));
    let [of_eu, of_us] = [&eu, &us]
        .map(|plane| atalho_store_sqlite::Sqlite::open(&plane.data().join("atalho.db")).unwrap());
    for &table in atalho_controlplane::TABLES.iter().filter(|table| table.is_conditional()) {
        for row in of_eu.scan(table, Segment { index: 0, count: 1 }, None).await.unwrap().rows {
            assert_eq!(
                of_us.put_if(table, row, None).await.unwrap(),
                atalho_store::Outcome::Applied
            );
        }
    }
    eventually("it notices", || us.log().contains("older cluster, founded in eu"));
    assert_eq!(claim(&us, 0..1), [503]);
}

#[test]
fn keys_domains_blocks_and_erasures_reach_the_other_region() {
    let (eu, us, _) = two_regions(&["--feed-retention", "1s"]);
    let node = us.node(&[]).ready();
    let ann = Api { url: us.api().url, ..eu.api().acting_as("ann", "editor") };
    eu.tell("domain add d.example");
    eventually("they arrive", || ann.call("GET /v1/domains/d.example").status == 200);
    ann.create(json!({"url": "bad.example", "slug": "a", "domain": "d.example"}));
    eu.tell("block host bad.example");
    eventually("the block arrives", || node.leads("d.example/a") == "410");
    eu.tell(&format!("key revoke {}", ann.key));
    eventually("the key is refused", || ann.call("GET /v1/links").status == 401);

    let slug =
        us.api().create(json!({"url": "private.example"}))["slug"].as_str().unwrap().to_owned();
    eu.tell(&format!("link erase {slug}"));
    eventually("both rows forget it", || {
        !crate::audit::tables_holding("private", &eu).contains(&"links")
    });
    eventually("each has the events of both", || {
        [&eu, &us].iter().all(|plane| {
            plane.api().column("/v1/audit?type=link", "events", "type")
                == ["link.erased", "link.created", "link.created"]
        })
    });
}

#[tokio::test]
async fn what_a_lost_region_left_half_done_is_finished_by_the_others() {
    use atalho_store::{Range, Store};
    let (eu, mut us, _) =
        two_regions(&[&crate::lifecycle::BRIEF[..], &["--snapshot-scrub-pause", "1s"]].concat());
    let slug =
        us.api().create(json!({"url": "tel:1", "ttl": "2s"}))["slug"].as_str().unwrap().to_owned();
    let kept = us.api().create(json!({"url": "tel:2"}));
    us.kill();
    assert_eq!(eu.ask(&["region", "remove", "us", "--lost"]).0, 0);
    eventually("its link is reclaimed", || {
        eu.api().story(&slug) == "created expiring expired grace_ended reclaimed"
    });

    // Its last rows may have reached only this region, which copies them to spread them.
    let store = atalho_store_sqlite::Sqlite::open(&eu.data().join("atalho.db")).unwrap();
    let links = atalho_controlplane::TABLES.iter().find(|table| table.name == "links").unwrap();
    let adopted = async {
        while store.range(links, Range::all(kept["slug"].as_str().unwrap())).await.unwrap().len()
            < 2
        {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), adopted).await.unwrap();
}
