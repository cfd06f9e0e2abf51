//! The behaviour that every store must have. A backend's tests call [`run`] on an empty store.
//!
//! Any conditional put may end as [`Outcome::Unknown`], if only because the server is slow. Such a
//! put is repeated, as the control plane repeats it, and the row that it leaves is what is checked.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::backend::{
    Kind, Outcome, PURGE_AT, REQUEST_ID, Range, Segment, Store, StoreError, Table, Writes,
    bytes_field,
};
use crate::row::Row;

/// A store that leaves this many tries of one write unknown does not conform.
const TRIES: usize = 20;

static GUARDED: Table = Table {
    name: "conformance_guarded",
    writes: Writes::ConditionalInEveryRegion,
    partition: "name",
    sort: "part",
    fields: &[
        (REQUEST_ID, Kind::Text),
        ("text", Kind::Text),
        ("number", Kind::Integer),
        ("flag", Kind::Boolean),
        ("document", Kind::Json),
        ("bytes", Kind::Bytes),
    ],
};

/// Its field names are reserved words in one query language or another.
static PLAIN: Table = Table {
    name: "conformance_plain",
    writes: Writes::Plain,
    partition: "group",
    sort: "order",
    fields: &[("value", Kind::Integer), (PURGE_AT, Kind::Integer)],
};

static WIDENED: Table = Table {
    fields: &[("value", Kind::Integer), (PURGE_AT, Kind::Integer), ("added", Kind::Text)],
    ..PLAIN
};

/// Panics at the first thing that `store` gets wrong.
pub async fn run(store: &dyn Store) {
    for _again in 0..2 {
        store.prepare(&[&GUARDED, &PLAIN]).await.unwrap();
    }
    values_come_back_as_they_went_in(store).await;
    a_put_is_reported_as_applied(store).await;
    a_conditional_put_needs_the_last_request_id(store).await;
    racing_conditional_puts_have_one_winner(store).await;
    an_amendment_brings_no_row_back(store).await;
    many_rows_are_added_and_read_at_once(store).await;
    keys_are_compared_by_their_bytes(store).await;
    ranges_page_in_both_directions(store).await;
    segments_cover_the_table(store).await;
    a_table_can_gain_a_field(store).await;
}

/// Repeats a conditional put until its outcome is known. It may conflict with its own earlier try.
pub async fn put_until_known(
    store: &dyn Store,
    table: &'static Table,
    row: Row,
    expected: Option<&str>,
) -> Result<Outcome, StoreError> {
    for _try in 0..TRIES {
        match store.put_if(table, row.clone(), expected).await {
            Ok(Outcome::Unknown) => {}
            known => return known,
        }
    }
    panic!("the outcome of a put stays unknown")
}

/// Fails if the first try has a known outcome other than `wanted`. The caller checks the row.
async fn put_expecting(store: &dyn Store, row: Row, expected: Option<&str>, wanted: Outcome) {
    match store.put_if(&GUARDED, row.clone(), expected).await.unwrap() {
        Outcome::Unknown => drop(put_until_known(store, &GUARDED, row, expected).await.unwrap()),
        known => assert_eq!(known, wanted),
    }
}

/// Repeats each of `rows` whose first try is unknown, and returns the outcomes of those `tries`.
async fn repeat_unknown(
    store: &dyn Store,
    rows: &[Row],
    expected: Option<&str>,
    tries: Vec<Result<Outcome, StoreError>>,
) -> Vec<Outcome> {
    let outcomes = Vec::from_iter(tries.into_iter().map(Result::unwrap));
    assert_eq!(outcomes.len(), rows.len());
    for (row, outcome) in rows.iter().zip(&outcomes) {
        if *outcome == Outcome::Unknown {
            put_until_known(store, &GUARDED, row.clone(), expected).await.unwrap();
        }
    }
    outcomes
}

async fn put_all(store: &dyn Store, rows: &[Row]) -> Vec<Outcome> {
    repeat_unknown(store, rows, None, store.put_all_if_absent(&GUARDED, rows.into()).await).await
}

async fn amend(store: &dyn Store, row: &Row) {
    for _try in 0..TRIES {
        match store.amend(&GUARDED, row.clone()).await {
            Ok(()) => return,
            Err(error) => assert_eq!(error.to_string(), StoreError::unknown_outcome().to_string()),
        }
    }
    panic!("the outcome of an amendment stays unknown")
}

fn row(fields: Value) -> Row {
    serde_json::from_value(fields).unwrap()
}

