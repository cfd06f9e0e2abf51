//! An export is a whole way out.

use rand::prelude::*;
use serde_json::{Value, json};

use super::{counts, import, seeds};
use crate::harness::*;

const HOSTS: [&str; 8] = [
    "sho.example",
    "go.example",
    "any.example",
    "gone.example",
    "a1.example",
    "a2.example",
    "a3.example",
    "other.example",
];
const SLUGS: [&str; 10] = ["a", "B", "c", "d", "docs", "docs/x", "é", "=1", "null", "e.f/g"];
const OWNERS: [&str; 3] = ["admin", "ann", "bob"];

fn pick(random: &mut StdRng, choices: Value) -> Value {
    choices.as_array().unwrap().choose(random).unwrap().clone()
}

/// Any call that could change an answer. Many are refused, which changes none.
fn stir(up: &Server, random: &mut StdRng) {
    let (api, domain) = (up.api(), *HOSTS[..4].choose(random).unwrap());
    let (slug, owner) = (*SLUGS.choose(random).unwrap(), *OWNERS.choose(random).unwrap());
    let link = format!(
        "/v1/links/{}",
        url::form_urlencoded::byte_serialize(slug.as_bytes()).collect::<String>()
    );
    let mut url = || {
        json!(format!(
            "https://t{}.example/{}",
            random.random_range(0..6),
            ["", "p?a=1#f", "p/"].choose(random).unwrap()
        ))
    };
    let (target, other) = (url(), url());
    match random.random_range(0..20) {
        0..10 => {
            let mut new = json!({"slug": slug, "domain": domain, "owner": owner, "url": target});
            for _ in 0..random.random_range(0..4) {
                let choices = json!([{"redirect": 301}, {"redirect": 307}, {"forward_query": "target_wins"}, {"forward_query": "append"},
                    {"forward_path": true}, {"path_match": "exact"}, {"path_match": "slash"}, {"path_match": "prefix"}, {"path_match": "below"},
                    {"paused": true}, {"ttl": "1s"}, {"ttl": "1s", "expired_url": other}, {"starts_at": "2200-01-01T00:00:00Z", "ttl": "never"},
                    {"password": "sesame"}, {"rules": [{"url": other, "languages": ["pt"]}]}, {"split": [{"url": other, "percent": 100}]},
                    {"url": format!("http://{domain}/{}", SLUGS.choose(random).unwrap())}]);
                new.as_object_mut()
                    .unwrap()
                    .extend(pick(random, choices).as_object().unwrap().clone());
            }
            api.send("POST /v1/links", new)
        }
        10 | 11 => api.call(&format!("DELETE {link}?domain={domain}")),
        12 | 13 => api.call(&format!(
            "POST {link}/{}?domain={domain}",
            ["block", "erase", "erase"].choose(random).unwrap()
        )),
        _ => {
            let alias = HOSTS[random.random_range(4..7)];
            let choices = json!([{"aliases": [alias]}, {"aliases": [alias]}, {"aliases": []}, {"root_url": target}, {"not_found_url": target},
                {"not_found_url": "https://old.example/", "keep_path": true}, {"not_found_page": "<p>\"none\",\n"}, {"gone_page": "=gone"},
                {"files": {"robots.txt": "Disallow: /"}}, {"reuse": true}, {"owners": ["ann", "bob"]}]);
            api.send(&format!("PATCH /v1/domains/{domain}"), pick(random, choices))
        }
    };
}

fn answers(up: &Server) -> Vec<String> {
    let slugs = SLUGS.iter().map(|slug| slug.replace('é', "%C3%A9"));
    let paths =
        slugs.flat_map(|slug| ["/?a=2", "?a=2", "/z", "+"].map(|end| format!("/{slug}{end}")));
    let paths =
        Vec::from_iter(paths.chain(["/", "/b", "/s/a", "/s/c", "/robots.txt"].map(String::from)));
    let ask = |host: &str, path: &str| {
        let answer = up.visit_with(
            path,
            &[
                ("Host", host),
                ("Accept-Language", if path.ends_with("/?a=2") { "pt" } else { "en" }),
            ],
        );
        format!("{host}{path} {} {} {}", answer.status, answer.header("location"), answer.text)
    };
    HOSTS.iter().flat_map(|host| paths.iter().map(|path| ask(host, path))).collect()
}

