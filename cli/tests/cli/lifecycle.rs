use std::time::Duration;

use atalho_link::Timestamp;
use serde_json::json;

use crate::harness::*;

const URL: &str = "https://example.com/";

#[test]
fn a_deleted_link_is_gone_until_it_is_restored_or_made_anew() {
    let up = Server::up(&[]);
    let api = up.api();
    let first = api.create(json!({"url": URL, "slug": "a"}));
    for _again in 0..2 {
        api.call("DELETE /v1/links/a").expect(204);
        assert_eq!(api.call("GET /v1/links/a").expect(200)["state"], "deleted");
        assert!(up.visit("/a").status == 410 && up.visit("/a").text.contains("deleted"));
    }
    let restored = api.call("POST /v1/links/a/restore").expect(200);
    assert_eq!([&restored["id"], &restored["expires_at"]], [&first["id"], &first["expires_at"]]);
    assert_eq!(api.call("POST /v1/links/a/restore").expect(200), restored);
    assert_eq!(up.visit("/a").status, 302);

    api.call("DELETE /v1/links/a").expect(204);
    assert_ne!(api.create(json!({"url": "tel:1", "slug": "a"}))["id"], first["id"]);
    assert_eq!(up.leads("/a"), "302 tel:1");
}

#[test]
fn a_link_starts_expires_and_is_revived_during_grace() {
    let up = Server::up(&["--links-default-ttl", "never"]);
    let api = up.api();
    let tomorrow = (Timestamp::now() + Duration::from_secs(86_400)).to_string();
    assert_eq!(
        api.create(json!({"url": URL, "slug": "later", "starts_at": tomorrow}))["state"],
        "scheduled"
    );
    assert_eq!(up.leads("/later"), "404");
    api.send("PATCH /v1/links/later", json!({"starts_at": null})).expect(200);
    assert_eq!(up.visit("/later").status, 302);

    for slug in ["restored", "extended"] {
        api.create(json!({"url": URL, "slug": slug, "ttl": "1s"}));
    }
    eventually("they expire", || up.visit("/extended").text.contains("expired"));
    assert_eq!(api.slugs("state=expired"), ["extended", "restored"]);
    assert!(api.call("POST /v1/links/restored/restore").expect(200)["expires_at"].is_null());
    assert_eq!(
        api.send("PATCH /v1/links/extended", json!({"ttl": "1d"})).expect(200)["state"],
        "active"
    );
    assert_eq!([up.visit("/restored").status, up.visit("/extended").status], [302; 2]);
}

#[test]
fn after_grace_a_link_cannot_be_revived() {
    let up = Server::up(&["--lifecycle-grace", "1s"]);
    let api = up.api();
    api.create(json!({"url": URL, "slug": "a"}));
    api.call("DELETE /v1/links/a").expect(204);
    eventually("grace ends", || api.send("PATCH /v1/links/a", json!({})).status == 409);
    assert_eq!(api.call("POST /v1/links/a/restore").expect(409)["code"], "grace_over");
    assert_eq!(up.leads("/a"), "410");
}
