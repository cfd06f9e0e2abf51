use std::fs;

use serde_json::json;

use crate::harness::*;

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let home = tempfile::tempdir().unwrap();
    let file = "\u{feff}threads = 1\r\npublic_url = \"https://file.example\"\r\n[links]\r\nschemes = [\"ftp\", \"tel\"]\r\n\
        default_ttl = \"never\"\r\n[edge]\r\nfresh_ttl = \"9s\"\r\n[clicks]\r\nenabled = false\r\n";
    fs::write(home.path().join("atalho.toml"), file).unwrap();
    let up = Server::start(
        home,
        "up",
        &["--config", "atalho.toml", "--public-url", "https://flag.example"],
    );
    assert_eq!(up.metric("node_threads"), 2, "the harness sets ATALHO_THREADS");
    let link = up.api().create(json!({"url": "ftp://example.com", "slug": "a"}));
    assert_eq!(
        json!([link["short_url"], link["expires_at"]]),
        json!(["https://flag.example/a", null])
    );
    up.api().send("POST /v1/links", json!({"url": "https://example.com"})).expect(400);
    assert!(up.visit("/a").header("cache-control").ends_with("s-maxage=9"));
    assert_eq!(up.metric("clicks_total"), 0);
}

#[test]
fn a_bad_setting_is_named_with_its_cause_before_anything_is_written() {
    let home = tempfile::tempdir().unwrap();
    for (file, cause) in [
        ("colour = 1", "\"colour\" is not a setting"),
        ("[links]\ncolour = 1", "\"links.colour\" is not a setting"),
        ("default-ttl = \"1d\"", "did you mean \"links.default_ttl\"?"),
        (
            "[links]\nschemes = [\"https\", \"javascript\"]",
            "links.schemes: \"javascript\" will not do: the scheme javascript can never",
        ),
        ("[edge]\nttl = 300", "edge.ttl: \"300\" will not do: expected a whole number and a unit"),
        ("memory = \"lots\"", "expected a size such as 16MiB"),
        ("io = \"fast\"", "expected one of auto, uring, epoll"),
        ("listen = [\"a\", \"b\"]", "expected one value"),
        ("listen = ", "line 1"),
    ] {
        fs::write(home.path().join("bad.toml"), file).unwrap();
        let (status, _, error) =
            run(atalho(home.path()).args(["snapshot", "verify", "none", "--config", "bad.toml"]));
        assert!(
            status == 2 && error.contains("bad.toml: ") && error.contains(cause),
            "{file}: {error}"
        );
    }
    for flags in [
        ["--threads", "0"],
        ["--store", "mysql://x"],
        ["--public-url", "sho.example"],
        ["--listen", "8080"],
    ] {
        assert_eq!(run(atalho(home.path()).arg("up").args(flags)).0, 2, "{flags:?}");
    }
    assert!(
        run(atalho(home.path()).env("ATALHO_LISTN", "x").args(["snapshot", "verify", "none"]))
            .2
            .contains("ATALHO_LISTN is not a setting")
    );
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 1);
}
