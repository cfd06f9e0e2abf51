//! The SQLite store against the conformance suite, and what is its own.

use atalho_store::{Kind, PURGE_AT, Range, Store, Table, Writes, conformance};
use atalho_store_sqlite::Sqlite;
use serde_json::json;

#[tokio::test]
async fn it_conforms() {
    let folder = tempfile::tempdir().unwrap();
    conformance::run(&Sqlite::open(&folder.path().join("test.db")).unwrap()).await;
}

#[tokio::test]
async fn rows_outlast_the_store_until_their_time_comes() {
    static TABLE: Table = Table {
        name: "t",
        writes: Writes::Plain,
        partition: "p",
        sort: "s",
        fields: &[(PURGE_AT, Kind::Integer)],
    };
    let folder = tempfile::tempdir().unwrap();
    let open = || Sqlite::open(&folder.path().join("test.db")).unwrap();
    let row =
        |sort, at: i64| serde_json::from_value(json!({"p": "p", "s": sort, PURGE_AT: at})).unwrap();
    let store = open();
    store.prepare(&[&TABLE]).await.unwrap();
    store.put(&TABLE, vec![row("due", 1), row("kept", i64::MAX)]).await.unwrap();
    drop(store);

    let store = open();
    assert_eq!(store.range(&TABLE, Range::all("p")).await.unwrap().len(), 2);
    store.purge(&[&TABLE], 2).await.unwrap();
    assert_eq!(store.range(&TABLE, Range::all("p")).await.unwrap(), [row("kept", i64::MAX)]);
}

#[test]
fn a_file_that_is_no_database_is_named_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("notes.txt");
    std::fs::write(&path, "These are notes, and long enough to be read as a header.").unwrap();
    let error = Sqlite::open(&path).err().unwrap().to_string();
    assert!(error.contains("notes.txt") && error.contains("not a database"), "{error}");
    assert!(std::fs::read_to_string(&path).unwrap().starts_with("These"));
}
