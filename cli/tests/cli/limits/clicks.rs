//! What stats keep apart, and what an edge's log may hold.

use atalho_link::Timestamp;
use atalho_protocol::connect_lazily;
use atalho_protocol::v1::{self, feed_client::FeedClient};
use prost::Message;
use serde_json::{Value, json};

use super::*;
use crate::harness::*;

/// The names in one list of stats, and the clicks under `(other)`.
fn named_and_other(list: &Value) -> (usize, u64) {
    let shares = list.as_array().unwrap().iter();
    let (other, named): (Vec<_>, Vec<_>) = shares.partition(|share| share["name"] == "(other)");
    (named.len(), other.iter().map(|share| share["count"].as_u64().unwrap()).sum())
}

#[tokio::test]
async fn one_name_too_many_is_blurred_and_its_click_still_counts() {
    let control = Server::control(&[]);
    let api = control.api();
    let [referrers, countries, shown, tags] = [
        "Referrers in an hour",
        "Countries in an hour",
        "Referrers in an answer",
        "Tags that get a link's clicks",
    ]
    .map(|name| limit(name).value());
    let mut feed = FeedClient::new(connect_lazily(&api.url, &api.key).unwrap());
    let cluster = feed.describe(v1::DescribeRequest::default()).await.unwrap().into_inner().cluster;

    // A link, the list that overflows, its room, and how many names each hour gets.
    let cases = [
        ("a", "referrers", referrers, usize::MAX),
        ("b", "countries", countries, usize::MAX),
        ("c", "referrers", shown, referrers),
    ];
    let (now, mut tallies) = (Timestamp::now().hour(), Vec::new());
    for (slug, _, room, each_hour) in cases {
        let tags = Vec::from_iter((1..=tags + 1).map(|place| format!("{slug}{place}")));
        api.create(json!({"slug": slug, "url": "tel:1", "tags": tags}));
        let codes =
            ('A'..='Z').flat_map(|first| ('A'..='Z').map(move |second| format!("{first}{second}")));
        for (number, country) in codes.take(room + 1).enumerate() {
            let hour = now - u32::try_from(number / each_hour).unwrap();
            let (slug, referrer) = (slug.into(), format!("r{number}.example"));
            let tally = v1::Tally { slug, hour, country, referrer, count: 1, ..Default::default() };
            tallies.extend(tally.encode_length_delimited_to_vec());
        }
    }
    feed.ship_clicks(v1::ClickBatch { cluster, id: "a".into(), tallies: tallies.into() })
        .await
        .unwrap();

    for (slug, list, room, _) in cases {
        let stats = api.stats_with(&format!("/v1/links/{slug}/stats"), [room as u64 + 1, 0]);
        assert_eq!(named_and_other(&stats[list]), (room, 1), "{slug}");
    }
    api.stats_with(&format!("/v1/stats?tag=a{tags}"), [referrers as u64 + 1, 0]);
    api.stats_with(&format!("/v1/stats?tag=a{}", tags + 1), [0, 0]);
}

#[test]
fn an_edges_log_has_its_limits() {
    let control = Server::control(&[]);
    let api = control.api();
    api.create_numbered(0..1);
    let send = |log: &str| api.try_raw("POST /v1/edge-logs", &[], log).unwrap();
    let request = |seconds_ago: usize, bytes: usize, cache: &str| {
        let time = Timestamp::now().millis() / 1000 - seconds_ago as u64;
        let fields = format!(
            r#""time": {time}, "method": "GET", "host": "h", "path": "/n0", "status": 302"#
        );
        padded(
            &format!(r#"{{"id": "{time}", {fields}, "cache": "{cache}", "user_agent": ""#),
            bytes,
            "\"}",
        ) + "\n"
    };
    let good = request(0, 200, "MISS");
    let refusals = |lines: &str| send(&(good.clone() + lines)).expect(200)["errors"].take();

    limit("Lines of an edge's log in a call")
        .holds("lines", |n| send(&(good.clone() + &"\n".repeat(n - 1))));

    let line = limit("Line of an edge's log");
    assert_eq!(refusals(&request(0, line.value(), "MISS")), json!([]));
    line.is_named_in(
        refusals(&request(0, line.value() + 1, "MISS"))[0]["detail"].as_str().unwrap(),
    );

    // The clock moves on meanwhile, so the one that is taken is some minutes younger.
    let age = limit("Age of a request in an edge's log");
    assert_eq!(
        refusals(&request(age.value() - 300, 200, "HIT")).to_string().matches("old").count(),
        0
    );
    age.is_named_in(refusals(&request(age.value() + 1, 200, "HIT"))[0]["detail"].as_str().unwrap());

    let named = limit("Refused lines that are named").value();
    let result = send(&(good.clone() + &"{}\n".repeat(named + 1))).expect(200);
    assert!(result["errors"].as_array().unwrap().len() == named && result["failed"] == named + 1);
}
