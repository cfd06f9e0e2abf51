//! Against a real Cassandra that asks for a password and offers mutual TLS. `testbed/stores` starts one.

use std::time::{Duration, SystemTime};

use atalho_store::{Kind, PURGE_AT, REQUEST_ID, Store, Table, conformance};
use atalho_store_cql::{Address, Cql, Settings, schema};
use scylla::client::session_builder::SessionBuilder;
use serde_json::json;

static NOTES: Table = Table {
    name: "notes",
    conditional: true,
    partition: "name",
    sort: "part",
    fields: &[(REQUEST_ID, Kind::Text), (PURGE_AT, Kind::Integer)],
};

fn testbed(name: &str) -> String {
    std::env::var(name).expect("run this under testbed/stores")
}

fn file(name: &str) -> Option<std::path::PathBuf> {
    Some(testbed(name).into())
}

fn new_keyspace() -> (String, Address) {
    let keyspace = format!("Test_{:x}", rand::random::<u32>());
    (keyspace.clone(), format!("{}/{keyspace}", testbed("TESTBED_CQL")).parse().unwrap())
}

fn login(user: &str, password: &str) -> Settings {
    Settings { login: Some((user.into(), password.into())), ..Settings::default() }
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn it_conforms_over_tls() {
    let settings = Settings {
        ca_file: file("TESTBED_CQL_CA"),
        identity_file: file("TESTBED_CQL_IDENTITY"),
        ..login("cassandra", "cassandra")
    };
    conformance::run(&Cql::connect(&new_keyspace().1, &settings).await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_refusal_names_its_cause() {
    let good = login("cassandra", "cassandra");
    for (settings, cause) in [
        (login("cassandra", "wrong"), "password"),
        (Settings { ca_file: file("TESTBED_CQL_IDENTITY"), ..good.clone() }, "certificate"),
        (Settings { ca_file: file("TESTBED_CQL_CA"), ..good.clone() }, "cannot use cql://"),
        (Settings { ca_file: Some("/dev/null".into()), ..good.clone() }, "holds no certificate"),
        (Settings { datacenter: Some("moon".into()), ..good.clone() }, "no datacenter \"moon\""),
        (Settings { replication: "moon=1".parse().unwrap(), ..good }, "would have no replica in"),
    ] {
        let error = Cql::connect(&new_keyspace().1, &settings).await.err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn the_printed_schema_serves_a_user_who_cannot_change_one_and_rows_expire() {
    let (keyspace, address) = new_keyspace();
    let admin =
        SessionBuilder::new().known_node(testbed("TESTBED_CQL")).user("cassandra", "cassandra");
    let admin = admin.build().await.unwrap();
    let script = format!(
        "{} CREATE ROLE \"{keyspace}\" WITH PASSWORD = 'secret' AND LOGIN = true;
         GRANT SELECT ON KEYSPACE \"{keyspace}\" TO \"{keyspace}\";
         GRANT MODIFY ON KEYSPACE \"{keyspace}\" TO \"{keyspace}\"",
        schema(&address, &"1".parse().unwrap(), &[&NOTES])
    );
    for statement in script.split(';') {
        admin.query_unpaged(statement, ()).await.unwrap();
    }
    let store = Cql::connect(&address, &login(&keyspace, "secret")).await.unwrap();
    store.prepare(&[&NOTES]).await.unwrap();
    static OTHER: Table = Table { name: "other", ..NOTES };
    assert!(
        store.prepare(&[&OTHER]).await.unwrap_err().to_string().contains("atalho store schema")
    );

    let soon = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 4;
    let row = json!({"name": "a", "part": "b", REQUEST_ID: "1", PURGE_AT: soon});
    store.put_if(&NOTES, serde_json::from_value(row).unwrap(), None).await.unwrap();
    assert!(store.get(&NOTES, "a", "b").await.unwrap().is_some());
    tokio::time::sleep(Duration::from_secs(6)).await;
    assert_eq!(store.get(&NOTES, "a", "b").await.unwrap(), None);
}
