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

pub(crate) const BRIEF: [&str; 6] =
    ["--lifecycle-grace", "2s", "--lifecycle-cooldown", "1s", "--tokens-pool-share", "1"];

/// On a server with [`BRIEF`] settings.
pub(crate) fn links_live_their_whole_lives(up: &Server) {
    let admin = up.api();
    let [ann, bo] = ["ann", "bo"].map(|owner| admin.acting_as(owner, "editor"));
    up.tell("domain add print.example");
    up.tell("domain update default --reuse true");
    let brief = |slug: Option<&str>, domain: &str| {
        ann.create(json!({"url": URL, "slug": slug, "domain": domain, "ttl": "2s", "tags": ["t"]}))
    };
    brief(Some("blocked"), "");
    up.tell("link block blocked");
    brief(Some("extended"), "");
    ann.send("PATCH /v1/links/extended", json!({"ttl": "9d"})).expect(200);
    brief(Some("printed"), "print.example");
    let (_, first) = (brief(Some("welcome"), ""), brief(None, ""));
    let token = first["slug"].as_str().unwrap();

    for slug in ["welcome", token] {
        eventually("it is reclaimed", || {
            ann.story(slug) == "created expiring expired grace_ended reclaimed"
        });
    }
    let tombstone = ann.call(&format!("GET /v1/links/{token}")).expect(200);
    assert_eq!(
        [&tombstone["url"], &tombstone["state"], &tombstone["phase"]],
        ["", "expired", "reusable"]
    );
    assert!(up.visit(&format!("/{token}")).text.contains("expired"));
    assert_eq!(
        (ann.slugs("tag=t"), up.leads("/extended")),
        (vec!["extended".into(), "blocked".into()], format!("302 {URL}"))
    );
    assert_eq!(ann.call("GET /v1/links/blocked").json["url"], URL);
    eventually("only the token is pooled", || up.tell("domain pool") == "1 reclaimed, 0 generated");

    // Its last owner draws it, and puts it back for anyone else.
    eventually("another owner gets it", || {
        assert_ne!(ann.create(json!({"url": "tel:1"}))["slug"], token);
        bo.create(json!({"url": "tel:2"}))["slug"] == token
    });
    assert_ne!(bo.call(&format!("GET /v1/links/{token}")).json["id"], first["id"]);
    assert_eq!(
        (bo.story(token), up.leads(&format!("/{token}"))),
        ("created".into(), "302 tel:2".into())
    );
    let claim = |api: &Api, slug, domain| {
        api.send("POST /v1/links", json!({"url": URL, "slug": slug, "domain": domain})).status
    };
    let claims = [
        claim(&bo, "welcome", ""),
        claim(&bo, "blocked", ""),
        claim(&bo, "printed", "print.example"),
    ];
    assert_eq!((claims, claim(&ann, "printed", "print.example")), ([201, 409, 409], 201));

    assert_eq!(up.tell("domain pool --fill 300"), "0 reclaimed, 300 generated");
    ann.create(json!({"url": URL}));
    assert_eq!(up.tell("domain pool"), "0 reclaimed, 299 generated");
}

#[test]
fn workers_take_links_from_expiry_to_reuse() {
    links_live_their_whole_lives(&Server::up(&BRIEF));
}

#[test]
fn whoever_is_told_that_a_link_is_revived_keeps_it_whatever_the_worker_does() {
    let up = Server::up(&["--lifecycle-grace", "1s"]);
    let api = up.api();
    let revived = race(|racer| {
        api.create(json!({"url": URL, "slug": format!("n{racer}"), "ttl": "1s"}));
        // They fall on both sides of the end of grace.
        std::thread::sleep(Duration::from_millis(1500 + 100 * racer as u64));
        api.send(&format!("PATCH /v1/links/n{racer}"), json!({"ttl": "1d"})).status == 200
    });
    for (racer, _) in revived.iter().enumerate().filter(|(_, revived)| !**revived) {
        eventually("it is a tombstone", || {
            api.story(&format!("n{racer}")).ends_with("grace_ended")
        });
    }
    assert_eq!(
        Vec::from_iter((0..16).map(|racer| up.visit(&format!("/n{racer}")).status == 302)),
        revived
    );
}
