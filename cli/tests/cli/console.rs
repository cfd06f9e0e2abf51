//! The console, as a person uses it, and the sessions behind it.

use atalho_link::Timestamp;
use atalho_protocol::{connect_lazily, v1};
use prost::Message;
use serde_json::json;

use crate::harness::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

#[test]
fn a_sign_in_link_works_once_and_a_session_ends_with_its_key() {
    let mut up = Server::up(&[]);
    let (admin, link) = (up.api(), up.tell("sign-in"));
    let with = |key: &str| Api { key: key.into(), ..admin.clone() };
    let once = with(link.split_once('#').unwrap().1);
    assert_eq!(
        ["GET /v1/links", "POST /v1/sessions", "POST /v1/sessions"]
            .map(|line| once.call(line).status),
        [401, 201, 401]
    );

    let session = admin.acting_as("ann", "viewer").call("POST /v1/sessions").expect(201);
    let token = session["token"].as_str().unwrap();
    up.restart();
    assert_eq!(
        ["GET /v1/links", "GET /v1/keys", "POST /v1/sessions"]
            .map(|line| with(token).call(line).status),
        [200, 403, 403]
    );
    let (id, ends) = (session["key_id"].as_str().unwrap(), token.split('_').nth(2).unwrap());
    for altered in [
        token.replace(id, &admin.key[7..23]),
        token.replace(ends, "9999999999999"),
        token[..token.len() - 4].into(),
    ] {
        assert_eq!(with(&altered).call("GET /v1/links").status, 401, "{altered}");
    }
    admin.call(&format!("DELETE /v1/keys/{id}")).expect(204);
    assert_eq!(with(token).call("GET /v1/links").status, 401);

    let page = with("").with(("Origin", "https://other.example"), "GET /", json!(null));
    assert!(
        page.header("content-security-policy")
            .starts_with("default-src 'none'; script-src 'self';")
            && page.text.contains("console/app.js")
    );
    assert_eq!([page.header("access-control-allow-origin"), page.header("set-cookie")], [""; 2]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_link_is_created_followed_edited_and_deleted() {
    let (up, browser) = (Server::up(&[]), Browser::start());
    // It is the only place to which the browser is ever sent.
    let landing = up.url("ops") + "/healthz";
    browser.open(&up.tell("sign-in"));
    browser.sees("No links yet");
    browser.inspect("empty");
    assert_eq!(
        browser.run("return [location.hash, document.activeElement.name]"),
        json!(["#/", "url"])
    );
    browser.fill("URL to shorten", "not a link\n");
    browser.sees("It is not a URL");
    browser.fill("URL to shorten", &format!("{landing}\n"));
    browser.sees("1 link");
    browser.inspect("shortened");
    let short = browser.run("return document.querySelector('.short').href");
    assert_eq!(browser.run("return [document.activeElement.innerText, document.querySelector('.qr').naturalWidth >= 512]"), json!(["Copy", true]));
    browser.keys("Copy 127", "\n");
    browser.sees("Copied.");
    browser.keys("Search", "\u{e009}v");
    assert_eq!(browser.run("return document.activeElement.value"), short);

    browser.click("Details");
    browser.click("Edit");
    browser.fill("Title", MARKUP);
    browser.click("Targeting");
    browser.click("Add a rule");
    browser.fill("Languages", "xx");
    browser.fill("Go to", "tel:1");
    browser.run(
        "[...document.querySelectorAll('summary')].find((e) => e.innerText === 'Password').click()",
    );
    browser.fill("Password", "sesame");
    browser.inspect("editor");
    browser.click("Save");
    browser.sees("Link edited title, rules, password");
    browser.sees(MARKUP);

    browser.open(&format!("{}+", short.as_str().unwrap()));
    browser.inspect("preview");
    browser.click("Continue");
    browser.fill("Password", "wrong\n");
    browser.sees("That is not the password");
    browser.inspect("password");
    browser.fill("Password", "sesame\n");
    eventually("it has arrived", || browser.run("return location.href") == *landing);
    // A headless browser says that it is one.
    up.api().stats_with("/v1/stats", [0, 1]);

    up.api().create_numbered(0..60);
    browser.open(&up.url("api"));
    browser.click("Show more");
    browser.sees("61 links");
    browser.fill("Search", "n5");
    browser.sees("11 links");
    browser.click("Select all");
    browser.inspect("selected");
    browser
        .run("[...document.querySelectorAll('button')].find((e) => e.innerText === 'Tag').click()");
    browser.fill("Tags", "five\n");
    browser.sees("Changed 11 links");
    assert_eq!(up.api().slugs("tag=five").len(), 11);
    browser.click("Select n55");
    browser.click("Delete");
    browser.sees("Delete 1 link");
    browser.click("Delete");
    browser.sees("Changed 1 link.");
    assert_eq!((up.leads("/n55"), up.redirects([54, 56])), ("410".into(), 2));

    browser.open(&format!("{}/#/link?slug=n54", up.url("api")));
    for (verb, told, status) in [("Pause", "Resume", 410), ("Resume", "Pause", 302)] {
        browser.click(verb);
        browser.sees(told);
        assert_eq!(up.visit("/n54").status, status);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn an_editor_imports_with_a_preview_and_is_kept_to_its_role() {
    let (mut up, browser) = (Server::up(&[]), Browser::start());
    let admin = up.api();
    let editor = up.api().acting_as("acme", "editor");
    let file = up.home.path().join("links.csv");
    std::fs::write(&file, format!("Slug;Long URL;Title;Created\n007;example.com/a;{MARKUP};\nmenu;example.com/b;Menu;03/04/2025\nbad;not a link;;\n")).unwrap();
    browser.open(&format!("{}/#/keys", admin.url));
    browser.fill("API key", "atalho_wrong\n");
    browser.sees("The key is not one of this cluster's");
    browser.inspect("sign-in");
    browser.fill("API key", &format!("{}\n", editor.key));
    browser.sees("It needs the role admin, and yours is editor");
    assert!(
        !browser.text().contains("Fleet")
            && !browser
                .run("return JSON.stringify(localStorage)")
                .to_string()
                .contains(&editor.key)
    );

    browser.click("Import");
    browser.keys("Choose a file", file.to_str().unwrap());
    browser.sees("could begin with the day or the month");
    browser.click("Settings");
    browser.keys("Date order", "Day");
    browser.sees("Import 2 links");
    browser.click("Settings");
    browser.sees(MARKUP);
    browser.inspect("import");
    assert_eq!(editor.slugs("").len(), 0);
    browser.click("Import 2 links");
    browser.sees("The import is done");
    assert_eq!(
        (up.leads("/007"), &editor.call("GET /v1/links/menu").json["created_at"]),
        ("302 https://example.com/a".into(), &json!("2025-04-03T00:00:00Z"))
    );
    browser.click("Undo");
    browser.sees("Undo this import");
    browser.click("Undo");
    browser.sees("2 links removed");
    assert_eq!(up.leads("/007"), "404");

    up.kill();
    browser.click("Domains");
    browser.sees("The server cannot be reached");
    browser.inspect("unreachable");
    up.restart();
    admin.call(&format!("DELETE /v1/keys/{}", &editor.key[7..23])).expect(204);
    browser.click("Try again");
    browser.sees("The key has been revoked");
}

/// A month of made-up clicks. The link `spring` has 12 today.
fn fill_with_clicks(api: &Api) {
    let links = [
        ("spring", "Spring sale", "campaign"),
        ("menu", "Lunch menu", "print"),
        ("jobs", "We are hiring", "social"),
        ("app", "Get the app", "campaign"),
    ];
    for (slug, title, tag) in links.into_iter().rev() {
        api.create(json!({"slug": slug, "title": title, "tags": [tag], "url": format!("https://www.example.com/{slug}?utm_source={tag}")}));
    }
    let sources = [
        ("PT", "news.example", v1::Visit::Mobile),
        ("BR", "social.example", v1::Visit::Mobile),
        ("DE", "", v1::Visit::Desktop),
        ("US", "mail.example", v1::Visit::Tablet),
    ];
    let mut tallies = Vec::new();
    for (rank, (slug, ..)) in (1..).zip(links) {
        for (days, (share, (country, referrer, visit))) in
            (0..30).flat_map(|days| (1..).zip(sources).map(move |source| (days, source)))
        {
            let count = if days == 0 {
                3
            } else {
                u64::from(300 + days * 37 % 7 * 40 - days * 8) / rank / share
            };
            let (hour, visit) = (Timestamp::now().hour() - 24 * days, visit.into());
            let tally = v1::Tally {
                slug: slug.into(),
                hour,
                visit,
                country: country.into(),
                referrer: referrer.into(),
                count,
                ..Default::default()
            };
            tallies.extend(tally.encode_length_delimited_to_vec());
        }
    }
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut feed =
            v1::feed_client::FeedClient::new(connect_lazily(&api.url, &api.key).unwrap());
        let cluster =
            feed.describe(v1::DescribeRequest::default()).await.unwrap().into_inner().cluster;
        feed.ship_clicks(v1::ClickBatch { cluster, id: "a".into(), tallies: tallies.into() })
            .await
            .unwrap();
    });
    eventually("they are added up", || {
        api.call("GET /v1/stats").json["series"].as_array().unwrap().len() == 30
    });
}

#[test]
#[ignore = "needs Chromium"]
fn an_admin_reads_a_chart_and_runs_the_service_in_either_light_on_any_screen() {
    let (up, browser) = (Server::up(&["--public-url", "https://go.example"]), Browser::start());
    fill_with_clicks(&up.api());
    browser.open(&up.tell("sign-in"));
    browser.click("Spring sale");
    browser.keys("Clicks over time", "\u{e014}");
    browser.sees(": 12 clicks");
    ["Portugal", "social.example", "(direct)", "tablet"]
        .into_iter()
        .for_each(|text| browser.sees(text));

    browser.click("Keys");
    browser.click("New key");
    browser.fill("Owner", "marketing\n");
    browser.sees("It is not shown again");
    let key = browser.run("return document.querySelector('.secret').innerText");
    Api { key: key.as_str().unwrap().into(), ..up.api() }
        .create(json!({"url": "www.bad.example", "slug": "offer"}));
    browser.click("Done");
    browser.click("Domains");
    browser.click("Add a domain");
    browser.fill("The bare domain", "example.com");
    browser.fill("Host name", "brand.example\n");
    browser.sees("Saved.");
    assert_eq!(up.leads("brand.example/"), "302 https://example.com/");
    browser.click("Blocks");
    browser.sees("No host or owner is blocked");
    browser.run("document.querySelector('main .primary').click()");
    browser.fill("Reason", MARKUP);
    browser.fill("Host or owner", "bad.example\n");
    browser.sees("Unblock");
    assert_eq!(up.leads("go.example/offer"), "410");

    let pages = [
        ("", "Spring sale"),
        ("link?slug=spring", "Link created"),
        ("analytics", "Top links"),
        ("import", "Choose a file"),
        ("domains", "brand.example"),
        ("keys", "marketing"),
        ("blocks", MARKUP),
        ("audit", "Host blocked"),
        ("fleet", "healthy"),
    ];
    eventually("the notes have gone", || !browser.text().contains("Saved."));
    for (screen, scheme, [width, height]) in [
        ("light", "light", [1280, 860]),
        ("dark", "dark", [1280, 860]),
        ("phone", "light", [375, 800]),
    ] {
        browser.emulate(
            "setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        browser.emulate(
            "setDeviceMetricsOverride",
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}),
        );
        for (path, text) in pages {
            browser.open(&format!("{}/#/{path}", up.url("api")));
            browser.sees(text);
            browser.inspect(&format!("{screen}-{}", path.split('?').next().unwrap()));
        }
    }
    up.node(&[]).ready().kill();
    browser.sees("cut off");
    browser.inspect("cut-off");
    browser.click("It is gone");
    eventually("it is forgotten", || !browser.text().contains("cut off"));

    let token = browser.run("return JSON.parse(localStorage['atalho.session']).token");
    browser.click("Sign out");
    browser.sees("API key");
    assert_eq!(
        Api { key: token.as_str().unwrap().into(), ..up.api() }.call("GET /v1/links").status,
        401
    );
}
