//! Against a real Cassandra that asks for a password and offers mutual TLS. `testbed/stores` starts one.

use std::time::{Duration, SystemTime};

use atalho_store::{
    Kind, Outcome, PURGE_AT, REQUEST_ID, Range, RegionRole, Row, Segment, Store, Table, Writes,
    conformance,
};
use atalho_store_cql::{Address, Cql, Settings, schema};
use futures_util::future::join_all;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use serde_json::json;

static NOTES: Table = Table {
    name: "notes",
    writes: Writes::ConditionalInEveryRegion,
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

async fn admin() -> Session {
    let admin = SessionBuilder::new().known_node(testbed("TESTBED_CQL"));
    admin.user("cassandra", "cassandra").build().await.unwrap()
}

async fn connect_as(address: &Address, role: RegionRole) -> Cql {
    let store = Cql::connect(address, &login("cassandra", "cassandra")).await.unwrap();
    store.set_region_role(role);
    store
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
    let admin = admin().await;
    let script = format!(
        "{} CREATE ROLE \"{keyspace}\" WITH PASSWORD = 'secret' AND LOGIN = true;
         GRANT SELECT ON KEYSPACE \"{keyspace}\" TO \"{keyspace}\";
         GRANT SELECT ON system_views.settings TO \"{keyspace}\";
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
    let row = serde_json::from_value(row).unwrap();
    conformance::put_until_known(&store, &NOTES, row, None).await.unwrap();
    assert!(store.get(&NOTES, "a", "b").await.unwrap().is_some());
    tokio::time::sleep(Duration::from_secs(6)).await;
    assert_eq!(store.get(&NOTES, "a", "b").await.unwrap(), None);
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_later_region_conforms_and_runs_no_transaction_on_a_shared_partition() {
    let admin = admin().await;
    for (role, runs_any) in [(RegionRole::Member, false), (RegionRole::MemberBeingUpgraded, true)] {
        let (keyspace, address) = new_keyspace();
        conformance::run(&connect_as(&address, role).await).await;
        let table =
            "SELECT id FROM system_schema.tables WHERE keyspace_name = ? AND table_name = ?";
        let id = admin.query_unpaged(table, (keyspace, "conformance_guarded")).await.unwrap();
        let id: scylla::value::Row = id.into_rows_result().unwrap().first_row().unwrap();
        let paxos = "SELECT row_key FROM system.paxos WHERE cf_id = ? ALLOW FILTERING";
        let paxos = admin.query_unpaged(paxos, id.columns).await.unwrap();
        assert_eq!(paxos.into_rows_result().unwrap().rows_num() > 0, runs_any, "{role:?}");
    }
}

/// Release 0.1 writes as a founder does.
#[tokio::test]
#[ignore = "needs Cassandra"]
async fn through_an_upgrade_each_version_of_a_row_has_one_successor() {
    use RegionRole::{Founder, Member, MemberBeingUpgraded};
    let address = new_keyspace().1;
    let stores = [connect_as(&address, Founder).await, connect_as(&address, Founder).await];
    stores[0].prepare(&[&NOTES]).await.unwrap();
    let held = async || stores[0].get(&NOTES, "a", "b").await.unwrap();
    let mut last: Option<String> = None;
    let steps = [
        [Founder, MemberBeingUpgraded],
        [MemberBeingUpgraded, Member],
        [Member, Member],
        [Member, MemberBeingUpgraded],
    ];
    for (round, roles) in steps.into_iter().flat_map(|roles| [roles; 15]).enumerate() {
        stores.iter().zip(roles).for_each(|(store, role)| store.set_region_role(role));
        let ids = [0, 1].map(|racer| format!("{round}.{racer}"));
        let race = async |(store, id): (&Cql, &String)| loop {
            let row = serde_json::from_value(json!({"name": "a", "part": "b", REQUEST_ID: id}));
            match store.put_if(&NOTES, row.unwrap(), last.as_deref()).await {
                Ok(Outcome::Unknown) | Err(_) => {}
                Ok(outcome) => return outcome,
            }
        };
        let outcomes = join_all(stores.iter().zip(&ids).map(race)).await;
        let row = held().await.unwrap();
        let winner = ids.iter().position(|id| row[REQUEST_ID] == **id).expect("one racer wins");
        assert_eq!(outcomes[1 - winner], Outcome::Conflict, "{round}");
        last = Some(ids[winner].clone());
        if round % 5 == 4 {
            stores[1].delete(&NOTES, "a", "b").await.unwrap();
            assert_eq!(held().await, None);
            last = None;
        }
    }
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_read_gets_past_more_tombstones_than_cassandra_allows() {
    static LIST: Table = Table { name: "list", writes: Writes::Plain, fields: &[], ..NOTES };
    const DELETED: u64 = 110_000;
    let (admin, (keyspace, address)) = (admin().await, new_keyspace());
    let store = connect_as(&address, RegionRole::Founder).await;
    store.prepare(&[&LIST]).await.unwrap();
    let id = |number: u64| format!("01a3185c8832{:012x}", 0x7654_3000 + number);
    let row =
        |number| serde_json::from_value::<Row>(json!({"name": "a", "part": id(number)})).unwrap();
    let kept = [0, 1, DELETED + 2, DELETED + 3].map(row);
    store.put(&LIST, kept.to_vec()).await.unwrap();
    let table = format!("\"{keyspace}\".list");
    let delete = format!("DELETE FROM {table} WHERE name = 'a' AND part IN ?");
    let delete = admin.prepare(delete).await.unwrap();
    for ids in Vec::from_iter((2..DELETED + 2).map(id)).chunks(1000) {
        admin.execute_unpaged(&delete, (ids,)).await.unwrap();
    }
    let plainly = admin.query_unpaged(format!("SELECT * FROM {table} WHERE name = 'a'"), ()).await;
    assert!(plainly.is_err(), "Cassandra no longer fails such a read");

    let range = async |after: Option<u64>, descending, limit| {
        store
            .range(&LIST, Range { after: after.map(id), descending, limit, ..Range::all("a") })
            .await
            .unwrap()
    };
    assert_eq!(range(Some(0), false, 2).await, kept[1..3]);
    assert!(range(None, true, 9).await.iter().eq(kept.iter().rev()));
    let (mut scanned, mut from) = (Vec::new(), Some(None));
    while let Some(place) = from {
        let page = store.scan(&LIST, Segment { index: 0, count: 1 }, place).await.unwrap();
        scanned.extend(page.rows);
        from = page.next.map(Some);
    }
    assert_eq!(scanned, kept);
}

#[tokio::test]
#[ignore = "needs Cassandra with TESTBED_COMMITLOG=periodic"]
async fn a_periodic_commit_log_is_refused_unless_it_is_meant() {
    let (address, settings) = (new_keyspace().1, login("cassandra", "cassandra"));
    let refusal = Cql::connect(&address, &settings).await.err().unwrap().to_string();
    assert!(
        refusal.contains("commitlog_sync: periodic") && refusal.contains("cql.allow_periodic_sync")
    );
    Cql::connect(&address, &Settings { allow_periodic_sync: true, ..settings }).await.unwrap();
}
