//! Events in a real Kafka, which stops and starts again.

use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rskafka::client::ClientBuilder;
use rskafka::client::partition::UnknownTopicHandling;
use serde_json::{Value, json};

use crate::harness::*;

/// Each key's events in the order that they first came, and the partitions that have them.
fn consume(broker: &str, with_repeats: bool) -> BTreeMap<String, (Vec<Value>, BTreeSet<i32>)> {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let (client, mut all) = (
            ClientBuilder::new(vec![broker.into()]).build().await.unwrap(),
            BTreeMap::<_, (Vec<Value>, BTreeSet<_>)>::new(),
        );
        for number in 0..3 {
            let partition = client
                .partition_client("atalho.events", number, UnknownTopicHandling::Retry)
                .await
                .unwrap();
            let mut offset = 0;
            while let (records, _) = partition.fetch_records(offset, 1..1 << 20, 10).await.unwrap()
                && let Some(last) = records.last()
            {
                offset = last.offset + 1;
                for record in records.into_iter().map(|found| found.record) {
                    assert_eq!(record.headers["content-type"], b"application/cloudevents+json");
                    let event: Value = serde_json::from_slice(&record.value.unwrap()).unwrap();
                    let (events, partitions) =
                        all.entry(String::from_utf8(record.key.unwrap()).unwrap()).or_default();
                    let is_new = events.iter().all(|known| known["id"] != event["id"]);
                    events.extend((is_new || with_repeats).then_some(event));
                    partitions.insert(number);
                }
            }
        }
        all
    })
}

#[test]
#[ignore = "needs Java and Maven, for Kafka"]
fn no_event_is_missing_after_kafka_is_stopped_and_started_under_load() {
    let (folder, ip) = (tempfile::tempdir().unwrap(), own_address().replace(":0", ""));
    let (plain, secure) = (format!("{ip}:9092"), format!("{ip}:9094"));
    let start = || {
        Testbed::script("kafka", folder.path(), &[&ip]).until(|| TcpStream::connect(&plain).is_ok())
    };
    let kafka = start();
    let [ca_file, password_file] =
        ["broker.pem", "password"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&password_file, "wrong\n").unwrap();
    let flags = [
        "--kafka-brokers",
        &secure,
        "--kafka-ca-file",
        &ca_file,
        "--kafka-user",
        "atalho",
        "--kafka-password-file",
        &password_file,
    ];
    let mut control = Server::control(&flags);
    let api = control.api();
    let sink = || api.call("GET /v1/status").json["sinks"][0].clone();
    api.create(json!({"url": "tel:0"}));
    eventually("the password is refused", || {
        sink()["failure"]
            .as_str()
            .is_some_and(|cause| cause.to_lowercase().contains("authentication"))
    });
    std::fs::write(&password_file, "sesame\n").unwrap();
    control.restart();
    eventually("the first has arrived", || sink()["failure"].is_null());

    // Bounded, so that it ends by itself if the test fails.
    let (wanted, mut ids) = (AtomicUsize::new(5000), Vec::new());
    let _kafka = std::thread::scope(|scope| {
        scope.spawn(|| {
            while ids.len() < wanted.load(SeqCst) {
                let link = api.create(json!({"url": "tel:1"}));
                api.call(&format!("DELETE /v1/links/{}", link["slug"].as_str().unwrap()))
                    .expect(204);
                ids.push(link["id"].as_str().unwrap().to_owned());
            }
        });
        eventually("many have arrived", || consume(&plain, false).len() > 50);
        kafka.terminate();
        eventually("Kafka is missed", || sink()["failure"].is_string());
        let kafka = start();
        eventually("it is back", || sink()["failure"].is_null());
        wanted.store(0, SeqCst);
        kafka
    });
    control.restart_with("ATALHO_KAFKA_MECHANISM", "scram-sha-512");
    // As JSON, these are three times what a broker takes in one request.
    let longest = json!({"url": format!("https://a.example/?{}", "\\".repeat(7900))});
    api.send("POST /v1/links:batch", json!({"links": vec![longest; 600]})).expect(200);
    let (last, mut all) = (api.create(json!({"url": "tel:2"})), BTreeMap::new());
    eventually("all have arrived", || {
        all = consume(&plain, false);
        all.len() >= ids.len() + 602
            && all.contains_key(last["id"].as_str().unwrap())
            && ids.iter().all(|id| all.get(id).is_some_and(|(events, _)| events.len() >= 2))
    });
    for (events, partitions) in ids.iter().map(|id| &all[id]) {
        assert_eq!(
            (
                Vec::from_iter(events.iter().map(|event| event["type"].as_str().unwrap())),
                partitions.len()
            ),
            (vec!["atalho.link.created", "atalho.link.deleted"], 1)
        );
    }
    println!("{} events of {} links", 2 * ids.len(), ids.len());

    // A broker answers that the client is over its quota, but has taken the events all the same.
    let set_quota = |bytes| Testbed::script("kafka", folder.path(), &[&ip, bytes]).succeeds();
    set_quota("20000");
    let links = json!({"links": vec![json!({"url": "tel:3"}); 150]});
    let mut throttled = Vec::new();
    for _ in 0..4 {
        let results = api.send("POST /v1/links:batch", links.clone()).expect(200)["results"].take();
        throttled
            .extend(results.as_array().unwrap().iter().map(|result| result["link"]["id"].clone()));
    }
    eventually("those have arrived too", || {
        all = consume(&plain, true);
        throttled.iter().all(|id| all.contains_key(id.as_str().unwrap()))
    });
    assert!(throttled.iter().all(|id| all[id.as_str().unwrap()].0.len() == 1), "some came twice");
    set_quota("1000000000");

    control.restart_with("ATALHO_KAFKA_CLICKS", "true");
    let click = (last["slug"].as_str().unwrap(), atalho_link::Timestamp::now(), "");
    eventually("it takes clicks", || {
        control.is_ready() && crate::clicks::ship(&api, "a", &[click; 501]).is_ok()
    });
    eventually("the batches have arrived", || {
        let batches = consume(&plain, false).remove("clicks").unwrap_or_default().0;
        batches.iter().map(|event| event["data"]["clicks"].as_array().unwrap().len()).eq([500, 1])
    });
}
