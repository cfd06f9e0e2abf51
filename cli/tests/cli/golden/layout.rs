//! A release's store moves to the latest layout, under load.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use super::kit::*;
use crate::harness::*;

#[test]
fn the_layout_is_raised_once_the_release_cannot_come_back_and_nothing_is_lost() {
    let _alone = REACHABLE_CLUSTER.lock();
    let release = Release::named("0.1.0");
    let site = release
        .site(&Site::default(), release.expected().holds_at)
        .with("ATALHO_CLOCK_PROBATION", "1s");
    let mut first = Server::start_at(&site, release.home("control"), "control", &[]).ready();
    let store = first.data().join("atalho.db");
    let number = |query: &str| -> u64 {
        sqlite(&store, &format!("SELECT cast(({query}) AS TEXT)"))[0].parse().unwrap()
    };
    let layout = || number("SELECT schema_version FROM cluster");
    let compact_rows = || {
        [
            "log_entries WHERE packed NOT NULL",
            "events WHERE packed NOT NULL",
            "link_index WHERE list LIKE '%.p_:all'",
        ]
        .map(|rows| number(&format!("SELECT count(*) FROM {rows}")))
    };
    let (api, everything) = (first.api(), "page_size=1000");
    api.create_numbered(1000..1020);
    first.restart_with("ATALHO_API_LISTEN", &api.url.replace("http://", ""));
    let mut first = first.ready();
    let before = api.slugs(everything);
    assert_eq!((layout(), compact_rows()), (1, [0; 3]), "the release's writer is still listed");

    first.restart_with("ATALHO_FEED_RETENTION", "2s");
    let mut first = first.ready();
    let node = first.node(&[]).ready();
    let has_old_writer = "SELECT count(*) FROM regions, json_each(listings, '$.0.writers') \
        WHERE cast(region_id AS INTEGER) = 0 AND value->'member' IS NULL";
    eventually("it is retired", || number(has_old_writer) == 0);

    // Bounded, so that they end by themselves if the test fails.
    let (wanted, next) = (AtomicUsize::new(1700), AtomicUsize::new(1020));
    let write = |api: &Api| {
        while let number = next.fetch_add(1, SeqCst)
            && number < wanted.load(SeqCst)
        {
            let slug = format!("n{number}");
            api.create(json!({"slug": slug, "url": target(number), "tags": ["new"]}));
            assert_eq!(node.leads(&format!("/{slug}")), format!("302 {}", target(number)));
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    };
    let site = site.with("ATALHO_STORE", format!("sqlite://{}", store.display()));
    let second = std::thread::scope(|scope| {
        scope.spawn(|| write(&api));
        let second = first.peer_at(&site, &[]).ready();
        assert_eq!(layout(), 2);
        // Both layouts are written side by side.
        wanted.fetch_min(next.load(SeqCst) + 60, SeqCst);
        write(&second.api());
        second
    });
    assert!(first.terminate().success());
    second.api().create(json!({"slug": "last", "url": "tel:1", "tags": ["new"]}));
    eventually("it writes every compact form", || !compact_rows().contains(&0));

    let new = (1020..wanted.load(SeqCst)).map(|number| format!("n{number}")).chain(["last".into()]);
    let new = BTreeSet::from_iter(new);
    let listed = |query| BTreeSet::from_iter(second.api().slugs(query));
    assert_eq!(listed("tag=new&page_size=1000"), new);
    assert_eq!(listed(everything), new.iter().chain(&before).cloned().collect());
    let created =
        second.api().column("/v1/audit?type=link.created&page_size=1000", "events", "subject");
    assert!(new.iter().all(|slug| created.iter().any(|url| url.ends_with(&format!("/{slug}")))));
}