fn plain(group: &str, order: &str) -> Row {
    row(json!({"group": group, "order": order}))
}

fn guarded(name: &str, request_id: &str) -> Row {
    row(json!({"name": name, "part": "-", REQUEST_ID: request_id}))
}

async fn values_come_back_as_they_went_in(store: &dyn Store) {
    for (part, text, number, document) in [
        ("1", "'); DROP TABLE x; -- \0 é 🦀", i64::MIN, json!({"a": [1, "2", null, 0.5]})),
        ("2", "007", i64::MAX, json!("7")),
        ("3", "", 0, json!(["x".repeat(300_000)])),
    ] {
        let whole = row(json!({
            "name": "values", "part": part, REQUEST_ID: "a",
            "text": text, "number": number, "flag": number > 0, "document": document,
            "bytes": bytes_field(&number.to_le_bytes()),
        }));
        put_expecting(store, whole.clone(), None, Outcome::Applied).await;
        assert_eq!(store.get(&GUARDED, "values", part).await.unwrap(), Some(whole));
    }
    let bare = row(json!({"name": "values", "part": "1", REQUEST_ID: "b"}));
    put_expecting(store, bare.clone(), Some("a"), Outcome::Applied).await;
    assert_eq!(store.get(&GUARDED, "values", "1").await.unwrap(), Some(bare), "a put replaces all");
}

async fn a_put_is_reported_as_applied(store: &dyn Store) {
    for name in 0..TRIES {
        match store.put_if(&GUARDED, guarded(&format!("new{name}"), "a"), None).await.unwrap() {
            Outcome::Unknown => {}
            known => return assert_eq!(known, Outcome::Applied),
        }
    }
    panic!("no put has a known outcome at its first try")
}

async fn a_conditional_put_needs_the_last_request_id(store: &dyn Store) {
    for (request_id, expected, outcome, left) in [
        ("a", Some("x"), Outcome::Conflict, None),
        ("a", None, Outcome::Applied, Some("a")),
        ("a", None, Outcome::Conflict, Some("a")),
        ("b", Some("x"), Outcome::Conflict, Some("a")),
        ("b", Some("a"), Outcome::Applied, Some("b")),
        ("c", Some("a"), Outcome::Conflict, Some("b")),
    ] {
        put_expecting(store, guarded("swap", request_id), expected, outcome).await;
        assert_eq!(
            store.get(&GUARDED, "swap", "-").await.unwrap(),
            left.map(|id| guarded("swap", id))
        );
    }
    for _again in 0..2 {
        store.delete(&GUARDED, "swap", "-").await.unwrap();
    }
    put_expecting(store, guarded("swap", "d"), None, Outcome::Applied).await;
    assert_eq!(store.get(&GUARDED, "swap", "-").await.unwrap(), Some(guarded("swap", "d")));
}

async fn racing_conditional_puts_have_one_winner(store: &dyn Store) {
    let mut last: Option<String> = None;
    for round in 0..4 {
        let ids = Vec::from_iter((0..16).map(|racer| format!("{round}.{racer}")));
        let rows = Vec::from_iter(ids.iter().map(|id| guarded("race", id)));
        let puts = rows.iter().map(|row| store.put_if(&GUARDED, row.clone(), last.as_deref()));
        let outcomes = repeat_unknown(store, &rows, last.as_deref(), join_all(puts).await).await;
        let held = store.get(&GUARDED, "race", "-").await.unwrap().unwrap();
        let winner = ids.iter().find(|id| held[REQUEST_ID] == **id).expect("one racer wins");
        for (id, outcome) in ids.iter().zip(outcomes) {
            assert_ne!(outcome, if id == winner { Outcome::Conflict } else { Outcome::Applied });
        }
        last = Some(winner.clone());
    }
}

async fn an_amendment_brings_no_row_back(store: &dyn Store) {
    let with_text = row(json!({"name": "amended", "part": "-", REQUEST_ID: "a", "text": "secret"}));
    let (bare, held) =
        (guarded("amended", "a"), async || store.get(&GUARDED, "amended", "-").await);
    put_expecting(store, with_text, None, Outcome::Applied).await;
    amend(store, &bare).await;
    assert_eq!(held().await.unwrap(), Some(bare.clone()));
    store.delete(&GUARDED, "amended", "-").await.unwrap();
    amend(store, &bare).await;
    assert_eq!(held().await.unwrap(), None);
}

