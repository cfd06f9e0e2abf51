//! The suite on SQLite, and what only that engine promises.

use std::path::Path;
use std::sync::Arc;

use atalho_analytics::*;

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
