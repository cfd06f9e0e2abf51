//! Links that are switched off, and keep all that they have.

use serde_json::json;

use crate::harness::*;

const SHORT_LIFE: [&str; 4] = ["--lifecycle-grace", "1s", "--lifecycle-cooldown", "1s"];

/// Returns once the workers are past everything that has ended so far.
fn outlive_grace(up: &Server) {
    let link = up.api().create(json!({"url": "tel:0", "ttl": "2s"}));
    eventually("it is reclaimed", || {
        up.api().story(link["slug"].as_str().unwrap()).ends_with("reclaimed")
    });
}

#[test]
fn a_paused_link_keeps_its_target_even_past_its_expiry() {
    let up = Server::up(&SHORT_LIFE);
    let api = up.api();
    api.create(json!({"url": "tel:1", "slug": "menu"}));
    api.create(json!({"url": "tel:2", "slug": "sale", "ttl": "1s", "paused": true}));
    up.tell("link pause menu");
    assert_eq!(["/menu", "/sale", "/menu+"].map(|path| up.leads(path)), ["410"; 3]);
    outlive_grace(&up);
    assert_eq!(api.column("/v1/links?state=paused", "links", "url"), ["tel:2", "tel:1"]);
    assert!(up.tell("export --format csv").contains("paused"));

    up.tell("link resume menu");
    let revived =
        api.send("PATCH /v1/links/sale", json!({"paused": false, "ttl": "1d"})).expect(200);
    assert_eq!((&revived["state"], &revived["paused"]), (&json!("active"), &json!(false)));
    assert_eq!(["/menu", "/sale"].map(|path| up.leads(path)), ["302 tel:1", "302 tel:2"]);

    up.tell("link pause menu");
    api.call("DELETE /v1/links/menu").expect(204);
    eventually("grace runs once it is deleted", || api.story("menu").contains("grace_ended"));
}

#[test]
fn a_link_that_was_disabled_at_its_source_comes_in_paused() {
    let up = Server::up(&SHORT_LIFE);
    std::fs::write(
        up.home.path().join("in.csv"),
        "slug,url,disabled\noff,tel:1,true\non,tel:2,false\n",
    )
    .unwrap();
    up.tell("import in.csv");
    outlive_grace(&up);
    let link = up.api().call("GET /v1/links/off").expect(200);
    assert_eq!((&link["state"], &link["url"]), (&json!("paused"), &json!("tel:1")));
    assert_eq!(["/off", "/on"].map(|path| up.leads(path)), ["410", "302 tel:2"]);

    let updated = |text: &str| {
        std::fs::write(up.home.path().join("in.csv"), text).unwrap();
        up.tell("import in.csv --update");
        up.leads("/off")
    };
    assert_eq!(updated("slug,url,title\noff,tel:1,Says nothing of its state\n"), "410");
    assert_eq!(updated("slug,url,disabled\noff,tel:1,false\n"), "302 tel:1");
    assert_eq!(updated("slug,url,enabled\noff,tel:1,no\n"), "410");

    for format in ["csv", "jsonl"] {
        let other = Server::up(&[]);
        let name = format!("in.{format}");
        std::fs::write(
            other.home.path().join(&name),
            up.tell(&format!("export --format {format}")),
        )
        .unwrap();
        other.tell(&format!("import {name}"));
        assert_eq!(other.api().slugs("state=paused"), ["off"]);
    }
}
