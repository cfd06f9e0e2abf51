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

#[tokio::test]
async fn the_file_shrinks_once_rows_are_gone_also_if_an_earlier_release_made_it() {
    static TABLE: Table = Table {
        name: "t",
        writes: Writes::Plain,
        partition: "p",
        sort: "s",
        fields: &[(PURGE_AT, Kind::Integer), ("text", Kind::Json)],
    };
    for is_of_release_0_1 in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("test.db");
        if is_of_release_0_1 {
            rusqlite::Connection::open(&path)
                .unwrap()
                .execute_batch("CREATE TABLE old (a)")
                .unwrap();
        }
        let store = Sqlite::open(&path).unwrap();
        store.prepare(&[&TABLE]).await.unwrap();
        let row = |number: u32| {
            let row = json!({"p": "p", "s": number.to_string(), PURGE_AT: number % 100, "text": "x".repeat(3000)});
            serde_json::from_value(row).unwrap()
        };
        store.put(&TABLE, (0..3000).map(row).collect()).await.unwrap();
        let size = || path.metadata().unwrap().len();
        assert!(size() > 9_000_000);
        while store.purge(&[&TABLE], 95).await.unwrap() {}
        assert!(size() < 1_000_000, "{}", size());
        assert_eq!(store.range(&TABLE, Range::all("p")).await.unwrap().len(), 150);
    }
}
