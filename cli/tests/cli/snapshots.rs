use std::fs;

use atalho_snapshot::{Options, Replica};
use serde_json::{Value, json};

use crate::harness::*;

fn build(bytes: &[u8], flags: &[&str]) -> (tempfile::TempDir, i32, Value, String) {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("in.csv"), bytes).unwrap();
    let (status, output, notes) = run(atalho(home.path())
        .args(["snapshot", "build", "in.csv", "--out", "data", "--json"])
        .args(flags));
    (home, status, serde_json::from_str(&output).unwrap_or_default(), notes)
}

fn error_lines(summary: &Value) -> Value {
    summary["errors"].as_array().unwrap().iter().map(|error| error["line"].clone()).collect()
}

#[test]
fn a_built_snapshot_is_served_as_it_is_inspected_and_verified() {
    let csv = String::from_iter(
        ["slug,url\n".into()].into_iter().chain((0..1000).map(|n| format!("n{n},{}\n", target(n)))),
    );
    let (home, status, summary, _) = build(csv.as_bytes(), &["--snapshot-shard-size", "16KiB"]);
    assert_eq!((status, &summary["created"]), (0, &json!(1000)));
    let node = Server::start(home, "node", &[]);
    assert_eq!(
        (node.is_ready(), node.redirects(0..200), node.metric("clicks_total")),
        (true, 200, 200)
    );

    let snapshot = |words: &[&str]| run(atalho(node.home.path()).arg("snapshot").args(words));
    let inspected: Value =
        serde_json::from_str(&snapshot(&["inspect", "data", "--json"]).1).unwrap();
    assert_eq!(
        [&inspected["stats"]["shard_links"], &inspected["stats"]["shards"]],
        [&summary["created"], &summary["shards"]]
    );
    assert_eq!(
        snapshot(&["inspect", "data", "--slug", "n7"]).1,
        format!("active 302 {}\n", target(7))
    );
    assert_eq!(snapshot(&["verify", "data"]).0, 0);
    assert!(snapshot(&["build", "in.csv", "--out", "data"]).2.contains("--force replaces it"));

    let damaged = node.shard_files("").remove(0);
    flip_a_bit(&damaged);
    let (status, _, report) = snapshot(&["verify", "data"]);
    assert!(
        status == 1 && report.contains(damaged.file_name().unwrap().to_str().unwrap()),
        "{report}"
    );
    assert!((500..1000).contains(&node.redirects(0..1000)));
    assert_eq!(
        [
            snapshot(&["build", "in.csv", "--out", "data", "--force"]).0,
            snapshot(&["verify", "data"]).0
        ],
        [0, 0]
    );
}

#[test]
fn a_file_as_people_save_it_gives_the_same_links() {
    let clean = "slug,url\n007,https://example.com/a\npromoção,\"https://example.com/?a=1,2;3\"\n";
    let utf16 =
        |text: &str, order: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(order));
    let tabbed =
        "Slug\tURL\r\n007\thttps://example.com/a\r\npromoção\thttps://example.com/?a=1,2;3\r\n";
    for bytes in [
        clean.into(),
        clean.trim().into(),
        clean.replace('\n', "\r").into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")).into(),
        format!("{clean}{clean}").into(),
        utf16(&format!("\u{feff}{tabbed}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{tabbed}"), u16::to_be_bytes),
        "sep=;\nLinks, for March;;\n;;\nNote; Long URL ;SLUG\n\"a\nb\";example.com/a ; /007/\n;;\n;\"example.com/?a=1,2;3\";promo%C3%A7%C3%A3o\n".into(),
    ] {
        let bytes: Vec<u8> = bytes;
        let (home, status, summary, notes) = build(&bytes, &[]);
        assert_eq!((status, &summary["created"]), (0, &json!(2)), "{}: {notes}", bytes.escape_ascii());
        let view = Replica::open(&home.path().join("data"), Options::default()).unwrap().view();
        for (slug, url) in [("007", "https://example.com/a"), ("promoção", "https://example.com/?a=1,2;3")] {
            assert_eq!(view.get(&slug.parse::<atalho_link::Slug>().unwrap().into()).unwrap().unwrap().target.as_str(), url);
        }
    }
}

