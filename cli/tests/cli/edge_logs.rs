//! The logs of the three commercial edges, written as their manuals describe them.

use std::io::Write;

use atalho_link::Timestamp;
use flate2::write::GzEncoder;
use serde_json::json;

use crate::clicks::{PHONE, geoip};
use crate::harness::*;

/// A method, a path, a status, and whether the cache answered.
type Request<'a> = (&'a str, &'a str, u32, bool);

const REQUESTS: [Request<'_>; 5] = [
    ("GET", "/caf%C3%A9", 302, true),
    ("GET", "/caf%C3%A9/", 302, true),
    ("GET", "/caf%C3%A9", 302, false),
    ("HEAD", "/caf%C3%A9", 302, true),
    ("GET", "/caf%C3%A9", 410, true),
];
const CLOUDFRONT_HEAD: &str = "#Version: 1.0\n#Fields: date time c-ip cs-method cs-uri-stem sc-status cs(Referer) \
    cs(User-Agent) x-edge-result-type x-edge-request-id x-host-header\n";

fn line(
    vendor: &str,
    id: usize,
    now: Timestamp,
    (method, path, status, is_hit): Request<'_>,
) -> String {
    let time = now.to_string();
    let referer = "https://a.example/b";
    let state = |names: [&'static str; 2]| names[usize::from(is_hit)];
    (match vendor {
        "fastly" => json!({"id": format!("f{id}"), "time": now.millis() * 1000, "method": method, "host": "h", "path": path, "status": status,
            "cache": state(["MISS", "HIT-CLUSTER"]), "referer": referer, "user_agent": PHONE, "country": "FR"}).to_string(),
        "cloudflare" => json!({"RayID": format!("c{id}"), "EdgeStartTimestamp": time, "ClientRequestMethod": method, "ClientRequestHost": "h",
            "ClientRequestURI": format!("{path}?a"), "EdgeResponseStatus": status, "CacheCacheStatus": state(["expired", "hit"]),
            "ClientRequestReferer": referer, "ClientRequestUserAgent": PHONE, "ClientCountry": "de"}).to_string(),
        _ => {
            let [path, agent] = [path.replace('%', "%25"), PHONE.replace(' ', "%20")];
            format!("{}\t{}\t192.0.2.1\t{method}\t{path}\t{status}\t{referer}\t{agent}\t{}\ta{id}\th", &time[..10], &time[11..19], state(["Miss", "Hit"]))
        }
    }) + "\n"
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap()
}

fn start() -> Server {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("geoip"), geoip()).unwrap();
    let control = Server::start(home, "control", &["--clicks-country-file", "geoip"]).ready();
    control.api().create(json!({"url": "example.com", "slug": "café"}));
    control
}

fn send(control: &Server, bytes: &[u8]) -> (i32, String, String) {
    std::fs::write(control.home.path().join("edge.log"), bytes).unwrap();
    control.ask(&["clicks", "send", "edge.log"])
}