async fn many_rows_are_added_and_read_at_once(store: &dyn Store) {
    let name = |number| format!("many{number:03}");
    let earlier = guarded(&name(7), "earlier");
    let beside = row(json!({"name": name(7), "part": "+", REQUEST_ID: "beside"}));
    let mut expected = Vec::from_iter((0..130).map(|number| guarded(&name(number), "a")));
    put_all(store, &[earlier.clone(), beside.clone()]).await;
    for (number, outcome) in put_all(store, &expected).await.into_iter().enumerate() {
        assert_ne!(outcome, if number == 7 { Outcome::Applied } else { Outcome::Conflict });
    }
    expected.splice(7..8, [beside, earlier]);
    let (names, parts) = ((0..140).rev().map(name).collect(), ["-", "+", "*"].map(String::from));
    let mut found = store.get_all(&GUARDED, names, &parts).await.unwrap();
    found.sort_by(|a, b| GUARDED.key_of(a).cmp(&GUARDED.key_of(b)));
    assert_eq!(found, expected);
}

async fn orders(store: &dyn Store, range: Range) -> Vec<String> {
    let rows = store.range(&PLAIN, range).await.unwrap();
    rows.iter().map(|row| PLAIN.key_of(row).1.to_owned()).collect()
}

async fn keys_are_compared_by_their_bytes(store: &dyn Store) {
    let sorted = ["007", "10", "7", "B", "a", "a ", "e\u{301}", "é", "\u{ffff}", "🦀"];
    store
        .put(&PLAIN, sorted.iter().rev().map(|order| plain("bytes", order)).collect())
        .await
        .unwrap();
    store.put(&PLAIN, vec![plain("Bytes", "x"), plain("bytes2", "x")]).await.unwrap();
    assert_eq!(orders(store, Range::all("bytes")).await, sorted);
    store.delete(&PLAIN, "bytes", "7").await.unwrap();
    assert_eq!(store.get(&PLAIN, "bytes", "7").await.unwrap(), None);
    assert_eq!(store.get(&PLAIN, "bytes", "007").await.unwrap(), Some(plain("bytes", "007")));
}

async fn ranges_page_in_both_directions(store: &dyn Store) {
    store
        .put(&PLAIN, ["a", "b", "c", "d"].map(|order| plain("pages", order)).into())
        .await
        .unwrap();
    for (after, descending, limit, expected) in [
        (None, false, 2, "ab"),
        (Some("b"), false, 9, "cd"),
        (Some("bb"), false, 1, "c"),
        (Some("d"), false, 9, ""),
        (None, true, 3, "dcb"),
        (Some("c"), true, 9, "ba"),
    ] {
        let range =
            Range { after: after.map(String::from), descending, limit, ..Range::all("pages") };
        assert_eq!(orders(store, range).await.concat(), expected);
    }
}

async fn segments_cover_the_table(store: &dyn Store) {
    let firsts = ['!', '0', '9', 'A', 'Z', '_', 'a', 'm', 'z', '~', 'é', '🦀'];
    let keys = (0..1500).map(|n| (format!("{}{}", firsts[n % 12], n / 24), format!("scan{n}")));
    let keys = BTreeSet::from_iter(keys);
    store
        .put(&PLAIN, keys.iter().map(|(group, order)| plain(group, order)).collect())
        .await
        .unwrap();
    for count in [1, 3, 64] {
        let mut seen = BTreeSet::new();
        for index in 0..count {
            let mut from = None;
            loop {
                let page = store.scan(&PLAIN, Segment { index, count }, from).await.unwrap();
                let found = page.rows.iter().map(|row| PLAIN.key_of(row));
                let ours = found.filter(|(_, order)| order.starts_with("scan"));
                seen.extend(ours.map(|(group, order)| (group.to_owned(), order.to_owned())));
                let Some(next) = page.next else { break };
                from = Some(next);
            }
        }
        assert_eq!(seen, keys);
    }
}

async fn a_table_can_gain_a_field(store: &dyn Store) {
    store.prepare(&[&WIDENED]).await.unwrap();
    assert_eq!(store.get(&WIDENED, "pages", "a").await.unwrap(), Some(plain("pages", "a")));
    let wide = row(json!({"group": "pages", "order": "a", "added": "new"}));
    let earlier = row(json!({"group": "pages", "order": "a", "added": "old", "value": 1}));
    store.put(&WIDENED, vec![earlier, wide.clone()]).await.unwrap();
    assert_eq!(store.get(&WIDENED, "pages", "a").await.unwrap(), Some(wide));
}
