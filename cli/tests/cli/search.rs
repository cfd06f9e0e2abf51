//! Searching, totals, sorting and tags.

use std::collections::BTreeMap;

use atalho_link::Timestamp;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::clicks::ship;
use crate::harness::*;

const WORDS: [&str; 6] = ["Spring", "sale", "menu", "go", "100%", "salesman"];
const TAGS: [&str; 3] = ["a", "print", "sale"];
const OWNERS: [&str; 2] = ["ann", "bob"];

fn encoded(pairs: &[(&str, &str)]) -> String {
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

/// The slugs of every page, and the total that each of them gave.
fn pages(api: &Api, query: &str) -> (Vec<String>, Value) {
    let (mut slugs, mut token) = (Vec::new(), String::new());
    loop {
        let page = api.call(&format!("GET /v1/links?{query}&page_size=4&page_token={token}"));
        let mut page = page.expect(200);
        slugs
            .extend(page["links"].as_array().unwrap().iter().map(|link| text(link, "slug").into()));
        match page["next_page_token"].as_str() {
            Some(next) => token = next.into(),
            None => return (slugs, page["total"].take()),
        }
    }
}

fn text<'a>(link: &'a Value, field: &str) -> &'a str {
    link[field].as_str().unwrap_or_default()
}

#[test]
fn words_are_found_in_any_order_case_accent_and_spelling() {
    let up = Server::up(&["--public-url", "https://sho.example"]);
    let api = up.api();
    api.send("POST /v1/domains", json!({"name": "go.example"})).expect(201);
    for link in [
        json!({"slug": "café", "url": "https://bücher.example/été?q=a b", "title": "Ação de Natal"}),
        json!({"slug": "docs/start", "url": "https://a.example/", "tags": ["Straße"], "domain": "go.example"}),
        json!({"slug": "rules", "url": "https://a.example/x", "expired_url": "https://after.test/"}),
    ] {
        api.create(link);
    }
    for (q, slugs) in [
        ("natal ACAO", &["café"][..]),
        ("cafe\u{301}", &["café"]),
        ("https://sho.example/caf%C3%A9", &["café"]),
        ("sho.example/café", &["café"]),
        ("https://bücher.example/été?q=a b", &["café"]),
        ("xn--bcher-kva.example/%C3%A9t", &["café"]),
        ("go.example/docs strasse", &["docs/start"]),
        ("go.example", &["docs/start"]),
        ("sho.example/docs", &[]),
        ("after.te", &["rules"]),
        ("natal strasse", &[]),
        ("\" OR * NEAR(\0", &[]),
        ("  ", &["rules", "docs/start", "café"]),
    ] {
        let expected = (slugs.iter().map(|&slug| slug.into()).collect(), json!(slugs.len()));
        assert_eq!(pages(&api, &encoded(&[("q", q)])), expected, "{q}");
    }
    assert_eq!(api.slugs("url=A.example"), ["docs/start"]);
    assert_eq!(up.tell("export --url a.example/x").lines().count(), 1);
    for (query, field) in [("sort=new", "sort"), ("from=7d", "from"), ("url=javascript:1", "url")] {
        assert_eq!(api.call(&format!("GET /v1/links?{query}")).expect(400)["field"], field);
    }
}

#[test]
fn links_are_sorted_by_their_clicks_in_a_span() {
    let control = Server::control(&[]);
    let (api, now) = (control.api(), Timestamp::now());
    api.create_numbered(0..6);
    let old = now - std::time::Duration::from_hours(100);
    let visits = [("n1", old), ("n1", old), ("n1", old), ("n3", now), ("n3", now), ("n0", now)];
    ship(&api, "a", &visits.map(|(slug, time)| (slug, time, ""))).unwrap();
    let sorted = |query| pages(&api, query).0.join(" ");
    assert_eq!(sorted("sort=-clicks"), "n1 n3 n0 n5 n4 n2");
    assert_eq!(sorted("sort=clicks"), "n5 n4 n2 n0 n3 n1");
    assert_eq!(sorted("sort=-clicks&from=2d"), "n3 n0 n5 n4 n2 n1");
    assert_eq!(api.call("GET /v1/links?sort=-clicks&to=2d").expect(200)["links"][0]["clicks"], 3);

    let (status, table, notes) =
        control.ask(&["link", "list", "--sort", "-clicks", "--limit", "2"]);
    assert!(status == 0 && table.contains("CLICKS") && notes.contains("showing 2 of 6"), "{notes}");
    let token = api.call("GET /v1/links?page_size=1").expect(200)["next_page_token"].take();
    api.call(&format!("GET /v1/links?sort=clicks&page_token={}", token.as_str().unwrap()))
        .expect(400);
}

