//! Where a host and a path lead: claims, checks for loops and blocks all agree with the node.

use serde_json::json;

use crate::harness::*;

fn claim(api: &Api, slug: &str) -> String {
    api.send("POST /v1/links", json!({"url": "tel:second", "slug": slug})).refusal().trim().into()
}

#[test]
fn a_printed_link_outlasts_new_domains_and_a_new_public_url() {
    let mut up = Server::up(&[]);
    up.restart_with("ATALHO_PUBLIC_URL", "https://sho.example");
    up.api().create(json!({"url": "tel:default", "slug": "menu"}));
    let leads = |up: &Server, hosts: [&str; 2]| hosts.map(|host| up.leads(&format!("{host}/menu")));
    let printed = ["sho.example", "www.sho.example"];

    up.tell("domain add go.example --alias www.go.example --alias old.go.example");
    assert_eq!(leads(&up, printed), ["302 tel:default"; 2]);
    up.restart_with("ATALHO_PUBLIC_URL", "https://new.example");
    assert_eq!(leads(&up, printed), ["302 tel:default"; 2]);

    // A link of another domain that is no longer served must not turn into the default's.
    up.api()
        .send("PATCH /v1/domains/go.example", json!({"aliases": ["www.go.example"]}))
        .expect(200);
    assert_eq!(leads(&up, ["old.go.example", "www.go.example"]), ["404"; 2]);
    up.tell("domain remove go.example");
    up.restart();
    assert_eq!(leads(&up, ["go.example", "www.go.example"]), ["404"; 2]);
    assert_eq!(leads(&up, ["old.go.example", "any.example"]), ["404", "302 tel:default"]);
}

#[test]
fn an_ended_slug_is_for_its_last_owner_or_an_admin() {
    let up = Server::up(&["--lifecycle-grace", "1s", "--lifecycle-cooldown", "1s"]);
    let [first, stranger] = ["first", "stranger"].map(|owner| up.api().acting_as(owner, "editor"));
    let slugs = [json!("kept"), json!("given"), json!(null)].map(|slug| {
        let link = first.create(json!({"url": "tel:first", "slug": slug, "ttl": "1s"}));
        link["slug"].as_str().unwrap().to_owned()
    });
    for slug in &slugs {
        eventually("it is reclaimed", || up.api().story(slug).ends_with("reclaimed"));
        assert_eq!(
            (claim(&stranger, slug), up.leads(&format!("/{slug}"))),
            ("409 slug_taken".into(), "410".into())
        );
    }
    assert_eq!([claim(&first, "kept"), claim(&up.api(), "given")], ["201"; 2]);
    assert_eq!(up.api().call("GET /v1/domains/default/pool").expect(200)["reclaimed"], 1);
}

#[test]
fn no_new_slug_takes_the_visitors_of_another_owners_link() {
    let up = Server::up(&[]);
    let [first, second] = ["first", "second"].map(|owner| up.api().acting_as(owner, "editor"));
    first.create(json!({"url": "example.com/docs", "slug": "docs", "forward_path": true}));
    first.create(json!({"url": "tel:first", "slug": "menu"}));
    for slug in ["docs/install", "docs/a/b/c", "docs.", "menu.", "menu+", "menu),", "menu!"] {
        let before = up.leads(&format!("/{slug}"));
        assert_eq!(claim(&second, slug), "409 slug_taken", "{slug}");
        let batch = second
            .send("POST /v1/links:batch", json!({"links": [{"url": "tel:second", "slug": slug}]}));
        assert_eq!(batch.expect(200)["results"][0]["error"]["code"], "slug_taken");
        assert_eq!(up.leads(&format!("/{slug}")), before);
    }
    std::fs::write(up.home.path().join("in.csv"), "slug,url\ndocs/imported,tel:second\n").unwrap();
    let mut import = atalho(up.home.path());
    let (status, _, error) =
        run(import.args(["import", "in.csv", "--api", &second.url]).env("ATALHO_KEY", &second.key));
    assert_eq!(
        (status, up.leads("/docs/imported")),
        (1, "302 https://example.com/docs/imported".into()),
        "{error}"
    );

    let free = [
        claim(&second, "menu/today"),
        claim(&second, "docs2"),
        claim(&first, "docs/own"),
        claim(&up.api(), "menu."),
    ];
    assert_eq!(free, ["201"; 4]);
}

#[test]
fn a_block_holds_for_a_domains_own_redirects() {
    let up = Server::up(&[]);
    up.tell("domain update default --root-url https://bad.example/ --not-found-url https://www.bad.example/");
    let leads = || [up.leads("/"), up.leads("/miss")];
    up.tell("block host bad.example");
    assert_eq!(leads(), ["404"; 2]);
    let again = up.api().send(
        "POST /v1/domains",
        json!({"name": "go.example", "root_url": "https://bad.example/"}),
    );
    assert_eq!(again.refusal(), "400 target_blocked");
    up.tell("block host bad.example --lift");
    assert_eq!(leads(), ["302 https://bad.example/", "302 https://www.bad.example/"]);
    std::fs::write(up.data().join("deny.txt"), "bad.example\n").unwrap();
    eventually("the deny file holds too", || leads() == ["404"; 2]);
}