#[test]
fn each_vendors_hits_count_once_however_the_file_is_sent() {
    let (control, now) = (start(), Timestamp::now());
    let node = control.api().acting_as("edges", "node");
    for (vendor, head) in [("fastly", ""), ("cloudflare", ""), ("cloudfront", CLOUDFRONT_HEAD)] {
        let lines = [0, 1, 2, 3, 4, 0].map(|id| line(vendor, id, now, REQUESTS[id]));
        let log = head.to_owned() + &lines.concat();
        let result = node.try_raw("POST /v1/edge-logs", &[], &log).unwrap().expect(200);
        assert_eq!(result, json!({"hits": 2, "ignored": 4, "failed": 0, "errors": []}), "{vendor}");
        let (first, rest) = log.split_at(log.len() / 2);
        let utf16 =
            Vec::from_iter(format!("\u{feff}{log}").encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [
            [gzip(first), gzip(rest)].concat(),
            format!("\u{feff}{}", log.replace('\n', "\r\n\r\n")).into(),
            utf16,
        ] {
            assert_eq!(
                send(&control, &bytes),
                (0, "2 from the cache, 4 ignored, 0 failed\n".into(), String::new())
            );
        }
        let zipped = ureq::post(format!("{}/v1/edge-logs", node.url)).config().proxy(None).build();
        assert_eq!(
            zipped
                .header("Authorization", format!("Bearer {}", node.key))
                .send(&gzip(&log)[..])
                .unwrap()
                .status(),
            200
        );
    }
    send(&control, line("fastly", 9, now, REQUESTS[0]).as_bytes());
    let stats = control.api().stats_with("/v1/links/caf%C3%A9/stats", [7, 0]);
    assert_eq!(
        ["countries", "referrers", "devices"].map(|list| shares(&stats[list])),
        ["FR=3 BR=2 DE=2", "a.example=7", "mobile=7"]
    );
    node.try_raw("POST /v1/edge-logs", &[], r#"{"content":"tests"}"#).unwrap().expect(200);
    assert_eq!(
        request("GET", node.url + "/.well-known/fastly/logging/challenge", &[], "").unwrap().text,
        "*\n"
    );
}

#[test]
fn a_log_that_grows_counts_once_and_a_bad_line_is_named() {
    let (control, now) = (start(), Timestamp::now());
    // It is sent in two excerpts.
    let log = CLOUDFRONT_HEAD.to_owned()
        + &String::from_iter((0..14_000).map(|id| line("cloudfront", id, now, REQUESTS[0])));
    let (status, _, error) = send(&control, &log.as_bytes()[..100_000]);
    assert!(status == 1 && error.contains("columns between tabs"), "{error}");
    let old = now - std::time::Duration::from_secs(31 * 86_400);
    let bad = [
        line("cloudfront", 1, now, ("GET", "/none", 302, true)),
        line("fastly", 1, old, REQUESTS[0]),
        "{\"id\": 1}\n".into(),
        "x".repeat(50_000),
    ];
    let (status, said, error) = send(&control, (log.clone() + &bad.concat()).as_bytes());
    assert_eq!((status, &*said), (1, "14000 from the cache, 0 ignored, 4 failed\n"));
    for cause in [
        "edge.log:14003: there is no link at h/none",
        ":14004: it is over 30 days",
        ":14005: the field time",
        ":14006: it has over",
    ] {
        assert!(error.contains(cause), "{error}");
    }
    control.api().try_raw("POST /v1/edge-logs", &[], &log).unwrap().expect(200);
    assert_eq!(send(&control, line("fastly", 1, now, REQUESTS[0]).as_bytes()).0, 0);
    control.api().stats_with("/v1/stats", [14_001, 0]);

    let (before, long) = (now - std::time::Duration::from_secs(60), "/a".repeat(600));
    for (line, cause) in [
        (line("fastly", 2, before, REQUESTS[0]), "was created later"),
        (
            line("fastly", 3, now, REQUESTS[0])
                + &line("fastly", 4, now, ("GET", &long, 302, true)),
            "too long",
        ),
    ] {
        assert!(send(&control, line.as_bytes()).2.contains(cause), "{cause}");
    }
    let zipped = gzip(&log);
    for (bytes, cause) in [
        (&b"slug,url\na,b\n"[..], "no edge's log"),
        (&zipped[..zipped.len() / 2], "cannot be read to its end"),
    ] {
        let (status, _, error) = send(&control, bytes);
        assert!(status == 1 && error.contains(cause), "{error}");
    }
}

#[test]
fn a_line_that_is_mended_in_place_counts_once() {
    let (control, now) = (start(), Timestamp::now());
    // The first and the last lines of a piece are among them, and a run at the start of the second.
    let broken = [0, 7, 399, 400, 401, 402, 450];
    let send_with = |broken: &[usize], missing: &[usize]| {
        let line = |id| match id {
            _ if broken.contains(&id) => "{\"id\": \n".into(),
            _ if missing.contains(&id) => line("fastly", id, now, ("GET", "/none", 302, true)),
            _ => line("fastly", id, now, REQUESTS[0]),
        };
        send(&control, String::from_iter((0..500).map(line)).as_bytes());
        control.api().call("GET /v1/stats").expect(200)["clicks"].take()
    };
    assert_eq!(send_with(&broken, &[30, 31]), 491);
    assert_eq!(send_with(&[7, 401], &[30]), 497);
    // One that was counted and then fails leaves no gap.
    assert_eq!(send_with(&[7, 8], &[31]), 499);
    for _ in 0..2 {
        assert_eq!(send_with(&[], &[]), 500);
    }
}
