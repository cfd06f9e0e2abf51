//! Against moto's DynamoDB API, directly and through a proxy that misbehaves as the real one may.
//! `testbed/stores` starts both.

use std::collections::BTreeMap;

use atalho_store::{Kind, Outcome, PURGE_AT, REQUEST_ID, Row, Store, Table, Writes, conformance};
use atalho_store_dynamodb::DynamoDb;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_dynamodb::config::{Credentials, SharedCredentialsProvider};
use serde_json::json;

static NOTES: Table = Table {
    name: "notes",
    writes: Writes::ConditionalInEveryRegion,
    partition: "name",
    sort: "part",
    fields: &[(REQUEST_ID, Kind::Text), ("text", Kind::Text), (PURGE_AT, Kind::Integer)],
};

/// The proxy's address, for a client that is to meet these faults.
fn endpoint(faults: &str) -> String {
    assert_eq!(std::env::var("AWS_EC2_METADATA_DISABLED").as_deref(), Ok("true"));
    let proxy = std::env::var("TESTBED_DYNAMODB").expect("run this under testbed/stores");
    format!("{proxy}/{faults}")
}

fn config(endpoint: &str) -> SdkConfig {
    let dummy =
        SharedCredentialsProvider::new(Credentials::new("test", "test", None, None, "test"));
    let config = SdkConfig::builder().endpoint_url(endpoint).credentials_provider(dummy);
    config.region(Region::new("eu-west-1")).behavior_version(BehaviorVersion::latest()).build()
}

fn connect(endpoint: &str, replicas: &[&str]) -> (DynamoDb, String) {
    let prefix = format!("test{:x}", rand::random::<u32>());
    let replicas = replicas.iter().map(|&region| region.into()).collect();
    (DynamoDb::new(&config(endpoint), prefix.parse().unwrap(), replicas).unwrap(), prefix)
}

/// How often the proxy has caused each fault at that address.
fn caused(endpoint: &str) -> BTreeMap<String, u64> {
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    agent.get(endpoint).call().unwrap().body_mut().read_json().unwrap()
}

fn note(name: usize, text: &str) -> Row {
    serde_json::from_value(
        json!({"name": name.to_string(), "part": "-", REQUEST_ID: "1", "text": text}),
    )
    .unwrap()
}

#[tokio::test]
#[ignore = "needs moto"]
async fn it_conforms() {
    conformance::run(&connect(&endpoint("none"), &[]).0).await;
}

#[tokio::test]
#[ignore = "needs moto"]
async fn it_conforms_through_throttling_lost_replies_empty_pages_and_unprocessed_items() {
    let endpoint = endpoint("throttle,lose,empty,unprocessed");
    conformance::run(&connect(&endpoint, &[]).0).await;
    assert!(caused(&endpoint).keys().eq(["empty", "lose", "throttle", "unprocessed"]));
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_put_whose_reply_is_lost_is_unknown_and_is_not_repeated() {
    let endpoint = endpoint("lose,fail");
    let (store, _) = connect(&endpoint, &[]);
    store.prepare(&[&NOTES]).await.unwrap();
    let mut unknown = [0; 2];
    for name in 0..60 {
        let outcome = store.put_if(&NOTES, note(name, ""), None).await.unwrap();
        let stored = store.get(&NOTES, &name.to_string(), "-").await.unwrap().is_some();
        assert!(outcome == Outcome::Unknown || (outcome == Outcome::Applied && stored));
        unknown[usize::from(stored)] += u32::from(outcome == Outcome::Unknown);
    }
    assert!(unknown[0] > 0 && unknown[1] > 0, "{unknown:?}");
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_row_too_large_or_a_server_that_is_down_is_an_error_and_not_unknown() {
    let (store, _) = connect(&endpoint("none"), &[]);
    let error = store.put_if(&NOTES, note(0, &"x".repeat(400 << 10)), None).await.unwrap_err();
    assert!(error.to_string().contains("400 KiB"), "{error}");
    let error = conformance::put_until_known(&store, &NOTES, note(0, ""), None).await.unwrap_err();
    assert!(error.to_string().contains("ResourceNotFound"), "{error}");
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let (store, _) = connect(&format!("http://{closed}"), &[]);
    let error = store.put_if(&NOTES, note(0, ""), None).await.unwrap_err();
    assert!(error.to_string().contains("refused"), "{error}");
}

#[tokio::test]
#[ignore = "needs moto"]
async fn tables_get_their_replicas_and_their_ttl() {
    let (store, prefix) = connect(&endpoint("none"), &["eu-west-1", "us-east-1"]);
    for _again in 0..2 {
        store.prepare(&[&NOTES]).await.unwrap();
    }
    let client = aws_sdk_dynamodb::Client::new(&config(&endpoint("none")));
    let name = prefix + "_notes";
    let table = client.describe_table().table_name(&name).send().await.unwrap().table.unwrap();
    assert!(table.replicas().iter().any(|replica| replica.region_name() == Some("us-east-1")));
    let ttl = client.describe_time_to_live().table_name(&name).send().await.unwrap();
    assert_eq!(ttl.time_to_live_description.unwrap().attribute_name.as_deref(), Some(PURGE_AT));
}
