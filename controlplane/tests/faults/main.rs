//! A control plane on a real SQLite store that loses answers, goes away, and outlives its writers.

mod fixture;

use std::time::Duration;

use atalho_protocol::v1;
use fixture::*;
use tonic::Code;

#[tokio::test]
async fn unknown_outcomes_create_and_change_each_link_once() {
    let cluster = Cluster::new();
    let plane = cluster.start().await;
    plane.store.fail(Fault::LoseAnswers);
    let mut slugs = Vec::new();
    for number in 0..12 {
        let slug = (number % 2 == 0).then(|| format!("s{number}"));
        let key = (number % 3 == 0).then(|| format!("k{number}"));
        let slug = plane.create(slug.as_deref(), key.as_deref()).await.unwrap().slug;
        plane.retarget(&slug, "https://example.com/new").await.unwrap();
        slugs.push(slug);
    }
    slugs.sort();
    assert_eq!(cluster.stored_slugs().await, slugs);
    let fed = plane.fed().await;
    assert!(
        fed.keys().eq(&slugs) && fed.values().all(|target| target == "https://example.com/new")
    );
}

#[tokio::test]
async fn a_write_cut_short_at_any_step_reaches_the_nodes_if_it_reached_the_store() {
    let crash_at = |step: usize| async move {
        let cluster = Cluster::new();
        let first = cluster.start().await;
        first.create(Some("old"), None).await.unwrap();
        first.store.fail(Fault::HangAfter(step));
        let writes = async {
            first.retarget("old", "https://example.com/new").await.unwrap();
            first.create(Some("chosen"), None).await.unwrap();
        };
        let finished = tokio::select! {
            () = writes => true,
            () = first.store.hung() => false,
        };
        drop(first);

        let second = cluster.start().await;
        eventually(async || cluster.sealed_writers().await == 1).await;
        let mut stored = std::collections::BTreeMap::new();
        for slug in cluster.stored_slugs().await {
            stored.insert(slug.clone(), second.get(&slug).await.unwrap().url);
        }
        assert_eq!(second.fed().await, stored, "cut short after {step} steps");
        finished
    };
    let finished = futures_util::future::join_all((0..10).map(crash_at)).await;
    assert_eq!((finished[0], finished[9]), (false, true));
}

#[tokio::test]
async fn a_repeat_finishes_a_create_that_was_cut_short_at_any_step() {
    let crash_at = |step: usize| async move {
        let cluster = Cluster::new();
        let first = cluster.start().await;
        first.store.fail(Fault::HangAfter(step));
        tokio::select! {
            _ = first.create(None, Some("once")) => {}
            () = first.store.hung() => {}
        }
        drop(first);
        let second = cluster.start().await;
        let link = second.create(None, Some("once")).await.unwrap();
        assert_eq!(cluster.stored_slugs().await, [&*link.slug]);
        assert!(second.fed().await.contains_key(&link.slug));
        assert_eq!(
            second
                .links()
                .list_links(v1::ListLinksRequest::default())
                .await
                .unwrap()
                .into_inner()
                .links,
            [link]
        );
    };
    futures_util::future::join_all((0..6).map(crash_at)).await;
}

#[tokio::test]
async fn the_reconciler_finds_a_token_that_was_stored_and_never_logged() {
    let cluster = Cluster::new();
    let first = cluster.start().await;
    first.store.fail(Fault::HangAfter(1));
    // This one has its replica before the token is stored, so no rebuild can find it.
    let second = cluster
        .start_with(|settings| settings.replica.scrub_pause = Duration::from_millis(40))
        .await;
    second.create(Some("logged"), None).await.unwrap();
    eventually(async || second.is_ready()).await;
    tokio::select! {
        _ = first.create(None, None) => panic!("it should hang"),
        () = eventually(async || cluster.stored_slugs().await.len() == 2) => drop(first),
    }
    eventually(async || second.fed().await.keys().eq(&cluster.stored_slugs().await)).await;
}

#[tokio::test]
async fn a_writer_that_was_taken_for_dead_goes_on_and_loses_nothing() {
    let cluster = Cluster::new();
    let (paused, other) = (cluster.start().await, cluster.start().await);
    paused.create(Some("before"), None).await.unwrap();
    paused.store.fail(Fault::HangAfter(2));
    let resume = async {
        eventually(async || cluster.sealed_writers().await == 1).await;
        paused.store.heal();
    };
    let (during, ()) = tokio::join!(paused.create(Some("during"), None), resume);
    assert_eq!(during.err().map_or(Code::Unavailable, |refusal| refusal.code()), Code::Unavailable);
    eventually(async || paused.get("before").await.is_ok()).await;
    paused.create(Some("after"), None).await.unwrap();
    eventually(async || other.fed().await.keys().eq(["after", "before", "during"])).await;
}

#[tokio::test]
async fn with_the_store_away_writes_are_refused_and_change_nothing() {
    let cluster = Cluster::new();
    let plane = cluster.start().await;
    plane.create(Some("a"), None).await.unwrap();
    plane.store.fail(Fault::RefuseWrites);
    for refused in [
        plane.create(None, None).await,
        plane.create(Some("b"), None).await,
        plane.retarget("a", "tel:1").await,
    ] {
        assert_eq!(refused.unwrap_err().code(), Code::Unavailable);
    }
    plane.store.heal();
    plane.create(Some("c"), None).await.unwrap();
    assert_eq!(cluster.stored_slugs().await, ["a", "c"]);
    assert_eq!(Vec::from_iter(plane.fed().await.into_values()), [TARGET; 2]);
}

#[tokio::test]
async fn a_token_that_is_taken_is_drawn_again() {
    let cluster = Cluster::new();
    let plane = cluster.start().await;
    for key in [None, Some("once")] {
        plane.store.fail(Fault::StealNextKey);
        let link = plane.create(None, key).await.unwrap();
        assert_eq!(plane.get(&link.slug).await.unwrap(), link);
        assert_eq!(link.url, TARGET);
    }
    assert_eq!(cluster.stored_slugs().await.len(), 4);
}

#[tokio::test]
async fn an_old_log_is_trimmed_and_whoever_is_below_its_floor_is_told() {
    let cluster = Cluster::new();
    let plane =
        cluster.start_with(|settings| settings.log_retention = Duration::from_secs(1)).await;
    for _ in 0..5 {
        plane.create(None, None).await.unwrap();
    }
    eventually(async || cluster.rows("log_entries").await.len() == 1).await;
    drop(plane);
    let plane = cluster.start().await;
    assert_eq!(plane.follow().await.unwrap_err().code(), Code::OutOfRange);
}