#[test]
fn any_state_answers_alike_once_it_is_exported_and_imported_into_an_empty_server() {
    let mut met = String::new();
    for seed in seeds("EXPORT_SEEDS", 4) {
        let mut random = StdRng::seed_from_u64(seed as u64);
        let from = Server::up(&[
            "--public-url",
            ["http://sho.example", "http://sho.example/s"][seed / 2 % 2],
        ]);
        ["go.example", "any.example --case-insensitive", "gone.example"]
            .into_iter()
            .for_each(|domain| drop(from.tell(&format!("domain add {domain}"))));
        (0..120).for_each(|_| stir(&from, &mut random));
        for command in ["block host t0.example", "block owner bob", "domain remove gone.example"] {
            if random.random_bool(0.8) {
                from.tell(command);
            }
        }
        std::thread::sleep(std::time::Duration::from_secs(1));
        let (file, expected) =
            (from.tell(&format!("export --format {}", ["jsonl", "csv"][seed % 2])), answers(&from));

        let to = Server::up(&[]);
        let [dry, real, again] =
            [&["--dry-run"][..], &[], &[]].map(|flags| import(&to, &file, flags));
        assert_eq!(
            (real.0, counts(&dry), &dry.1["policies"]),
            (0, counts(&real), &real.1["policies"]),
            "seed {seed}: {}",
            real.2
        );
        assert_eq!(
            (counts(&again), &again.1["policies"]),
            (format!("0 0 {} []", real.1["created"]), &json!(0)),
            "seed {seed}: {}",
            again.2
        );
        let found = answers(&to);
        let differing = Vec::from_iter(
            found.iter().zip(&expected).filter(|(found, expected)| found != expected),
        );
        assert!(differing.is_empty(), "seed {seed}: {differing:#?}");

        let back = import(&from, &file, &["--update"]);
        assert_eq!(
            (counts(&back), &back.1["policies"]),
            (counts(&again), &json!(0)),
            "seed {seed}: {}",
            back.2
        );
        met += &from.tell("export");
    }
    for kind in [
        r#""url":"""#,
        r#""blocked_by":"host""#,
        r#""blocked_by":"owner""#,
        r#""blocked_by":"link""#,
        r#""removed":true"#,
        r#""state":"paused""#,
        r#""former_aliases":["a"#,
    ] {
        assert!(met.contains(kind), "no state had {kind}");
    }
}

#[test]
fn a_tombstone_keeps_its_slug_and_a_block_can_be_lifted_where_it_arrives() {
    let (from, to) = (Server::up(&[]), Server::up(&[]));
    from.tell("link create tel:1 --slug erased --owner ann");
    from.tell("link create bad.example --slug bad");
    ["link erase erased", "block host bad.example"]
        .into_iter()
        .for_each(|command| drop(from.tell(command)));
    assert_eq!(counts(&import(&to, &from.tell("export"), &["--verify"])), "2 0 0 []");
    to.api()
        .acting_as("bob", "editor")
        .send("POST /v1/links", json!({"url": "tel:2", "slug": "erased"}))
        .expect(409);
    to.tell("block host bad.example --lift");
    assert_eq!(["/erased", "/bad"].map(|path| to.leads(path)), ["410", "302 https://bad.example/"]);
}

#[test]
fn a_part_of_an_export_keeps_what_was_stopped_stopped_and_domains_apart() {
    let (from, to) = (Server::up(&[]), Server::up(&[]));
    from.tell("domain add go.example");
    from.tell("link create bad.example --slug bad --tag t");
    from.tell("link create tel:1 --slug far --domain go.example");
    from.tell("block host bad.example");
    assert_eq!(
        (counts(&import(&to, &from.tell("export --tag t"), &[])), to.leads("/bad")),
        ("1 0 0 []".into(), "410".into())
    );
    assert!(
        import(&to, &from.tell("export --domain go.example"), &[])
            .2
            .contains("`atalho domain add go.example`")
    );
    assert!(
        import(&to, &from.api().call("GET /v1/links:export").text, &[]).2.contains("several hosts")
    );
    let newer = import(
        &to,
        &from.tell("export").replace("\"export_version\":2", "\"export_version\":3"),
        &[],
    );
    assert!(
        newer.0 == 1 && newer.2.contains("version 3") && to.leads("go.example/far") == "404",
        "{newer:?}"
    );
}

