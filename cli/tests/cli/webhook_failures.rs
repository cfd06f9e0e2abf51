//! A webhook that refuses one event, or says that it is gone.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::json;

use crate::harness::*;

struct Receiver {
    /// Its answer to the event of `tel:poison`.
    status: StatusCode,
    taken: String,
}

fn refusing_with(status: StatusCode) -> (Server, Mock<Receiver>, String) {
    let up = Server::up(&[]);
    let hook = Mock::start(Receiver { status, taken: String::new() }, |receiver, _, _, body| {
        let status = if body.contains("tel:poison") { receiver.status } else { StatusCode::OK };
        receiver.taken += if status.is_success() { body } else { "" };
        status.into_response()
    });
    let mut added = up
        .api()
        .send("POST /v1/webhooks", json!({"url": hook.url, "types": ["link.created"]}))
        .expect(201);
    up.api().create(json!({"url": "tel:poison"}));
    (up, hook, serde_json::from_value(added["id"].take()).unwrap())
}

#[test]
fn an_event_that_is_refused_is_set_aside_and_can_be_sent_again() {
    let (mut up, hook, id) = refusing_with(StatusCode::BAD_REQUEST);
    eventually("it has failed", || up.tell("status").contains("400"));
    up.api().create(json!({"url": "tel:later"}));
    eventually("a later one arrives", || hook.state().taken.contains("tel:later"));
    up.restart();
    eventually("the status tells of it", || {
        up.tell("status").contains(&format!("atalho webhook failures {id}"))
    });
    let listed =
        || up.api().call(&format!("GET /v1/webhooks/{id}/failures")).expect(200)["events"].take();
    assert_eq!(
        (&listed()[0]["event"]["data"]["url"], &listed()[1]),
        (&json!("tel:poison"), &json!(null))
    );
    assert!(up.tell(&format!("webhook failures {id}")).contains("400"));

    assert_eq!(up.ask(&["webhook", "resend", &id]).0, 1);
    hook.state().status = StatusCode::OK;
    up.tell(&format!("webhook resend {id}"));
    assert!(hook.state().taken.contains("tel:poison") && listed() == json!([]));
}

#[test]
fn a_webhook_that_is_gone_is_disabled_and_loses_nothing_until_it_is_enabled() {
    let (up, hook, id) = refusing_with(StatusCode::GONE);
    eventually("it is disabled", || {
        up.api().column("/v1/webhooks", "webhooks", "disabled")[0].contains("410")
    });
    up.api().create(json!({"url": "tel:later"}));
    hook.state().status = StatusCode::OK;
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(hook.state().taken, "");
    up.tell(&format!("webhook enable {id}"));
    eventually("both arrive", || {
        ["tel:poison", "tel:later"].iter().all(|url| hook.state().taken.contains(url))
    });
}
