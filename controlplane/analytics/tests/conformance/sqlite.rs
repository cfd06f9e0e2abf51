//! The suite on SQLite, and what only that engine promises.

use std::path::Path;
use std::sync::Arc;

use atalho_analytics::*;
use atalho_link::{DomainId, RegionId, Slug, Timestamp, Version};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::random::Random;
use crate::suite::{Trial, conforms, everything, for_ever, seeds};

pub(crate) fn open(folder: &Path) -> Sqlite {
    Sqlite::new(folder.join("clicks.db"), "here".into())
}

#[tokio::test]
async fn it_agrees_with_the_model() {
    for seed in seeds(3) {
        let folder = tempfile::tempdir().unwrap();
        conforms(&open(folder.path()), seed).await;
    }
}

#[tokio::test]
async fn two_processes_can_share_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let engines = [open(folder.path()), open(folder.path())];
    let mut trial = Trial::new(&engines[0], 1);
    for round in 0..6 {
        trial.engine = &engines[round % 2];
        let link = trial.random.link();
        trial.engine.erase(vec![link.clone()]).await.unwrap();
        trial.engine.overwrite_erased().await.unwrap();
        trial.model.erase(&link);
        trial.write(3).await;
    }
    trial.compare_sums(5).await;
}

#[tokio::test]
async fn no_byte_of_an_erased_link_is_left_but_its_key() {
    let folder = tempfile::tempdir().unwrap();
    let (engine, mut random) = (open(folder.path()), Random::new(1));
    // Its three letters are one entry in the index of texts.
    let listing = Some(Listing { text: "秘密話".into(), ..random.listing() });
    let (owner, tags) = (Some("ann".into()), vec!["secret tag".into()]);
    let entry = CatalogueEntry { owner, tags, listing, ..random.entry() };
    let mut origin = Origin { referrer: "secret.example".into(), ..Origin::default() };
    origin.utm.campaign = "secret campaign".into();
    let (link, target) = (Arc::new(entry.link.clone()), "https://t.example/secret".into());
    let visit = Visit { link, origin: origin.into(), target, ..random.visit() };
    let batch =
        |id: &str| Batch { id: id.into(), visits: vec![Some(visit.clone())], ..Batch::default() };
    let has_secret = || {
        let files = std::fs::read_dir(folder.path())
            .unwrap()
            .map(|file| std::fs::read(file.unwrap().path()));
        files.flatten().any(|bytes| {
            bytes.windows(6).any(|part| part == b"secret" || part == "密話".as_bytes())
        })
    };
    engine.catalogue(vec![entry.clone()]).await.unwrap();
    engine.insert(vec![batch("early")], for_ever()).await.unwrap();
    assert!(has_secret());

    engine.erase(vec![entry.link]).await.unwrap();
    engine.overwrite_erased().await.unwrap();
    engine.insert(vec![batch("late")], for_ever()).await.unwrap();
    assert!(!has_secret());
}

#[tokio::test]
async fn a_file_that_is_not_ours_is_named_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (engine, path) = (open(folder.path()), folder.path().join("clicks.db"));
    let other = rusqlite::Connection::open(&path).unwrap();
    for (change, cause) in [
        ("CREATE TABLE a (b)", "not a file of clicks"),
        ("PRAGMA user_version = 2", "later release"),
    ] {
        other.execute_batch(change).unwrap();
        let error = engine.stats(everything(), 1, 1).await.unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains("clicks.db"), "{error}");
    }
    other.execute_batch("DROP TABLE a; PRAGMA user_version = 0").unwrap();
    assert_eq!(engine.stats(everything(), 1, 1).await.unwrap().visitors, 0);
}

#[tokio::test]
async fn a_file_whose_index_is_damaged_is_not_copied() {
    let folder = tempfile::tempdir().unwrap();
    let (engine, path) = (open(folder.path()), folder.path().join("clicks.db"));
    engine.set_offset("any", String::new()).await.unwrap();
    engine.close().await.unwrap();
    let db = rusqlite::Connection::open(&path).unwrap();
    // Two indexes share a page, which VACUUM alone does not mind.
    let share = "PRAGMA writable_schema = ON; UPDATE sqlite_schema
        SET rootpage = (SELECT rootpage FROM sqlite_schema WHERE name = 'blocks_by_bucket')
        WHERE name = 'targets_by_hash'";
    db.execute_batch(share).unwrap();
    db.execute("VACUUM INTO ?", [folder.path().join("plain.db").to_str()]).unwrap();
    let copy = open(folder.path()).copy_to(&folder.path().join("copy.db")).await;
    assert!(copy.unwrap_err().to_string().contains("malformed"));
}

/// The suite has too few links for the index of texts to write a segment.
#[tokio::test]
async fn a_search_of_many_links_finds_what_a_scan_does() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(1));
    let engine = open(folder.path());
    let link = |number: usize| LinkRef {
        key: Slug::from_stored(&number.to_string()).into(),
        generation: 0,
    };
    let word = |random: &mut StdRng, letters| -> String {
        (0..letters)
            .map(|_| {
                *['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'é', '語', '7', '/']
                    .choose(random)
                    .unwrap()
            })
            .collect()
    };
    let mut texts = vec![String::new(); 70_000];
    // New links, too few changes for a segment, enough for one, a rebuilt index, and a refilled catalogue.
    for (round, step) in (1..).zip([1, 100, 23, 31, 2]) {
        if round == 5 {
            engine.clear_catalogue().await.unwrap();
            texts.fill(String::new());
        }
        let entries = Vec::from_iter((0..texts.len()).step_by(step).map(|number| {
            texts[number] = format!("https:{}", word(&mut random, 8));
            let listing = Listing {
                text: texts[number].clone(),
                target: 0,
                blockers: Vec::new(),
                standing: Standing::Live,
                starts_at: Timestamp::ZERO,
                expires_at: Timestamp::MAX,
                original: None,
            };
            CatalogueEntry {
                link: link(number),
                version: Version::first(Timestamp::from_millis(round * 200), RegionId(0)),
                link_id: format!("{number:024x}"),
                owner: Some("ann".into()),
                tags: Vec::new(),
                listing: Some(listing),
            }
        }));
        engine.catalogue(entries).await.unwrap();
        if round == 4 {
            engine.erase(vec![link(31)]).await.unwrap();
            engine.overwrite_erased().await.unwrap();
            texts[31].clear();
        }
        let mut queries =
            [texts[0].clone(), texts[step].clone(), "https".into(), "語".into()].to_vec();
        queries.extend([3, 4].map(|letters| word(&mut random, letters)));
        queries.push(format!("{} ps:{}", word(&mut random, 3), word(&mut random, 1)));
        for query in queries.iter().filter(|query| !query.is_empty()) {
            let spelled = |text: &str| Word(vec![Spelling { text: text.into(), domains: None }]);
            let words = Vec::from_iter(query.split(' ').map(spelled));
            let has_all = |text: &&String| words.iter().all(|word| word.is_in(DomainId(0), text));
            let expected = texts.iter().filter(has_all).count();
            let search = Search { words, ..Search::default() };
            let paging = Paging { order: Order::Newest, after: None, limit: 0, total_max: 100_000 };
            assert_eq!(
                engine.search(search, paging).await.unwrap().total,
                expected,
                "{query} in round {round}"
            );
        }
    }
}
