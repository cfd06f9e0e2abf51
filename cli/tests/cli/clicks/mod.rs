//! From a visit to the stats.

mod backups;
pub(crate) mod engines;
mod figures;
mod singles;

use atalho_link::Timestamp;
use atalho_protocol::connect_lazily;
use atalho_protocol::v1::{self, feed_client::FeedClient};
use prost::Message;
use serde_json::json;

use crate::harness::*;

pub(crate) const PHONE: &str =
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) Mobile/15E148";
const DESKTOP: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0";

/// In MaxMind's format: addresses below 128.0.0.0 are in Portugal, and the others in Brazil.
pub(crate) fn geoip() -> Vec<u8> {
    let text = |text: &str| [&[0x40 | u8::try_from(text.len()).unwrap()], text.as_bytes()].concat();
    let country =
        |code| [vec![0xe1], text("country"), vec![0xe1], text("iso_code"), text(code)].concat();
    let tree = [0, 0, 17, 0, 0, 17 + u8::try_from(country("PT").len()).unwrap()];
    let facts: [(&str, &[u8]); 9] = [
        ("node_count", &[0xc1, 1]),
        ("record_size", &[0xa1, 24]),
        ("ip_version", &[0xa1, 4]),
        ("database_type", &text("Test")),
        ("languages", &[0, 4]),
        ("binary_format_major_version", &[0xa1, 2]),
        ("binary_format_minor_version", &[0xa0]),
        ("build_epoch", &[1, 2, 1]),
        ("description", &[0xe0]),
    ];
    let facts = facts.map(|(name, value)| [&text(name), value].concat()).concat();
    [&tree[..], &[0; 16], &country("PT"), &country("BR"), b"\xab\xcd\xefMaxMind.com\xe9", &facts]
        .concat()
}

#[test]
fn visits_are_told_apart_and_no_address_is_kept() {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("geoip"), geoip()).unwrap();
    let flags = [
        "--clicks-country-file",
        "geoip",
        "--clicks-trusted-proxies",
        "127.0.0.1",
        "--edge-profile",
        "cloudflare",
    ];
    let mut up = Server::start(home, "up", &flags);
    let (admin, acme) = (up.api(), up.api().acting_as("acme", "editor"));
    for (slug, tags) in [("a", vec!["x"]), ("=b", vec!["x", "y"]), ("gone", vec![])] {
        acme.create(json!({"url": "example.com", "slug": slug, "tags": tags}));
    }
    admin.create(json!({"url": "example.com", "slug": "own", "tags": ["x"]}));
    admin.call("POST /v1/links/gone/block").expect(200);
    for (path, headers) in [
        (
            "/a",
            &[
                ("User-Agent", PHONE),
                ("CF-IPCountry", "de"),
                ("Referer", "https://www.news.example/secret-page"),
            ][..],
        ),
        (
            "/a/?q",
            &[
                ("User-Agent", PHONE),
                ("CF-IPCountry", "XX"),
                ("X-Forwarded-For", "10.0.0.1, 203.0.113.77"),
            ],
        ),
        ("/a", &[("User-Agent", DESKTOP), ("Atalho-Country", "FR")]),
        (
            "/a",
            &[("User-Agent", "Slackbot-LinkExpanding 1.0"), ("Referer", "https://bots.example/")],
        ),
        ("/a", &[("User-Agent", "curl/8")]),
        ("/=b", &[]),
        ("/own", &[]),
        ("/gone", &[]),
        ("/missing", &[]),
    ] {
        up.visit_with(path, headers);
    }
    request("HEAD", up.url("listen") + "/a", &[], "").unwrap();

    admin.stats_with("/v1/stats", [5, 2]);
    let stats = acme.stats_with("/v1/links/a/stats?from=1h", [3, 2]);
    let lists = ["countries", "referrers", "devices", "bot_kinds"].map(|list| shares(&stats[list]));
    assert_eq!(
        lists,
        ["BR=1 DE=1 PT=1", "(direct)=2 news.example=1", "mobile=2 desktop=1", "bot=1 preview=1"]
    );
    assert_eq!((&stats["interval"], &stats["imported_clicks"]), (&json!("hour"), &json!(0)));
    assert_eq!(shares(&acme.stats_with("/v1/links/gone/stats", [0, 0])["refused"]), "blocked=1");
    for (api, query, clicks) in [
        (&acme, "", 4),
        (&acme, "tag=x", 4),
        (&acme, "domain=default", 4),
        (&admin, "tag=x", 5),
        (&admin, "owner=acme&tag=x", 4),
    ] {
        api.stats_with(&format!("/v1/stats?{query}"), [clicks, 2]);
    }
    let base = up.url("listen");
    assert_eq!(
        shares(&acme.call("GET /v1/stats").json["top_links"]),
        format!("{base}/a=3 {base}/=b=1")
    );
    admin.send("PATCH /v1/links/a", json!({"owner": "other"})).expect(200);
    assert_eq!(shares(&acme.call("GET /v1/stats?top=1").json["top_links"]), format!("{base}/=b=1"));

    let csv = admin.call("GET /v1/links/a/stats?format=csv&to=2100-01-01");
    assert!(
        csv.header("content-type").starts_with("text/csv")
            && csv.text.contains("\"referrers\",\"news.example\",\"1\"\n")
    );
    assert_eq!(up.tell("link stats a --format csv --to 2100-01-01"), csv.text.trim());
    assert!(csv.text.contains(r#""span","1970-01-01T00:00:00Z/2100-01-02T00:00:00Z""#));
    assert!(
        up.tell("link stats a").starts_with("3 clicks, 2 bots, 3 visitors\n")
            && up.tell("stats --tag y").contains("/=b  1  █")
    );
    for query in [
        "from=noon",
        "to=2020-01-01&from=2021-01-01",
        "interval=week",
        "top=101",
        "format=xml",
        "tz=Mars/Olympus",
        "country=Brazil",
        "device=fridge",
        "referrer=a%20b",
        "domain=no.example",
        "link=a",
    ] {
        assert_eq!(
            admin.call(&format!("GET /v1/stats?{query}")).refusal(),
            "400 invalid_input",
            "{query}"
        );
    }
    admin.call("POST /v1/links/own/erase").expect(200);
    eventually("its stats are gone", || admin.call("GET /v1/links/own/stats").json["clicks"] == 0);
    assert!(up.terminate().success());
    let read = |name| std::fs::read(up.data().join(name)).unwrap_or_default();
    let store = ["atalho.db", "atalho.db-wal", "clicks.db", "clicks.db-wal"].map(read).concat();
    let store = String::from_utf8_lossy(&store);
    assert!(
        store.contains("news.example")
            && !["203.0.113.77", "secret-page", "Mozilla"].iter().any(|text| store.contains(text))
    );
}

#[test]
fn clicks_outlast_an_outage_a_kill_and_a_stop_and_a_new_link_inherits_none() {
    let mut control = Server::control(&[]);
    let (api, mut node) = (control.api(), control.node(&[]).ready());
    let uncounted = control.node(&["--clicks-enabled", "false"]).ready();
    api.create_numbered(0..3);
    assert_eq!((uncounted.redirects(0..3), uncounted.metric("clicks_total")), (3, 0));
    control.kill();
    // Nobody is trusted, so nobody's word on the country counts.
    node.visit_with("/n0", &[("Atalho-Country", "FR")]);
    eventually("it is in the spool", || node.metric("clicks_spool_bytes") > 0);
    node.restart();
    node.redirects([0, 1]);
    assert!(node.terminate().success());
    node.restart();
    control.restart();
    assert_eq!(shares(&api.stats_with("/v1/links/n0/stats", [2, 0])["countries"]), "(unknown)=2");

    eventually("the node is back", || node.metric("node_leased") == 1);
    api.call("DELETE /v1/links/n0").expect(204);
    api.create_numbered(0..1);
    node.redirects([0, 2]);
    assert!(node.terminate().success());
    api.stats_with("/v1/stats", [5, 0]);
    api.stats_with("/v1/links/n0/stats", [1, 0]);
    assert_eq!(spooled(&node), Vec::<std::path::PathBuf>::new());
}

/// The files of a node's batches.
fn spooled(node: &Server) -> Vec<std::path::PathBuf> {
    let files =
        std::fs::read_dir(node.data().join("clicks")).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "clicks2")).collect()
}

