//! Single clicks: listing them, following them, subscribing to them, and their end.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use atalho_link::Timestamp;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::ship;
use crate::harness::*;

#[test]
fn a_reader_that_keeps_its_token_gets_each_later_click_once() {
    let control = Server::control(&[]);
    let (api, now) = (control.api(), Timestamp::now());
    let link = api.create(json!({"slug": "=a", "url": "tel:1"}));
    api.create_numbered(0..1);
    let mut token = String::new();
    let mut read = || {
        let page =
            api.call(&format!("GET /v1/clicks?slug==a&page_size=2&page_token={token}")).expect(200);
        token = page["next_page_token"].as_str().unwrap().into();
        let clicks = page["clicks"].as_array().unwrap().iter();
        assert!(
            clicks
                .clone()
                .all(|click| click["link_id"] == link["id"]
                    && click["short_url"] == link["short_url"])
        );
        (
            String::from_iter(clicks.map(|click| click["referrer"].as_str().unwrap())),
            page["has_more"] == true,
        )
    };
    let click = |slug, minutes, referrer| (slug, now - Duration::from_mins(minutes), referrer);
    assert_eq!(read(), (String::new(), false));
    ship(
        &api,
        "a",
        &[click("=a", 1, "c"), click("n0", 2, "x"), click("=a", 3, "b"), click("=a", 4, "a")],
    )
    .unwrap();
    assert_eq!(
        [read(), read(), read()],
        [("ab".into(), true), ("c".into(), false), (String::new(), false)]
    );
    // A late one is older than those that have been read.
    ship(&api, "b", &[click("=a", 60, "d")]).unwrap();
    assert_eq!([read(), read()], [("d".into(), false), (String::new(), false)]);
    assert_eq!(api.call("GET /v1/clicks?page_token=no").refusal(), "400 invalid_input");

    let csv = control.tell("clicks --from 30m --format csv --tz UTC");
    let rows =
        Vec::from_iter(csv::Reader::from_reader(csv.as_bytes()).into_records().map(Result::unwrap));
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| format!("{} {}", &row[2], &row[6]))),
        ["'=a a", "'=a b", "n0 x", "'=a c"]
    );
    let (_, lines, more) = control.ask(&["clicks", "--json", "--limit", "2"]);
    assert!(
        lines
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["referrer"].take())
            .eq(["a", "b"])
    );
    let rest =
        control.tell(&format!("clicks --page-token {}", more.trim().rsplit(' ').next().unwrap()));
    assert!(rest.starts_with("TIME") && rest.lines().count() == 4, "{rest}");
}

#[test]
fn the_command_follows_clicks_through_a_restart() {
    let mut up = Server::up(&[]);
    let api = up.api();
    api.create_numbered(0..3);
    up.redirects([0]);
    api.stats_with("/v1/stats", [1, 0]);
    let mut command = atalho(up.home.path());
    command.envs([("ATALHO_API", &api.url), ("ATALHO_KEY", &api.key)]).stdout(Stdio::piped());
    let mut follower = command.args(["clicks", "--follow", "--limit", "2"]).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().starts_with("TIME"));
    up.redirects([1]);
    assert!(lines.next().unwrap().ends_with("/n1"));
    up.restart();
    eventually("it serves", || up.redirects([2]) == 1);
    assert!(lines.next().unwrap().ends_with("/n2") && lines.next().is_none());
    assert!(follower.wait().unwrap().success());
}

#[test]
fn a_webhook_that_asks_gets_batches_and_nothing_is_stored_for_it() {
    let control = Server::control(&[]);
    let (api, now) = (control.api(), Timestamp::now());
    let hooks =
        ["--types clicks", "--types clicks.counted --owner ann", "--owner ann"].map(|flags| {
            let hook = Mock::start(Vec::<Value>::new(), |taken, _, _, body| {
                taken.push(serde_json::from_str(body).unwrap());
                StatusCode::OK.into_response()
            });
            control.tell(&format!("webhook add {} {flags}", hook.url));
            hook
        });
    api.create_numbered(0..1);
    api.create(json!({"slug": "a", "url": "tel:1", "owner": "ann"}));
    ship(&api, "a", &[&[("n0", now, ""); 1100][..], &[("a", now, "r.example"); 2]].concat())
        .unwrap();

    let sizes = |index: usize| {
        let taken = hooks[index].state();
        Vec::from_iter(
            taken.iter().filter_map(|event| Some(event["data"]["clicks"].as_array()?.len())),
        )
    };
    eventually("all have come", || {
        sizes(0) == [500, 500, 102] && sizes(1) == [2] && hooks[2].state().len() == 2
    });
    let batch = hooks[1].state()[0].clone();
    assert_eq!(
        [&batch["type"], &batch["data"]["clicks"][1]["referrer"]],
        ["atalho.clicks.counted", "r.example"]
    );
    assert!(
        hooks[2].state().iter().any(|event| event["data"]["totals"]["clicks"] == 2)
            && sizes(2).is_empty()
    );
    let stored = unpacked(&control.data().join("atalho.db"), "events");
    assert!(stored.contains("link.created") && !stored.contains("click"), "{stored}");
}

#[test]
fn stats_outlive_single_clicks() {
    let mut control = Server::control(&[]);
    let (api, time) = (control.api(), Timestamp::now() - Duration::from_hours(72));
    api.create_numbered(0..1);
    ship(&api, "a", &[("n0", time, "a.example"), ("n0", time, "a.example"), ("n0", time, "")])
        .unwrap();
    let path =
        format!("GET /v1/stats?tz=Asia/Kathmandu&referrer=a.example&to={}", Timestamp::now());
    let figures = || {
        let mut stats = api.call(&path).expect(200);
        stats["counted_through"].take();
        stats
    };
    let before = figures();
    assert_eq!((&before["clicks"], api.column("/v1/clicks", "clicks", "id").len()), (&json!(2), 3));

    control.restart_with("ATALHO_CLICKS_RETENTION", "1s");
    let left = "SELECT '' FROM clicks UNION ALL SELECT '' FROM blocks WHERE NOT is_merged";
    eventually("they are gone", || {
        control.is_ready() && sqlite(&control.data().join("clicks.db"), left).is_empty()
    });
    assert_eq!((figures(), api.column("/v1/clicks", "clicks", "id").len()), (before, 0));
}
