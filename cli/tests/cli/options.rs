//! Rules, splits, passwords, fallbacks, forwarded paths and QR codes, from the API to a node that is left alone.

use serde_json::json;

use crate::clicks::{PHONE, geoip};
use crate::harness::*;

#[test]
fn a_node_alone_answers_by_country_by_chance_and_by_password_on_either_driver() {
    for io in ["auto", "epoll"] {
        let mut control = Server::control(&[]);
        std::fs::write(control.home.path().join("geoip"), geoip()).unwrap();
        let geoip = control.home.path().join("geoip").display().to_string();
        let flags = [
            "--io",
            io,
            "--clicks-enabled",
            "false",
            "--clicks-trusted-proxies",
            "127.0.0.1",
            "--clicks-country-file",
            &geoip,
        ];
        let mut node = control.node(&flags).ready();
        let flags = ["--rule", "device=mobile country=br,de tel:1", "--split", "50% tel:2"];
        assert_eq!(
            control.ask(&[&["link", "create", "tel:0", "--slug", "a"], &flags[..]].concat()).0,
            0
        );
        control.tell("link create tel:3 --slug locked --password sésame");
        assert!(
            control.tell("link get a").contains("device=mobile country=BR,DE tel:1")
                && !control.tell("link get locked --json").contains("argon2")
        );
        control.kill();
        node.restart();

        let leads =
            |headers: &[(&str, &str)]| node.visit_with("/a", headers).header("location").to_owned();
        assert_eq!(
            [("Atalho-Country", "DE"), ("X-Forwarded-For", "203.0.113.1")]
                .map(|header| leads(&[("User-Agent", PHONE), header])),
            ["tel:1"; 2]
        );
        let others =
            std::collections::BTreeSet::from_iter((0..60).map(|_| leads(&[("User-Agent", PHONE)])));
        assert!(others.iter().eq(["tel:0", "tel:2"]), "{others:?}");

        let guess = |password: &str, from: &str| {
            request(
                "POST",
                node.url("listen") + "/locked",
                &[("X-Forwarded-For", from)],
                format!("password={password}"),
            )
            .unwrap()
        };
        assert_eq!(
            [(); 6].map(|()| guess("no", "10.0.0.1").status),
            [401, 401, 401, 401, 401, 429]
        );
        let right = guess("se%CC%81same", "10.0.0.2");
        assert_eq!(
            (right.status, right.header("location"), right.header("cache-control")),
            (303, "tel:3", "private, no-store")
        );
        assert_eq!(
            (guess("s%C3%A9same", "10.0.0.1").status, node.leads("/locked")),
            (429, "401".into())
        );
    }
}

#[test]
fn a_fallback_outlives_grace_and_every_target_is_held_to_the_rules() {
    let up = Server::up(&["--lifecycle-grace", "1s", "--lifecycle-cooldown", "1s"]);
    let (admin, own) = (up.api(), up.url("listen"));
    admin.create(
        json!({"url": "tel:1", "slug": "over", "ttl": "1s", "expired_url": "after.example"}),
    );
    for slug in ["anew", "ending"] {
        admin.create(json!({"url": "tel:1", "slug": slug, "ttl": "1s", "expired_url": "tel:2"}));
    }
    admin.create(json!({"url": "tel:1", "slug": "plain", "ttl": "1s"}));
    admin.create(json!({"url": format!("{own}/b?q"), "slug": "docs", "forward_path": true}));
    eventually("the plain one is gone", || admin.story("plain").ends_with("reclaimed"));
    assert_eq!(
        (up.leads("/over"), up.leads("/docs/x/y")),
        ("302 https://after.example/".into(), format!("302 {own}/b/x/y?q"))
    );
    admin.stats_with("/v1/links/docs/stats", [1, 0]);
    assert_eq!(
        admin
            .acting_as("other", "editor")
            .send("POST /v1/links", json!({"url": "tel:2", "slug": "over"}))
            .status,
        409
    );
    admin.create(json!({"url": "tel:3", "slug": "anew"}));
    let ended = admin.send("PATCH /v1/links/ending", json!({"expired_url": null})).expect(200);
    assert_eq!(ended["expires_at"], ended["updated_at"], "its grace begins only now");
    assert_eq!(admin.slugs("q=after.example"), ["over"]);

    admin.call("POST /v1/hosts/after.example/block").expect(200);
    assert_eq!(
        (up.leads("/over"), &admin.call("GET /v1/links/over").json["blocked_by"]),
        ("410".into(), &json!("host"))
    );
    let rule =
        |condition: &str, value: &str| json!({"rules": [{"url": "tel:1", condition: [value]}]});
    for (mut body, cause) in [
        (
            json!({"split": [{"url": "www.after.example", "percent": 1}]}),
            "split: links to after.example",
        ),
        (
            json!({"slug": "b/x", "expired_url": format!("{own}/docs/x")}),
            "expired_url: it leads back",
        ),
        (json!({"slug": "c", "url": format!("{own}/c/more"), "forward_path": true}), "in a loop"),
        (
            json!({"split": [{"url": "tel:1", "percent": 60}, {"url": "tel:2", "percent": 41}]}),
            "at most 100",
        ),
        (json!({"rules": [{"url": "javascript:x", "devices": ["ios"]}]}), "not allowed"),
        (json!({"rules": [{"url": "tel:1"}]}), "it needs devices"),
        (rule("devices", "fridge"), "one of ios"),
        (rule("countries", "UK"), "is GB"),
        (rule("languages", "pt br"), "such as pt"),
        (json!({"url": "tel:1", "expired_url": "tel:1", "forward_path": true}), "http or https"),
        (json!({"slug": "a/b/c/d/e/f/g/h/i/j/k", "path_match": "prefix"}), "11 segments"),
        (json!({"path_match": "exact", "forward_path": true}), "no path follows"),
        (json!({"path_match": "all"}), "expected one of loose"),
        (json!({"password_hash": "$2a$12$x"}), "argon2id"),
        (json!({"password": "p".repeat(257)}), "257 bytes"),
    ] {
        body.as_object_mut().unwrap().entry("url").or_insert("example.com".into());
        let refusal = admin.send("POST /v1/links", body).expect(400);
        assert!(refusal["detail"].as_str().unwrap().contains(cause), "{cause}: {refusal}");
    }
    let changes = json!({"expired_url": null, "ttl": "1d", "password": "a"});
    assert_eq!(
        (
            admin.send("PATCH /v1/links/over", changes).expect(200)["has_password"].take(),
            up.leads("/over")
        ),
        (json!(true), "401".into())
    );
    assert_eq!(
        admin.call("GET /v1/links/over/history").json["events"][0]["fields"],
        json!(["expires_at", "expired_url", "password"])
    );
    admin.send("PATCH /v1/links/over", json!({"password": null})).expect(200);
    assert_eq!(up.leads("/over"), "302 tel:1");
}

