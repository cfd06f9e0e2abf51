//! Webhooks and the stream of events.

use atalho_protocol::connect_lazily;
use atalho_protocol::v1::{WatchEventsRequest, events_client::EventsClient};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::harness::*;

#[derive(Default)]
struct Receiver {
    is_down: bool,
    /// What was signed, its signature, and the event.
    taken: Vec<(String, String, Value)>,
}

fn receive(receiver: &mut Receiver, path: &str, headers: &HeaderMap, body: &str) -> Response {
    if receiver.is_down
        || path != "/hook/"
        || headers["content-type"] != "application/cloudevents+json"
    {
        return (StatusCode::SERVICE_UNAVAILABLE, format!("no {path}")).into_response();
    }
    let [id, time, signature] = ["id", "timestamp", "signature"]
        .map(|name| headers[format!("webhook-{name}")].to_str().unwrap());
    receiver.taken.push((
        format!("{id}.{time}.{body}"),
        signature.into(),
        serde_json::from_str(body).unwrap(),
    ));
    StatusCode::NO_CONTENT.into_response()
}

impl Receiver {
    /// Each event's type, the first time that it came.
    fn story(&self) -> String {
        let mut seen = std::collections::BTreeSet::new();
        let events = self
            .taken
            .iter()
            .map(|(.., event)| event)
            .filter(|event| seen.insert(event["id"].to_string()));
        Vec::from_iter(
            events.map(|event| event["type"].as_str().unwrap().replace("atalho.link.", "")),
        )
        .join(" ")
    }
}

#[test]
fn a_dead_webhook_delays_no_other_and_catches_up_after_a_kill() {
    let mut up = Server::up(&["--lifecycle-grace", "1s", "--lifecycle-cooldown", "1s"]);
    let [live, dead] = [false, true]
        .map(|is_down| Mock::start(Receiver { is_down, ..Default::default() }, receive));
    let (admin, acme) = (up.api(), up.api().acting_as("acme", "editor"));
    acme.create(json!({"url": "tel:0"}));
    let secret = up.tell(&format!("webhook add {}/hook/ --owner acme", live.url));
    let id = admin.send("POST /v1/webhooks", json!({"url": format!("{}/hook/", dead.url), "types": ["atalho.link.created", "link.reclaimed"]})).expect(201)["id"].take();
    let link = acme.create(json!({"url": "tel:1"}));
    let slug = link["slug"].as_str().unwrap();
    up.visit(&format!("/{slug}"));
    eventually("its total has come", || live.state().story() == "created clicked");
    for line in [
        "POST /v1/links/{}/block",
        "POST /v1/links/{}/unblock",
        "DELETE /v1/links/{}",
        "POST /v1/links/{}/restore",
    ] {
        assert!(admin.call(&line.replace("{}", slug)).status < 300);
    }
    acme.send(&format!("PATCH /v1/links/{slug}"), json!({"ttl": "2s"})).expect(200);
    admin.create(json!({"url": "tel:2"}));
    eventually("its life is over", || live.state().story().ends_with("reclaimed"));
    assert_eq!(
        live.state().story(),
        "created clicked blocked unblocked deleted restored edited expiring expired grace_ended reclaimed"
    );

    let key = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap()).unwrap();
    for (signed, signature, event) in &live.state().taken {
        let mac = Hmac::<sha2::Sha256>::new_from_slice(&key).unwrap().chain_update(signed);
        mac.verify_slice(&BASE64_STANDARD.decode(&signature[3..]).unwrap()).unwrap();
        assert_eq!(
            [&event["specversion"], &event["subject"], &event["data"]["link_id"]],
            [&json!("1.0"), &link["short_url"], &link["id"]]
        );
    }
    let [created, clicked] = [0, 1].map(|index| live.state().taken[index].2["data"].clone());
    assert_eq!(
        (&created["url"], &clicked["totals"]["clicks"], &clicked["totals"]["region"]),
        (&json!("tel:1"), &json!(1), &json!("local"))
    );
    assert!(!up.tell("status").contains("/hook/"));
    let listed = up.tell("webhook list") + &up.tell("status") + &up.tell("audit");
    assert!(
        listed.contains("503 Service Unavailable")
            && listed.contains("webhook.created")
            && !listed.contains(&secret),
        "{listed}"
    );

    up.restart();
    dead.state().is_down = false;
    eventually("it has caught up", || {
        dead.state().story().len() == "created created reclaimed".len()
    });
    up.tell(&format!("webhook remove {}", id.as_str().unwrap()));
    assert_eq!(admin.column("/v1/status", "sinks", "name").len(), 1);
    for body in [
        json!({"url": "ftp://a.example"}),
        json!({"url": live.url, "types": ["link.made"]}),
        json!({}),
    ] {
        assert_eq!(admin.send("POST /v1/webhooks", body).refusal(), "400 invalid_input");
    }
}

