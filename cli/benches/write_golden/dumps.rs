//! The story's cluster in the other two stores, and its clicks in ClickHouse. The program moves it there and runs on it, and then
//! each store is asked, in its own language, what it holds.

use atalho_controlplane::TABLES;
use atalho_store::PURGE_AT;
use serde_json::{Value, json};

use crate::harness::*;
use crate::kit::*;
use crate::story::Story;

/// A statement to a line.
pub(crate) fn cassandra(story: &Story) -> String {
    move_to(story, &format!("cql://{}/{STORE_NAME}", variable("TESTBED_CQL")));
    let (mut cql, mut dump) = (Cql::connect(), String::new());
    for described in cql.run(&format!("DESCRIBE KEYSPACE {STORE_NAME}")) {
        dump += &Vec::from_iter(described.last().unwrap().split_whitespace()).join(" ");
        dump += "\n";
    }
    for table in TABLES {
        let name = format!("{STORE_NAME}.{}", table.name);
        let expires = table.columns().any(|(field, _)| field == PURGE_AT);
        let ttl =
            if expires { format!("CAST(TTL({PURGE_AT}) AS text)") } else { "(text)'0'".into() };
        // Both come in the order of their keys' tokens.
        let rows = cql.run(&format!("SELECT JSON * FROM {name}"));
        let ttls = cql.run(&format!("SELECT {ttl} FROM {name}"));
        assert!(rows.is_empty() != is_written(table.name) && rows.len() == ttls.len(), "{name}");
        for (row, ttl) in rows.iter().zip(ttls) {
            let (row, ttl) = (row[0].replace('\'', "''"), &ttl[0]);
            dump += &format!("INSERT INTO {name} JSON '{row}' USING TTL {ttl};\n");
        }
    }
    dump
}

/// An operation and its input to a line.
pub(crate) fn dynamodb_tables(story: &Story) -> String {
    move_to(story, &format!("dynamodb://{STORE_NAME}"));
    let mut calls = Vec::new();
    for table in TABLES {
        let (name, has_rows) = (format!("{STORE_NAME}_{}", table.name), is_written(table.name));
        let ask = |operation| dynamodb(operation, &json!({"TableName": name}));
        let table = &ask("DescribeTable")["Table"];
        calls.push(json!(["CreateTable", {
            "TableName": name,
            "KeySchema": table["KeySchema"],
            "AttributeDefinitions": table["AttributeDefinitions"],
            "BillingMode": table["BillingModeSummary"]["BillingMode"],
        }]));
        if let Some(field) = ask("DescribeTimeToLive")["TimeToLiveDescription"].get("AttributeName")
        {
            let ttl = json!({"AttributeName": field, "Enabled": true});
            calls.push(
                json!(["UpdateTimeToLive", {"TableName": name, "TimeToLiveSpecification": ttl}]),
            );
        }
        let scan = ask("Scan");
        assert!((scan["Count"] != 0) == has_rows && scan["LastEvaluatedKey"].is_null(), "{name}");
        for items in scan["Items"].as_array().unwrap().chunks(25) {
            let puts =
                Value::from_iter(items.iter().map(|item| json!({"PutRequest": {"Item": item}})));
            calls.push(json!(["BatchWriteItem", {"RequestItems": {&name: puts}}]));
        }
    }
    calls.iter().map(|call| format!("{call}\n")).collect()
}

/// A statement to a line. Views come last, or they would take the rows once more.
pub(crate) fn clickhouse_tables(story: &Story) -> String {
    let url =
        format!("{}/{STORE_NAME}", variable("TESTBED_CLICKHOUSE").replace("http", "clickhouse"));
    let mut mover = story.site.atalho(story.control.home.path());
    let (status, _, error) = run(mover.args(["clicks", "move", &url, "--data", "data"]));
    assert_eq!(status, 0, "{error}");
    let tables = clickhouse(&format!(
        "SELECT name, engine, create_table_query FROM system.tables WHERE database = '{STORE_NAME}' \
         ORDER BY engine = 'MaterializedView', name FORMAT JSONCompactEachRow"
    ));
    let mut dump = format!("CREATE DATABASE {STORE_NAME}\n");
    for table in tables.lines() {
        let [name, engine, create]: [String; 3] = serde_json::from_str(table).unwrap();
        dump += &format!("{create}\n");
        if engine.ends_with("MergeTree") {
            let rows = clickhouse(&format!("SELECT * FROM {STORE_NAME}.{name} FORMAT Values"));
            dump.extend(
                (!rows.is_empty())
                    .then(|| format!("INSERT INTO {STORE_NAME}.{name} VALUES {rows}\n")),
            );
        }
    }
    dump
}

/// These three hold the counts of 0.1.0.
fn is_written(table: &str) -> bool {
    !["clicks", "click_ledgers", "click_receipts"].contains(&table)
}

fn move_to(story: &Story, store: &str) {
    let mut site = stores_site();
    site.variables.extend(story.site.variables.clone());
    let mut copy = site.atalho(story.control.home.path());
    let (status, _, error) = run(copy.args(["store", "copy", store, "--data", "data"]));
    assert_eq!(status, 0, "{error}");
    // The same store is copied to each kind.
    std::fs::remove_file(story.control.data().join("atalho.db.moved")).unwrap();
    let flags = ["--store", store, "--peer-address", NOWHERE];
    assert!(story.control.peer_at(&site, &flags).ready().terminate().success());
}