#[test]
fn an_export_changes_nothing_in_the_server_that_made_it() {
    let up = Server::up(&[]);
    import(&up, "slug,url,clicks\na,tel:1,5\n", &[]);
    up.visit("/a");
    up.api().stats_with("/v1/stats", [1, 0]);
    let before = up.tell("export");
    for format in ["jsonl", "csv"] {
        assert_eq!(
            counts(&import(&up, &up.tell(&format!("export --format {format}")), &["--update"])),
            "0 0 1 []"
        );
    }
    assert_eq!(up.tell("export"), before);
}

#[test]
fn an_export_comes_back_whole_in_either_format() {
    let from = Server::up(&[]);
    let api = from.api();
    api.create(json!({"url": "https://example.com/a", "slug": "=007/é", "title": " '=x\n", "tags": ["a,b", "-c"], "owner": "acme", "redirect": 308,
        "forward_query": "target_wins", "metadata": {"n": 1.5, "z": [null]}, "password": "sesame", "forward_path": true, "expired_url": "tel:0",
        "rules": [{"url": "https://example.com/i", "devices": ["ios"]}], "split": [{"url": "https://example.com/b", "percent": 5}], "starts_at": "2020-01-01T00:00:00Z"}));
    api.create_numbered(0..4);
    api.send("PATCH /v1/links/n0", json!({"ttl": "never"})).expect(200);
    api.call("DELETE /v1/links/n1").expect(204);
    api.call("DELETE /v1/links/n2").expect(204);
    api.call("POST /v1/links/n2/block").expect(200);
    api.send("PATCH /v1/links/n3", json!({"ttl": "1s"})).expect(200);
    from.visit("/n0");
    api.stats_with("/v1/stats", [1, 0]);
    eventually("it has expired", || from.leads("/n3") == "410");
    let exported = |up: &Server| {
        let mut links = Vec::from_iter(
            up.tell("export").lines().map(|line| serde_json::from_str::<Value>(line).unwrap()),
        );
        for link in &mut links {
            link["clicks"] = (link["clicks"].as_u64().unwrap()
                + link["imported_clicks"].as_u64().unwrap())
            .into();
            let is_down = ["deleted", "blocked"].contains(&link["state"].as_str().unwrap());
            let new = ["id", "etag", "short_url", "domain", "imported_clicks"]
                .into_iter()
                .chain(is_down.then_some("updated_at"));
            new.for_each(|field| drop(link[field].take()));
        }
        links.sort_by_key(|link| link["slug"].to_string());
        links
    };
    for format in ["jsonl", "csv"] {
        let (to, file) = (Server::up(&[]), from.tell(&format!("export --format {format}")));
        assert_eq!(
            [(); 2].map(|()| counts(&import(&to, &file, &["--verify"]))),
            ["5 0 0 []", "0 0 5 []"]
        );
        assert_eq!(exported(&to), exported(&from), "{format}");
        assert_eq!(
            request("POST", to.url("listen") + "/=007/%C3%A9", &[], "password=sesame")
                .unwrap()
                .status,
            303
        );
        to.api().call("POST /v1/links/n3/restore").expect(200);
    }
    let by_a_viewer = api.acting_as("acme", "viewer").call("GET /v1/links:export").text;
    assert!(
        !by_a_viewer.contains("argon2")
            && import(&from, &by_a_viewer, &[]).2.contains("would be open to all")
    );
}

#[test]
fn a_domain_that_is_merged_into_another_leaves_that_one_its_settings() {
    let (from, to) = (Server::up(&[]), Server::up(&[]));
    for (domain, root) in [
        ("update default", "tel:1"),
        ("add a.example", "tel:2"),
        ("add b.example", "tel:3"),
        ("add c.example", "tel:4"),
    ] {
        from.tell(&format!("domain {domain} --root-url {root}"));
    }
    from.tell("link create tel:5 --slug a --domain a.example");
    let flags =
        ["a.example=default", "b.example=c.example"].map(|pair| ["--map-domain", pair]).concat();
    let merged = import(&to, &from.tell("export"), &[&flags[..], &["--update"]].concat());
    assert_eq!((counts(&merged), &merged.1["policies"]), ("1 0 0 []".into(), &json!(2)));
    assert_eq!(
        ["/", "c.example/", "/a"].map(|path| to.leads(path)),
        ["302 tel:1", "302 tel:4", "302 tel:5"]
    );
}
