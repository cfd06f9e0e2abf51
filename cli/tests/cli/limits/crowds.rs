//! How much may be under way at once.

use std::convert::Infallible;

use atalho_protocol::v1::{WatchEventsRequest, events_client::EventsClient};
use atalho_protocol::{CODE_TRAILER, connect_lazily};
use axum::body::{Body, Bytes};
use axum::http::Request;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::codegen::Service;

use super::*;
use crate::harness::*;

/// Fewer than the streams that a connection of HTTP/2 may have.
const CALLS_PER_CONNECTION: usize = 100;

/// Sends a body that does not end, and returns the status and the problem of its answer.
fn stalled_create(
    channel: &atalho_protocol::Authorized,
    url: &str,
    start: Bytes,
    end: CancellationToken,
) -> impl Future<Output = (u16, Value)> + use<> {
    let chunks = stream::iter([Ok::<_, Infallible>(start)]).chain(stream::pending());
    let body = Body::from_stream(chunks.take_until(end.cancelled_owned()));
    let request = Request::post(format!("{url}/v1/links")).body(tonic::body::Body::new(body));
    let mut channel = channel.clone();
    async move {
        std::future::poll_fn(|context| channel.poll_ready(context)).await.unwrap();
        let (head, body) = channel.call(request.unwrap()).await.unwrap().into_parts();
        let body = axum::body::to_bytes(Body::new(body), usize::MAX).await.unwrap();
        assert_eq!(head.headers.contains_key("retry-after"), head.status != 400);
        (head.status.as_u16(), serde_json::from_slice(&body).unwrap())
    }
}

/// Opens a call for each of `bodies`, which together are one too much, and finishes none. Exactly
/// one must be refused meanwhile. The others are then finished, and found to be no JSON.
async fn one_too_many(limit: Limit, owners: &[Api], bodies: &[usize], bystander: &Api) {
    let (mut calls, end) = (JoinSet::new(), CancellationToken::new());
    let filler = Bytes::from(text(*bodies.iter().max().unwrap()));
    for (bodies, owner) in bodies.chunks(CALLS_PER_CONNECTION).zip(owners.iter().cycle()) {
        let channel = connect_lazily(&owner.url, &owner.key).unwrap();
        for &bytes in bodies {
            calls.spawn(stalled_create(&channel, &owner.url, filler.slice(..bytes), end.clone()));
        }
    }
    let (status, problem) = calls.join_next().await.unwrap().unwrap();
    assert_eq!((status, &problem["code"]), (limit.status(), &json!(limit.code())), "{problem}");
    limit.is_named_in(problem["detail"].as_str().unwrap());
    bystander.create(json!({"url": "tel:1"}));
    end.cancel();
    for (status, problem) in calls.join_all().await {
        assert_eq!(status, 400, "{}: {problem}", limit.name);
    }
}

#[tokio::test]
async fn one_call_too_many_is_refused_at_once_and_another_owner_is_served() {
    let control = Server::control(&[]);
    let owner = |name: usize| control.api().acting_as(&name.to_string(), "editor");
    let (owners, admin) = (Vec::from_iter((0..8).map(owner)), control.api());

    for (name, owners) in
        [("An owner's calls under way", &owners[..1]), ("Calls under way", &owners)]
    {
        let calls = limit(name);
        let bodies = vec![1; calls.value() + 1];
        one_too_many(calls, owners, &bodies, &admin).await;
    }

    let bytes = limit("An owner's bodies and untaken answers");
    let mut bodies = [bytes.value() / 16; 16];
    bodies[0] += 1;
    one_too_many(bytes, &owners[..1], &bodies, &admin).await;

    let overflows =
        |bound| control.metric(&format!("control_overflows_total{{bound=\"{bound}\"}}"));
    assert_eq!(["owner_share", "calls"].map(overflows), [2, 1]);
}

#[tokio::test]
async fn streams_and_exports_share_one_limit() {
    let (control, limit) = (Server::control(&[]), limit("An owner's exports and streams"));
    let (api, mut open) = (control.api(), Vec::new());
    let mut events = EventsClient::new(connect_lazily(&api.url, &api.key).unwrap());
    for _ in 0..limit.value() {
        open.push(events.watch_events(WatchEventsRequest::default()).await.unwrap());
    }
    let refusal = events.watch_events(WatchEventsRequest::default()).await.unwrap_err();
    assert_eq!(refusal.metadata().get(CODE_TRAILER).unwrap(), limit.code());
    limit.refuses(api.call("GET /v1/links:export"), "exports");
    api.acting_as("ann", "viewer").call("GET /v1/links:export").expect(200);
}
