//! The three commercial purge APIs, against stand-ins that enforce the documented limits and errors.

use std::collections::BTreeSet;
use std::time::Instant;

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::harness::*;

struct Vendor {
    /// Each request that it has done.
    purged: Vec<Vec<String>>,
    is_failing: bool,
    /// What a client did that it must not.
    offences: Vec<String>,
    references: BTreeSet<String>,
    /// What is left of its allowance, and since when.
    bucket: Option<(f64, Instant)>,
}

impl Vendor {
    /// `rate` is the allowance for a second and the most that can be saved up, and `cost` this request's.
    fn take(
        &mut self,
        tags: Vec<String>,
        is_sound: bool,
        (rate, most): (f64, f64),
        cost: f64,
    ) -> Result<(), StatusCode> {
        let left = self
            .bucket
            .map_or(most, |(left, since)| most.min(left + rate * since.elapsed().as_secs_f64()));
        self.bucket = Some((left - cost, Instant::now()));
        let is_hex = |tag: &String| {
            tag.len() == 16 && tag.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        };
        if !is_sound || left < cost || tags.is_empty() || !tags.iter().all(is_hex) {
            self.offences.push(format!("sound: {is_sound}, allowed: {left}, tags: {tags:?}"));
            return Err(if left < cost {
                StatusCode::TOO_MANY_REQUESTS
            } else {
                StatusCode::BAD_REQUEST
            });
        }
        (!self.is_failing).then(|| self.purged.push(tags)).ok_or(StatusCode::OK)
    }

    fn times(&self, tag: &str) -> usize {
        self.purged.iter().filter(|tags| tags.iter().any(|purged| purged == tag)).count()
    }
}

fn list(body: &str, name: &str) -> Vec<String> {
    serde_json::from_value(serde_json::from_str::<Value>(body).unwrap()[name].take()).unwrap()
}

fn fastly(vendor: &mut Vendor, path: &str, headers: &HeaderMap, body: &str) -> Response {
    let keys = list(body, "surrogate_keys");
    let is_sound = path == "/service/ID/purge"
        && headers["fastly-key"] == "sesame"
        && !headers.contains_key("fastly-soft-purge")
        && keys.len() <= 256;
    match vendor.take(keys.clone(), is_sound, (100_000.0 / 3600.0, 2000.0), keys.len() as f64) {
        Ok(()) => Json(Value::from_iter(keys.into_iter().map(|key| (key, "id")))).into_response(),
        Err(StatusCode::OK) => {
            (StatusCode::TOO_MANY_REQUESTS, [("Retry-After", "1")], "out of order").into_response()
        }
        Err(status) => status.into_response(),
    }
}

/// On the Pro plan. It reports a failure with status 200.
fn cloudflare(vendor: &mut Vendor, path: &str, headers: &HeaderMap, body: &str) -> Response {
    let tags = list(body, "tags");
    let is_sound = path == "/zones/ID/purge_cache"
        && headers["authorization"] == "Bearer sesame"
        && tags.len() <= 100;
    match vendor.take(tags, is_sound, (5.0, 25.0), 1.0) {
        Ok(()) => Json(json!({"success": true, "errors": []})).into_response(),
        Err(status) => (
            status,
            Json(json!({"success": false, "errors": [{"code": 1, "message": "out of order"}]})),
        )
            .into_response(),
    }
}

fn cloudfront(vendor: &mut Vendor, path: &str, headers: &HeaderMap, body: &str) -> Response {
    let all = |name: &str| {
        Vec::from_iter(
            body.split(&format!("<{name}>")).skip(1).map(|rest| rest.split('<').next().unwrap()),
        )
    };
    let tags =
        Vec::from_iter(all("Path").iter().map(|item| item.strip_prefix('#').unwrap().to_owned()));
    let signature = headers["authorization"].to_str().unwrap();
    let is_sound = path == "/2020-05-31/distribution/ID/invalidation"
        && signature.starts_with("AWS4-HMAC-SHA256 Credential=test/")
        && signature.contains("/us-east-1/cloudfront/aws4_request")
        && all("Quantity") == [tags.len().to_string()]
        && vendor.references.insert(all("CallerReference")[0].into());
    match vendor.take(tags.clone(), is_sound, (150.0, 150.0), tags.len() as f64) {
        Ok(()) => StatusCode::CREATED.into_response(),
        Err(_) => {
            (StatusCode::BAD_REQUEST, "<Code>TooManyInvalidationsInProgress</Code>out of order")
                .into_response()
        }
    }
}

