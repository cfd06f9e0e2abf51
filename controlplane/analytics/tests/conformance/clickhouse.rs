//! The suite on ClickHouse, and its exactness among rivals and kills.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use atalho_analytics::*;
use atalho_link::Timestamp;
use tokio::time::{sleep, timeout};

use crate::front::{Database, Front};
use crate::random::Random;
use crate::suite::{Trial, conforms, everything, for_ever, seeds};

/// Its visits are within two periods of rollups, which keeps a commit short.
fn batch(random: &mut Random, id: &str) -> Batch {
    let mut batch = random.batch(id.into());
    let visits = std::iter::repeat_with(|| random.visit());
    let spring = "2026-04-01T00:00:00Z".parse::<Timestamp>().unwrap();
    batch.visits = visits.filter(|visit| visit.time < spring).take(90).map(Some).collect();
    batch
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn it_agrees_with_the_model() {
    for seed in seeds(1) {
        conforms(&Database::new().open(), seed).await;
    }
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn rivals_count_a_growing_batch_once_and_a_reader_misses_nothing() {
    let database = Database::new();
    let (engines, is_done) = ([(); 3].map(|()| database.open()), AtomicBool::new(false));
    let mut trial = Trial::new(&engines[0], 1);
    let batches = Vec::from_iter((0..6).map(|id| batch(&mut trial.random, &id.to_string())));
    batches.iter().for_each(|batch| trial.model.insert(batch));
    let send = async |engine: &ClickHouse, lengths: [usize; 2]| {
        for (batch, length) in batches.iter().flat_map(|batch| lengths.map(|end| (batch, end))) {
            let begun = Batch { visits: batch.visits[..length].to_vec(), ..batch.clone() };
            engine.insert(vec![begun], for_ever()).await.unwrap();
        }
    };
    let write = async {
        let [a, b, _] = &engines;
        tokio::join!(send(a, [10, 90]), send(a, [30, 50]), send(b, [20, 90]), send(b, [70, 0]));
        is_done.store(true, Ordering::Relaxed);
    };
    let follow = async {
        let (mut through, mut seen) = (Position::default(), Vec::new());
        loop {
            let was_done = is_done.load(Ordering::Relaxed);
            let page = engines[2].clicks(everything(), true, through..=Position::END, 1000);
            let page = page.await.unwrap();
            seen.extend(page.clicks);
            through = page.through;
            if was_done {
                return seen;
            }
        }
    };
    let ((), seen) = tokio::join!(write, follow);
    let all = engines[0].clicks(everything(), true, Position::default()..=Position::END, 1000);
    assert_eq!(seen, all.await.unwrap().clicks);
    trial.compare_clicks(1).await;
    trial.compare_sums(3).await;
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn a_thousand_pieces_in_a_call_count_once() {
    let engine = Database::new().open();
    let mut trial = Trial::new(&engine, 1);
    let whole = batch(&mut trial.random, "");
    for length in [1, 3, 2] {
        let visits = &whole.visits[..length];
        let piece = |id| Batch { id: format!("{id:0200}"), visits: visits.into(), ..whole.clone() };
        let pieces = Vec::from_iter((0..1200).map(piece));
        pieces.iter().for_each(|piece| trial.model.insert(piece));
        engine.insert(pieces, for_ever()).await.unwrap();
    }
    trial.compare_sums(1).await;
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn a_client_that_dies_at_any_step_neither_doubles_nor_loses() {
    let database = Database::new();
    let engine = database.open();
    let mut trial = Trial::new(&engine, 1);
    let whole = time_an_insert(&mut trial).await;
    for step in 1..=12 {
        let batch = batch(&mut trial.random, &step.to_string());
        let (doomed, visits) = (database.open(), batch.visits[..60].to_vec());
        let begun = vec![Batch { visits, ..batch.clone() }];
        // Its tasks and connections end with its runtime.
        let client = move || {
            tokio::runtime::Runtime::new().unwrap().block_on(async {
                doomed.offset("").await.unwrap();
                drop(timeout(whole * step / 12, doomed.insert(begun, for_ever())).await);
            });
        };
        std::thread::spawn(client).join().unwrap();
        trial.model.insert(&batch);
        engine.insert(vec![batch], for_ever()).await.unwrap();
    }
    trial.compare_clicks(1).await;
    trial.compare_sums(3).await;
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn a_server_that_is_killed_at_any_step_neither_doubles_nor_loses() {
    let mut front = Front::start();
    let engine = front.database.open();
    let mut trial = Trial::new(&engine, 1);
    let (whole, mut failures) = (time_an_insert(&mut trial).await, 0);
    for step in 1..=8 {
        let batch = batch(&mut trial.random, &step.to_string());
        let kill = async {
            sleep(whole * step / 9).await;
            front.kill();
        };
        let (outcome, ()) = tokio::join!(engine.insert(vec![batch.clone()], for_ever()), kill);
        front.restart();
        // The first call may go to a connection that the kill has closed.
        drop(engine.offset("").await);
        trial.model.insert(&batch);
        if outcome.is_err() {
            failures += 1;
            engine.insert(vec![batch], for_ever()).await.unwrap();
        }
    }
    assert!(failures > 0);
    trial.compare_clicks(1).await;
    trial.compare_sums(3).await;
}

async fn time_an_insert(trial: &mut Trial<'_>) -> Duration {
    trial.engine.offset("").await.unwrap();
    let (batch, began) = (batch(&mut trial.random, "timed"), Instant::now());
    trial.model.insert(&batch);
    trial.engine.insert(vec![batch], for_ever()).await.unwrap();
    began.elapsed()
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn a_token_that_a_kill_used_up_in_vain_loses_nothing() {
    let database = Database::new();
    let engine = database.open();
    let mut trial = Trial::new(&engine, 1);
    engine.offset("").await.unwrap();
    for insert in [
        "INSERT INTO commits (number) SELECT 0",
        "INSERT INTO totals (link, clicks) SELECT 'none', 1",
    ] {
        let insert = database.query(insert).with_setting("insert_deduplication_token", "1/0");
        insert.execute().await.unwrap();
    }
    time_an_insert(&mut trial).await;
    trial.compare_sums(1).await;
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn after_the_retention_only_visitors_in_several_rows_keep_their_hashes() {
    let database = Database::new();
    let engines = [database.open(), database.open()];
    let mut trial = Trial::new(&engines[0], 1);
    let visit = |hash: u64, minute: u64| Visit {
        time: Timestamp::from_day(20_000) + Duration::from_mins(minute),
        link: Random::new(1).link().into(),
        origin: Arc::default(),
        target: "".into(),
        visitors: Visitors::Hashed(1 << 63 | hash),
        count: 1,
    };
    let visits = [(1, 0), (1, 1), (2, 0), (3, 0), (3, 20)].map(|(a, b)| Some(visit(a, b)));
    let batch = Batch { visits: visits.into(), ..Batch::default() };
    trial.model.insert(&batch);
    engines[0].insert(vec![batch], for_ever()).await.unwrap();

    let retention = Retention { since: for_ever().now, ..for_ever() };
    let expire = async |engine: &ClickHouse| engine.expire(retention).await.unwrap();
    while tokio::join!(expire(&engines[0]), expire(&engines[1])) != (false, false) {
        trial.compare_sums(1).await;
    }
    let hashes = database.query("SELECT visitor % 8 FROM rollups WHERE visitor != 0");
    assert_eq!(hashes.fetch_all::<u8>().await.unwrap(), [3, 3]);
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn the_top_links_are_found_behind_many_that_the_catalogue_lacks() {
    let engine = Database::new().open();
    let mut trial = Trial::new(&engine, 1);
    let entry = CatalogueEntry { owner: Some("ann".into()), ..trial.random.entry() };
    let visit = Visit { origin: Arc::default(), count: 1, ..trial.random.visit() };
    let visits = (0..300).map(|more| {
        let link = LinkRef { generation: entry.link.generation + more, ..entry.link.clone() };
        Some(Visit { link: link.into(), count: 1 + more, ..visit.clone() })
    });
    let batch = Batch { visits: visits.collect(), ..Batch::default() };
    engine.insert(vec![batch], for_ever()).await.unwrap();
    engine.catalogue(vec![entry.clone()]).await.unwrap();
    assert_eq!(engine.stats(everything(), 1, 5).await.unwrap().top_links, [(entry.link.key, 1)]);
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn no_byte_of_an_erased_link_is_left_but_its_key() {
    fn has_secret(path: &Path) -> bool {
        let is_in = |bytes: Vec<u8>| bytes.windows(6).any(|part| part == b"s3cr3t");
        let mut inside = path.read_dir().into_iter().flatten().flatten();
        std::fs::read(path).is_ok_and(is_in) || inside.any(|entry| has_secret(&entry.path()))
    }
    let (front, mut random) = (Front::start(), Random::new(1));
    let engine = front.database.open();
    let listing = Some(Listing { text: "a s3cr3t".into(), ..random.listing() });
    let entry = CatalogueEntry { tags: vec!["s3cr3t".into()], listing, ..random.entry() };
    let origin = Origin { referrer: "s3cr3t.example".into(), ..Origin::default() }.into();
    let (link, target) = (entry.link.clone().into(), "https://t.example/s3cr3t".into());
    let secret = Visit { link, origin, target, ..random.visit() };
    let link = LinkRef { generation: 9, ..entry.link.clone() }.into();
    let other = Visit { link, time: secret.time, ..random.visit() };
    let write = async |id: &str| {
        let visits = vec![Some(secret.clone()), Some(other.clone())];
        let batch = Batch { id: id.into(), visits, ..Batch::default() };
        engine.insert(vec![batch], for_ever()).await.unwrap();
        engine.catalogue(vec![entry.clone()]).await.unwrap();
    };
    write("early").await;
    assert!(has_secret(front.folder.path()));

    engine.erase(vec![entry.link.clone()]).await.unwrap();
    engine.overwrite_erased().await.unwrap();
    write("late").await;
    assert!(!has_secret(front.folder.path()));
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn a_wrong_password_and_the_tables_of_a_later_release_are_refused() {
    let database = Database::new();
    let stranger = ClickHouse::new(&database.url(), Some(("atalho".into(), "guess".into())));
    let error = stranger.unwrap().offset("eu").await.unwrap_err().to_string();
    assert!(error.contains("Authentication failed") && !error.contains("guess"), "{error}");

    database.open().offset("eu").await.unwrap();
    database.query("INSERT INTO versions SELECT 2").execute().await.unwrap();
    let error = database.open().offset("eu").await.unwrap_err().to_string();
    assert!(error.contains("later release"), "{error}");
}