#[test]
fn a_target_that_is_erased_while_its_event_waits_is_not_sent() {
    let control = Server::control(&[]);
    let hook = Mock::start(Receiver { is_down: true, ..Default::default() }, receive);
    control.tell(&format!("webhook add {}/hook/ --types link.created", hook.url));
    control.api().create_numbered(0..1);
    eventually("it has been tried", || control.tell("status").contains("503"));
    control.api().call("POST /v1/links/n0/erase").expect(200);
    let failures = || {
        control
            .ops("/metrics")
            .text
            .lines()
            .find(|line| line.contains("delivery_failures_total{"))
            .map(String::from)
    };
    let before = failures();
    eventually("the try that was under way is over", || failures() != before);
    hook.state().is_down = false;
    eventually("it has come", || hook.state().story() == "created");
    assert_eq!(hook.state().taken[0].2["data"]["url"], Value::Null);
}

/// The subjects of at least `count` events, and the cursor after them.
pub(crate) fn watch(
    api: &Api,
    cursor: &str,
    types: &str,
    count: usize,
) -> Result<(Vec<String>, String), tonic::Code> {
    let read = async {
        let request = WatchEventsRequest { cursor: Some(cursor.into()), types: vec![types.into()] };
        let mut answers = EventsClient::new(connect_lazily(&api.url, &api.key).unwrap())
            .watch_events(request)
            .await?
            .into_inner();
        let mut subjects = Vec::new();
        loop {
            let answer = answers.message().await?.unwrap();
            subjects.extend(
                answer
                    .events
                    .iter()
                    .map(|event| event.subject.rsplit('/').next().unwrap().to_owned()),
            );
            if subjects.len() >= count {
                return Ok((subjects, answer.cursor));
            }
        }
    };
    let limited =
        async { tokio::time::timeout(std::time::Duration::from_secs(60), read).await.unwrap() };
    tokio::runtime::Runtime::new()
        .unwrap()
        .block_on(limited)
        .map_err(|status: tonic::Status| status.code())
}

#[test]
fn the_stream_resumes_from_its_cursor_and_ends_with_its_key() {
    let mut control = Server::control(&[]);
    let (api, moderator) = (control.api(), control.api().acting_as("mo", "moderator"));
    api.create_numbered(0..1);
    let (_, now) = watch(&moderator, "", "link", 0).unwrap();
    api.create_numbered(1..700);
    let (mut first, cursor) = watch(&moderator, &now, "link", 699).unwrap();
    first.sort_by_key(|slug| slug[1..].parse::<u32>().unwrap());
    assert_eq!(first, Vec::from_iter((1..700).map(|n| format!("n{n}"))));
    control.restart();
    api.call("DELETE /v1/links/n5").expect(204);
    assert_eq!(watch(&moderator, &cursor, "link", 1).unwrap().0, ["n5"]);
    assert_eq!(watch(&moderator, "start", "link.created", 700).unwrap().0[0], "n0");
    for cursor in ["0.e", "0.e.999.0", "0.e.18446744073709551615.0"] {
        assert_eq!(watch(&moderator, cursor, "link", 0), Err(tonic::Code::InvalidArgument));
    }

    let mut command = atalho(control.home.path());
    command
        .args(["events", "--json", "--cursor", &cursor])
        .envs([("ATALHO_API", &api.url), ("ATALHO_KEY", &moderator.key)]);
    let mut watcher = command
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let line: Value = serde_json::Deserializer::from_reader(watcher.stdout.as_mut().unwrap())
        .into_iter()
        .next()
        .unwrap()
        .unwrap();
    assert!(line["type"] == "atalho.link.deleted" && line["cursor"].is_string(), "{line}");
    api.call(&format!("DELETE /v1/keys/{}", &moderator.key[7..23])).expect(204);
    let error = String::from_utf8(watcher.wait_with_output().unwrap().stderr).unwrap();
    assert!(error.contains("go on with --cursor 0.e.") && error.contains("revoked"), "{error}");
}