#[test]
fn a_loop_is_refused_whichever_part_would_close_it() {
    let up = Server::up(&["--public-url", "https://sho.example"]);
    let api = up.api();
    let link = |domain: &str, slug: &str, url: &str| {
        ("POST /v1/links".to_owned(), json!({"domain": domain, "slug": slug, "url": url}))
    };
    let set = |domain: &str, field: &str, url: &str| {
        (format!("PATCH /v1/domains/{domain}"), json!({field: url}))
    };
    for (round, is_reversed) in [false, true].into_iter().enumerate() {
        let [a, b, c, d, e] =
            ["a", "b", "c", "d", "e"].map(|name| format!("{name}{round}.example"));
        for name in [&a, &b, &c, &d, &e] {
            up.tell(&format!("domain add {name}"));
        }
        for mut parts in [
            [
                link(&a, "home", &format!("https://{a}/")),
                set(&a, "root_url", &format!("https://{a}/home")),
            ],
            [
                set(&b, "not_found_url", &format!("https://{c}/x")),
                set(&c, "not_found_url", &format!("https://{b}/y")),
            ],
            [
                link(&e, "back", &format!("https://{d}/miss")),
                set(&d, "not_found_url", &format!("https://{e}/back.")),
            ],
        ] {
            parts.rotate_left(is_reversed.into());
            let [first, second] = parts.map(|(line, body)| api.send(&line, body));
            assert!(first.status < 300, "{first:?}");
            assert!(
                second.refusal() == "400 invalid_input" && second.text.contains("loop"),
                "{second:?}"
            );
        }
    }
}

#[test]
fn a_miss_is_not_sent_to_itself_on_a_host_that_nobody_knew_to_be_ours() {
    let up = Server::up(&["--public-url", "https://sho.example"]);
    up.tell("domain update default --root-url https://www.sho.example/ --not-found-url https://www.sho.example/404");
    let leads = ["sho.example/miss", "www.sho.example/", "www.sho.example/404"]
        .map(|visit| up.leads(visit));
    assert_eq!(
        leads,
        ["302 https://www.sho.example/404", "302 https://www.sho.example/404", "404"]
    );
}

#[test]
fn a_public_url_may_have_a_path_whether_or_not_a_proxy_takes_it_off() {
    let up = Server::up(&["--public-url", "https://example.com/s"]);
    let link = up.api().create(json!({"url": "tel:1", "slug": "menu"}));
    assert_eq!(link["short_url"], "https://example.com/s/menu");
    assert_eq!(
        ["/s/menu", "/menu", "/s/menu."].map(|path| up.leads(&format!("example.com{path}"))),
        ["302 tel:1"; 3]
    );
    assert_eq!(up.visit("example.com/s/menu+").status, 200);
    assert_eq!(claim(&up.api(), "s/menu"), "400 invalid_input");
    let circular = up
        .api()
        .send("POST /v1/links", json!({"url": "https://example.com/s/self", "slug": "self"}));
    assert_eq!(circular.refusal(), "400 invalid_input");
    // The rest of that host is not ours.
    up.api().create(json!({"url": "https://example.com/about", "slug": "about"}));
}

#[test]
fn a_rule_by_country_is_refused_unless_it_can_match() {
    let with = |country: &str| json!({"url": "tel:1", "rules": [{"url": "tel:2", "countries": [country]}]});
    let mut up = Server::up(&[]).ready();
    let refused = up.api().send("POST /v1/links", with("PT"));
    assert_eq!(refused.refusal(), "400 invalid_input");
    assert!(
        refused.text.contains("clicks.country_file")
            && refused.text.contains("clicks.trusted_proxies"),
        "{refused:?}"
    );

    let source = Server::up(&["--clicks-trusted-proxies", "127.0.0.1"]).ready();
    let mut row = with("PT");
    row["slug"] = "imported".into();
    source.api().create(row);
    std::fs::write(up.home.path().join("in.jsonl"), source.tell("export")).unwrap();
    let (status, _, said) = up.ask(&["import", "in.jsonl"]);
    assert!(status == 0 && said.contains("countr"), "{said}");
    let retitled = up.api().send("PATCH /v1/links/imported", json!({"title": "kept"})).expect(200);
    assert_eq!(retitled["rules"][0]["countries"], json!(["PT"]));

    up.terminate();
    up.restart_with("ATALHO_CLICKS_TRUSTED_PROXIES", "127.0.0.1");
    let up = up.ready();
    up.api().create(with("PT"));
    for code in ["EN", "UK", "ZZ"] {
        let refused = up.api().send("POST /v1/links", with(code));
        assert!(refused.status == 400 && refused.text.contains(code), "{refused:?}");
    }
}