#[test]
fn search_totals_and_pages_agree_with_a_scan_through_changes_and_a_killed_rebuild() {
    agrees_with_a_scan(Server::control(&[]));
}

#[test]
#[ignore = "needs ClickHouse's engine"]
fn they_agree_on_clickhouse_too() {
    agrees_with_a_scan(Server::control(&[
        "--clicks-store",
        &crate::clicks::engines::database("search"),
    ]));
}

fn agrees_with_a_scan(mut control: Server) {
    let (api, mut random) = (control.api(), StdRng::seed_from_u64(1));
    let ann = api.acting_as("ann", "viewer");
    for round in 0..6 {
        (0..25).for_each(|_| change(&api, &mut random));
        if round == 2 {
            api.call("POST /v1/hosts/go.test/block").expect(200);
        } else if round == 3 {
            api.call("POST /v1/catalogue:rebuild").expect(202);
            control.kill();
            control.restart();
            eventually("it is whole", || {
                control.is_ready() && api.call("GET /v1/tags").status == 200
            });
        } else if round == 4 {
            api.call("POST /v1/owners/bob/block").expect(200);
            assert_eq!(control.tell("link reindex"), "The catalogue is whole.");
        }
        let export = api.call("GET /v1/links:export").text;
        let all = Vec::from_iter(export.lines().map(|line| line.parse::<Value>().unwrap()));
        compare(&api, &all, &mut random);
        let own = Vec::from_iter(all.into_iter().filter(|link| link["owner"] == "ann"));
        compare(&ann, &own, &mut random);
    }
}

/// Some are refused, as when the link is not there.
fn change(api: &Api, random: &mut StdRng) {
    let slug = format!("s{}", random.random_range(0..40));
    let [host, path, a, b] = [(); 4].map(|()| WORDS[..4].choose(random).unwrap());
    let (tags, last) = (Vec::from_iter(TAGS.sample(random, 2)), WORDS.choose(random).unwrap());
    let mut fields = json!({
        "url": format!("https://www.{host}.test/{path}"), "title": format!("{a}{b} {last}"), "tags": tags,
        "owner": OWNERS.choose(random), "paused": random.random_bool(0.2),
    });
    let answer = match random.random_range(0..10) {
        0 => api.call(&format!("DELETE /v1/links/{slug}")),
        1 => api.call(&format!("POST /v1/links/{slug}/erase")),
        2..5 => api.send(&format!("PATCH /v1/links/{slug}"), fields),
        _ => {
            fields["slug"] = slug.into();
            api.send("POST /v1/links", fields)
        }
    };
    assert!(answer.status < 500 && answer.json["code"] != "invalid_input", "{}", answer.text);
}

fn compare(api: &Api, all: &[Value], random: &mut StdRng) {
    let tags_of = |link: &Value| {
        Vec::from_iter(
            link["tags"].as_array().unwrap().iter().map(|tag| tag.as_str().unwrap().to_owned()),
        )
    };
    for _ in 0..8 {
        let count = random.random_range(0..3);
        let q = Vec::from_iter(WORDS.sample(random, count).copied()).join(" ");
        let mut sometimes = |values: &[&'static str]| {
            *values.choose(random).filter(|_| random.random_bool(0.3)).unwrap_or(&"")
        };
        let states = ["active", "paused", "deleted", "blocked"];
        let [tag, owner, state] = [&TAGS[..], &OWNERS, &states].map(&mut sometimes);
        let is_match = |link: &&Value| {
            let texts = ["short_url", "url", "title"].map(|field| text(link, field)).join(" ");
            let texts = format!("{texts} {}", tags_of(link).join(" ")).to_lowercase();
            q.to_lowercase().split(' ').all(|word| texts.contains(word))
                && (tag.is_empty() || tags_of(link).iter().any(|held| held == tag))
                && [("owner", owner), ("state", state)]
                    .iter()
                    .all(|(field, value)| value.is_empty() || link[field] == *value)
        };
        let slugs =
            Vec::from_iter(all.iter().filter(is_match).map(|link| text(link, "slug").to_owned()));
        let query = encoded(&[("q", &q), ("tag", tag), ("owner", owner), ("state", state)]);
        assert_eq!(pages(api, &query), (slugs.clone(), json!(slugs.len())), "{query}");
    }
    let mut counts = BTreeMap::<String, u64>::new();
    all.iter().flat_map(tags_of).for_each(|tag| *counts.entry(tag).or_default() += 1);
    let tags = api.call("GET /v1/tags").expect(200)["tags"].take();
    let count = |tag: &Value| (text(tag, "name").into(), tag["count"].as_u64().unwrap());
    assert_eq!(BTreeMap::from_iter(tags.as_array().unwrap().iter().map(count)), counts);
}