/// Sends a batch as a node would: for each click its slug, its time and its referrer.
pub(crate) fn ship(
    api: &Api,
    id: &str,
    clicks: &[(&str, Timestamp, &str)],
) -> Result<(), tonic::Code> {
    let frames = clicks.iter().flat_map(|&(slug, time, referrer)| {
        let visits = v1::Visits {
            texts: ["", slug, referrer].map(String::from).into(),
            link_domains: vec![0],
            link_slugs: vec![1],
            link_generations: vec![0],
            origins: vec![v1::Origin { referrer: 2, ..Default::default() }],
            base_millis: time.millis(),
            times: vec![0],
            links: vec![0],
            origin_indexes: vec![0],
            targets: vec![0],
            visitors: vec![0],
            misses: Vec::new(),
        };
        visits.encode_length_delimited_to_vec()
    });
    ship_bytes(api, id, frames.collect())
}

pub(crate) fn ship_bytes(api: &Api, id: &str, visits: Vec<u8>) -> Result<(), tonic::Code> {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut feed = FeedClient::new(connect_lazily(&api.url, &api.key).unwrap());
        let cluster =
            feed.describe(v1::DescribeRequest::default()).await.unwrap().into_inner().cluster;
        let batch = v1::VisitBatch { cluster, id: id.into(), visits: visits.into() };
        feed.ship_visits(batch).await.map(drop).map_err(|status| status.code())
    })
}

#[test]
fn a_batch_counts_once() {
    counts_once(Server::control(&[]));
}

pub(crate) fn counts_once(mut control: Server) {
    let (api, click) = (control.api(), ("n0", Timestamp::now(), ""));
    api.create_numbered(0..1);
    assert_eq!([ship(&api, "a", &[click; 900]), ship(&api, "a", &[click; 900])], [Ok(()); 2]);
    assert_eq!(ship_bytes(&api, "b", vec![9, 1]), Err(tonic::Code::InvalidArgument));
    api.stats_with("/v1/links/n0/stats", [900, 0]);
    control.restart();
    eventually("it is back", || control.is_ready());
    assert_eq!([ship(&api, "a", &[click; 901]), ship(&api, "c", &[click])], [Ok(()); 2]);
    api.stats_with("/v1/stats?owner=admin", [902, 0]);
}