#[test]
fn a_create_with_a_password_is_known_again_by_its_idempotency_key() {
    let up = Server::up(&[]);
    let (url, bearer) = (up.api().url + "/v1/links", format!("Bearer {}", up.api().key));
    let headers = [("Authorization", &*bearer), ("Idempotency-Key", "k")];
    let [first, again, other] = ["a", "a", "b"].map(|password| {
        request(
            "POST",
            url.clone(),
            &headers,
            json!({"url": "tel:1", "password": password}).to_string(),
        )
        .unwrap()
    });
    assert_eq!((again.expect(201), other.status), (first.expect(201), 409));
}

#[test]
fn another_reader_finds_the_short_url_in_its_qr_code() {
    let up = Server::up(&[]);
    let link = up.api().create(json!({"url": "tel:1", "slug": "olá"}));
    up.tell("link qr olá --out code.png --size 300");
    let mut decoder = png::Decoder::new(std::io::Cursor::new(
        std::fs::read(up.home.path().join("code.png")).unwrap(),
    ));
    decoder.set_transformations(png::Transformations::EXPAND);
    let mut reader = decoder.read_info().unwrap();
    let side = reader.info().width as usize;
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    reader.next_frame(&mut pixels).unwrap();
    let mut image =
        rqrr::PreparedImage::prepare_from_greyscale(side, side, |x, y| pixels[y * side + x]);
    assert_eq!(
        (image.detect_grids()[0].decode().unwrap().1, side >= 300),
        (link["short_url"].as_str().unwrap().into(), true)
    );

    let svg = up.api().call("GET /v1/links/ol%C3%A1/qr");
    let text = up.tell("link qr olá --format text");
    let dark = text.chars().map(|block| "▀▄██".matches(block).count()).sum::<usize>();
    assert_eq!(
        (svg.header("content-type"), svg.text.matches("h1v1").count()),
        ("image/svg+xml", dark)
    );
    assert_eq!(
        ["size=0", "size=4097", "format=gif"]
            .map(|query| up.api().call(&format!("GET /v1/links/ol%C3%A1/qr?{query}")).status),
        [400; 3]
    );
}

#[test]
fn a_link_takes_the_paths_that_it_says_and_leaves_the_others_to_a_shorter_slug() {
    let up = Server::up(&[]);
    let api = up.api();
    api.create(json!({"url": "https://e.example/rest", "slug": "in", "path_match": "prefix"}));
    for (path_match, forwards, [bare, slash, below, dotted]) in [
        ("loose", false, ["t?q", "t?q", "rest", "t?q"]),
        ("loose", true, ["t?q", "t?q", "t/b/?q", "t?q"]),
        ("exact", false, ["t?q", "rest", "rest", "rest"]),
        ("slash", false, ["rest", "t?q", "rest", "rest"]),
        ("prefix", false, ["t?q", "t?q", "t?q", "rest"]),
        ("prefix", true, ["t?q", "t?q/", "t?q/b/", "rest"]),
        ("below", false, ["rest", "t?q", "t?q", "rest"]),
        ("below", true, ["rest", "t?q", "t?qb/", "rest"]),
    ] {
        let slug = format!("in/{path_match}-{forwards}");
        let new = json!({"url": "https://e.example/t?q", "slug": slug, "path_match": path_match, "forward_path": forwards});
        let link = api.send("POST /v1/links", new).expect(201);
        let short_url = link["short_url"].as_str().unwrap();
        assert_eq!(
            up.leads(&short_url[short_url.find("/in/").unwrap()..]),
            "302 https://e.example/t?q"
        );
        assert_eq!(
            ["", "/", "/b/", "."].map(|suffix| up.leads(&format!("/{slug}{suffix}"))),
            [bare, slash, below, dotted].map(|end| format!("302 https://e.example/{end}")),
            "{slug}"
        );
    }
}

#[test]
fn an_appended_query_loses_no_pair() {
    let up = Server::up(&[]);
    up.tell("link create https://e.example/?a=1 --slug a --forward-query append");
    assert_eq!(
        ["/a", "/a?a=2"].map(|path| up.leads(path)),
        ["302 https://e.example/?a=1", "302 https://e.example/?a=1&a=2"]
    );
    assert_eq!(up.api().call("GET /v1/links/a").json["forward_query"], "append");
    up.tell("link update a --forward-query off");
    assert_eq!(up.leads("/a?a=2"), "302 https://e.example/?a=1");
}