fn purges_through(
    profile: &str,
    header: &str,
    answer: fn(&mut Vendor, &str, &HeaderMap, &str) -> Response,
) {
    let (purged, offences, references) = Default::default();
    let vendor = Mock::start(
        Vendor { purged, is_failing: false, offences, references, bucket: None },
        answer,
    );
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("token"), "sesame\n").unwrap();
    let site =
        Site::default().with("AWS_ACCESS_KEY_ID", "test").with("AWS_SECRET_ACCESS_KEY", "test");
    let site = site.with("AWS_EC2_METADATA_DISABLED", true).with("AWS_ENDPOINT_URL", &vendor.url);
    let flags = [
        "--edge-profile",
        profile,
        "--edge-purge-ids",
        "ID",
        "--edge-token-file",
        "token",
        "--edge-plan",
        "pro",
        "--edge-api-url",
        &vendor.url,
    ];
    let mut up = Server::start_at(&site, home, "up", &flags);
    let (admin, acme) = (up.api(), up.api().acting_as("acme", "editor"));
    let edge = || admin.call("GET /v1/status").json["edges"][0].clone();
    let tags = |up: &Server, slug: &str| {
        Vec::from_iter(
            up.visit(&format!("/{slug}")).header(header).split([' ', ',']).map(String::from),
        )
    };

    // Neither a create, nor an expiry, nor a change that no visitor sees is worth a purge.
    acme.create_numbered(0..300);
    admin.create(json!({"url": "a.bad.example", "slug": "bad"}));
    admin.create(json!({"url": "example.com", "slug": "brief", "ttl": "1s"}));
    acme.send("PATCH /v1/links/n1", json!({"title": "t"})).expect(200);
    eventually("it has expired", || admin.story("brief").ends_with("expired"));
    let (first, bad) = (tags(&up, "n0"), tags(&up, "bad"));
    assert_eq!((vendor.state().purged.len(), &edge()["backlog"]), (0, &json!(0)));

    vendor.state().is_failing = true;
    acme.send(
        "POST /v1/links:update",
        json!({"owner": "acme", "changes": {"redirect": 301}, "page_size": 300}),
    )
    .expect(200);
    admin.call("POST /v1/hosts/bad.example/block").expect(200);
    eventually("the backlog shows", || edge()["backlog"] == 301 && edge()["failure"].is_string());
    let status = up.tell("status");
    assert!(
        status.contains(&format!("{profile} ID"))
            && status.contains("out of order")
            && !status.contains("sesame"),
        "{status}"
    );
    up.kill();
    vendor.state().is_failing = false;
    up.restart();
    eventually("all is purged twice", || {
        vendor.state().purged.concat().len() >= 602 && edge()["backlog"] == 0
    });

    let owner = tags(&up, "n0")[3].clone();
    admin.call("POST /v1/owners/acme/block").expect(200);
    eventually("the owner's links are purged", || vendor.state().times(&owner) > 0);
    let vendor = vendor.state();
    assert_eq!(
        (vendor.times(&first[0]), vendor.times(&first[2]), &vendor.offences[..]),
        (2, 0, &[][..])
    );
    assert!(vendor.purged[0].iter().any(|tag| bad.contains(tag)), "the takedown went first");
}

#[test]
fn fastly_is_purged_within_its_limits_through_failures_and_a_kill() {
    purges_through("fastly", "surrogate-key", fastly);
}

#[test]
fn cloudflare_is_purged_within_its_limits_through_failures_and_a_kill() {
    purges_through("cloudflare", "cache-tag", cloudflare);
}

#[test]
fn cloudfront_is_purged_within_its_limits_through_failures_and_a_kill() {
    purges_through("cloudfront", "cache-tag", cloudfront);
}
