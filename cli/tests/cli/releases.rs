//! What a later release may add must not stop this one.

use atalho_store::{Kind, REQUEST_ID, Segment, Store, Table};
use serde_json::{Value, json};

use crate::harness::*;

/// Adds a field to every struct within `value`. Maps have numbers for keys, and enums have one key.
fn extend(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(extend),
        Value::Object(fields) => {
            fields.values_mut().for_each(extend);
            if fields.len() > 1 && fields.keys().all(|name| name.starts_with(char::is_alphabetic)) {
                fields.insert("later".into(), json!("anything"));
            }
        }
        Value::String(text) if text.starts_with("[{") => {
            let mut inner = serde_json::from_str(text).unwrap();
            extend(&mut inner);
            *text = inner.to_string();
        }
        _ => {}
    }
}

#[tokio::test]
async fn rows_with_fields_that_this_release_does_not_know_are_read_and_fed() {
    let mut control = Server::control(&[]);
    let (editor, mut node) = (control.api().acting_as("acme", "editor"), control.node(&[]).ready());
    assert!(node.terminate().success());
    editor.create_numbered(0..5);
    control.tell("domain update default --root-url tel:1");
    control.tell("block host bad.example");
    control.kill();

    let store = atalho_store_sqlite::Sqlite::open(&control.data().join("atalho.db")).unwrap();
    for &&Table { name, writes, partition, sort, fields } in atalho_controlplane::TABLES {
        let fields = [fields, &[("later", Kind::Text)]].concat().leak();
        let table = &*Box::leak(Box::new(Table { name, writes, partition, sort, fields }));
        store.prepare(&[table]).await.unwrap();
        for row in store.scan(table, Segment { index: 0, count: 1 }, None).await.unwrap().rows {
            let (expected, mut row) = (row.get(REQUEST_ID).cloned(), json!(row));
            extend(&mut row);
            let row = serde_json::from_value(row).unwrap();
            match expected {
                Some(expected) => drop(store.put_if(table, row, expected.as_str()).await.unwrap()),
                None => store.put(table, vec![row]).await.unwrap(),
            }
        }
    }
    control.restart();
    let _control = control.ready();
    node.restart();
    eventually("the node has caught up", || node.metric("node_leased") == 1);
    editor.send("PATCH /v1/links/n0", json!({"title": "t"})).expect(200);
    assert_eq!(
        (node.redirects(0..5), node.leads("/"), editor.story("n0")),
        (5, "302 tel:1".into(), "created edited".into())
    );
    assert_ne!(editor.send("POST /v1/links", json!({"url": "bad.example"})).status, 201);
}