#[test]
fn bad_rows_are_reported_by_the_line_an_editor_shows_and_good_rows_go_in() {
    let rows = "Title\n\nslug,url,note\na,tel:1,\"two\nlines\"\n\nb,not a link\n,tel:1\na,tel:2\na,tel:1\nc,tel:1,x,y\né,tel:1\n\n\nd,tel:1,\"open\ne,tel:1\n";
    for line_end in ["\n", "\r\n", "\r"] {
        let (_, status, summary, notes) = build(rows.replace('\n', line_end).as_bytes(), &[]);
        assert_eq!(
            json!([status, summary["created"], summary["unchanged"], error_lines(&summary)]),
            json!([1, 2, 1, [7, 8, 9, 11, 15]])
        );
        for cause in [
            "not used: note",
            "line 7: url: it is not a URL",
            "line 8: slug: it is empty",
            "another target at line 4",
            "more cells",
            "never closed",
        ] {
            assert!(notes.contains(cause), "{cause}: {notes}");
        }
    }
    let sly = "z,tel:1\nslug,url,title\na,tel:1,\"12 inch\nb,tel:1,B\nc,tel:1,\"C\"\nd,example.com/?at=1,2,\ne,tel:1,,\n";
    let summary = build(sly.as_bytes(), &[]).2;
    assert_eq!(json!([summary["created"], error_lines(&summary)]), json!([1, [1, 3, 6]]));
    let (_, _, summary, notes) = build(b"slug,url\n\xc3\xa9\xc3\xa9,tel:1\n\xe9,tel:1\n", &[]);
    assert!(error_lines(&summary) == json!([3]) && notes.contains("--encoding"), "{notes}");
}

#[test]
fn the_links_of_two_hosts_share_a_snapshot_only_if_they_are_told_to() {
    let file = b"short url,url\na.example/a,tel:1\nb.example/b,tel:2\n";
    assert_eq!(error_lines(&build(file, &[]).2), json!([3]));
    assert_eq!(
        build(file, &["--map-domain", "a.example=default", "--map-domain", "b.example=default"]).2
            ["created"],
        2
    );
}

#[test]
fn a_file_without_a_usable_row_leaves_the_snapshot_and_its_tokens() {
    let (home, status, _, _) = build(b"url\ntel:1\n", &[]);
    let tokens = || fs::read_to_string(home.path().join("data/tokens.csv")).unwrap();
    let (before, snapshot) = (tokens(), || {
        let mut command = atalho(home.path());
        command.arg("snapshot");
        command
    });
    fs::write(home.path().join("bad.csv"), "url\nnot a link\n").unwrap();
    let again = run(snapshot().args(["build", "bad.csv", "--out", "data", "--force"]));
    assert!(
        status == 0 && again.0 == 1 && again.2.contains("no snapshot was written"),
        "{again:?}"
    );

    assert_eq!(tokens(), before);
    let token = before.lines().nth(1).unwrap().split('"').nth(1).unwrap();
    assert_eq!(run(snapshot().args(["inspect", "data", "--slug", token])).1, "active 302 tel:1\n");
}

#[test]
fn a_link_with_a_limit_on_clicks_is_refused_since_a_node_alone_cannot_serve_it() {
    let (_, status, summary, notes) = build(b"slug,url,max_clicks\na,tel:1,\nb,tel:2,5\n", &[]);
    assert_eq!(json!([status, summary["created"], error_lines(&summary)]), json!([1, 1, [3]]));
    assert!(notes.contains("max_clicks: it takes a control plane"), "{notes}");
}

#[test]
fn a_file_that_cannot_be_read_at_all_writes_nothing() {
    for (bytes, cause) in [
        (&b""[..], "it is empty"),
        (b"a,tel:1\n", "slug,url"),
        (b"slug,url,URL\n", "two columns"),
        (b"\x1f\x8b\x08", "gzip"),
    ] {
        let (home, status, _, notes) = build(bytes, &[]);
        assert!(
            status == 1 && notes.contains(cause) && !home.path().join("data").exists(),
            "{notes}"
        );
    }
}
