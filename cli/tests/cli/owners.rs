//! Keys, rate limits and quotas.

use atalho_limits::limit;
use serde_json::json;

use crate::harness::*;
use crate::planes::founded;

#[test]
fn a_key_works_on_every_control_plane_at_once_and_on_none_once_revoked() {
    let (first, site) = founded(&[]);
    let second = first.peer_at(&site, &["--feed-enabled", "false"]).ready();
    let key = first.tell("key create --owner ann --name laptop");
    let ann = Api { key: key.clone(), ..second.api() };
    ann.create(json!({"url": "tel:1"}));
    let listed = first.tell("key list --owner ann");
    assert!(
        listed.contains(&key[7..23]) && listed.contains("laptop") && !listed.contains(&key[24..])
    );
    for file in ["atalho.db", "atalho.db-wal"] {
        let bytes = std::fs::read(first.data().join(file)).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(&key[24..]));
    }
    first.tell(&format!("key revoke {}", &key[7..23]));
    eventually("it is refused", || ann.call("GET /v1/links").text.contains("revoked"));
    assert_eq!(Api { key, ..first.api() }.call("GET /v1/links").status, 401);

    let admin = first.api();
    assert_eq!(
        admin.call(&format!("DELETE /v1/keys/{}", &admin.key[7..23])).refusal(),
        "409 conflict"
    );
    assert_eq!(admin.call("DELETE /v1/keys/none").status, 404);
    for (body, field) in [
        (json!({"role": "editor"}), "owner"),
        (json!({"owner": "a\n", "role": "editor"}), "owner"),
        (json!({"owner": "a", "role": "root"}), "role"),
        (json!({"owner": "a", "role": "editor", "rate_per_second": 0}), "rate_per_second"),
    ] {
        assert_eq!(admin.send("POST /v1/keys", body).expect(400)["field"], field);
    }
}

#[test]
fn a_node_whose_key_is_revoked_is_fed_no_more_and_keeps_serving() {
    let control = Server::control(&[]);
    control.api().create_numbered(0..1);
    let key = control.api().acting_as("fleet", "node").key;
    let site = Site::default().with("ATALHO_KEY", &key).with("ATALHO_CONTROL", control.api().url);
    let node = Server::start_at(&site, tempfile::tempdir().unwrap(), "node", &[]).ready();
    control.tell(&format!("key revoke {key}"));
    eventually("it is told", || node.log().contains("revoked"));
    control.api().create_numbered(1..2);
    assert_eq!((node.redirects([0]), node.leads("/n1")), (1, "404".into()));
}

#[test]
fn whoever_has_the_store_can_replace_a_lost_admin_key() {
    let mut up = Server::up(&[]);
    let (home, lost) = (up.home.path().to_owned(), up.api());
    let recover = || {
        let (status, key, error) = run(atalho(&home).args(["key", "recover", "--data", "data"]));
        assert_eq!(status, 0, "{error}");
        Api { key: key.trim().into(), ..lost.clone() }
    };
    recover().call(&format!("DELETE /v1/keys/{}", &lost.key[7..23])).expect(204);
    assert_eq!(lost.call("GET /v1/links").status, 401);
    assert!(up.terminate().success());
    let offline = recover();
    up.restart();
    assert_eq!(
        offline.column("/v1/audit?type=key.created", "events", "actor"),
        ["key recovery", "key recovery", "first start"]
    );
    assert!(run(atalho(&home).args(["key", "recover"])).2.contains("there is no store"));
}

#[test]
fn a_key_and_an_address_are_held_to_their_rates() {
    let up = Server::up(&["--api-address-rate", "0.01", "--api-trusted-proxies", "127.0.0.0/8"]);
    let from = |client: &str, api: &Api, line: &str, body| {
        api.with(("X-Forwarded-For", client), line, body)
    };
    let slow = from(
        "192.0.2.1",
        &up.api(),
        "POST /v1/keys",
        json!({"owner": "ann", "role": "editor", "rate_per_second": 0.02}),
    );
    let slow = Api { key: slow.expect(201)["key"].as_str().unwrap().into(), ..up.api() };
    let list = |client, api| from(client, api, "GET /v1/links", json!(null));
    let (admin, stranger) = (up.api(), Api { key: "wrong".into(), ..up.api() });
    let refused = list("192.0.2.99, 192.0.2.1", &admin);
    assert_eq!(refused.refusal(), limit("Calls a second from one address").refusal());
    assert!(refused.text.contains("address"));
    assert_eq!(
        [list("192.0.2.2", &stranger).status, list("192.0.2.2", &stranger).status],
        [401, 429]
    );

    from(
        "192.0.2.3",
        &slow,
        "POST /v1/links:batch",
        json!({"links": vec![json!({"url": "tel:1"}); 10]}),
    )
    .expect(200);
    let refused = list("192.0.2.4", &slow);
    assert_eq!(refused.refusal(), limit("Calls a second with one key").refusal());
    assert!(refused.text.contains("this key"));
    assert!((400..=500).contains(&refused.header("retry-after").parse().unwrap()));
    assert_eq!((list("192.0.2.5", &admin).status, up.metric("node_leased")), (200, 1));
}

pub(crate) fn a_quota_is_exact(admins: &[Api]) {
    let ann = admins[0].acting_as("ann", "editor");
    ann.create(json!({"url": "tel:1", "slug": "early"}));
    assert_eq!(
        admins[0].send("PUT /v1/owners/ann", json!({"max_links": 6})).expect(200)["links"],
        1
    );
    let create = |racer: usize| {
        Api { key: ann.key.clone(), ..admins[racer % admins.len()].clone() }
            .send("POST /v1/links", json!({"url": "tel:1"}))
    };
    let mut outcomes = race(|racer| create(racer).refusal());
    outcomes.sort();
    let refusal = limit("Links of an owner").refusal();
    assert_eq!(outcomes, [vec!["201 "; 5], vec![&*refusal; 11]].concat());

    ann.call("DELETE /v1/links/early").expect(204);
    let twins = race(|_| {
        ann.with(("Idempotency-Key", "k"), "POST /v1/links", json!({"url": "tel:2"})).expect(201)
    });
    assert!(twins.iter().all(|twin| twin["id"] == twins[0]["id"]));
    assert_eq!(ann.call("POST /v1/links/early/restore").refusal(), "403 quota_exceeded");
    let taken = twins[0]["slug"].as_str().unwrap();
    admins[0].send(&format!("PATCH /v1/links/{taken}"), json!({"owner": "bo"})).expect(200);
    assert_eq!(ann.send("POST /v1/links", json!({"url": "tel:1", "slug": taken})).status, 409);
    assert_eq!(
        ann.call("GET /v1/owners/ann").expect(200),
        json!({"owner": "ann", "max_links": 6, "links": 5, "blocked": false})
    );
    let batch =
        ann.send("POST /v1/links:batch", json!({"links": vec![json!({"url": "tel:1"}); 3]}));
    assert_eq!(batch.text.matches("quota_exceeded").count(), 2);
    admins[0].send("PUT /v1/owners/ann", json!({"max_links": null})).expect(200);
    assert_eq!(create(0).status, 201);
}

#[test]
fn a_quota_holds_across_the_control_planes_of_a_region() {
    let (first, site) = founded(&[]);
    let second = first.peer_at(&site, &[]).ready();
    a_quota_is_exact(&[first.api(), second.api()]);
    assert!(second.tell("owner set ann --max-links 9").contains("7 of 9 links"));
}

#[test]
fn a_call_that_was_opened_before_a_revocation_cannot_be_finished_after_it() {
    use std::io::{Read, Write};
    let control = Server::control(&[]);
    let leaked = control.api().acting_as("ann", "admin");
    let body = r#"{"owner": "thief", "role": "admin"}"#;
    let mut stream = std::net::TcpStream::connect(leaked.url.replace("http://", "")).unwrap();
    let head = format!(
        "Authorization: Bearer {}\r\nContent-Length: {}\r\nExpect: 100-continue",
        leaked.key,
        body.len()
    );
    write!(stream, "POST /v1/keys HTTP/1.1\r\nHost: h\r\nConnection: close\r\n{head}\r\n\r\n")
        .unwrap();
    let mut answer = [0; 25];
    stream.read_exact(&mut answer).unwrap();
    assert!(answer.starts_with(b"HTTP/1.1 100"));
    control.tell(&format!("key revoke {}", leaked.key));
    stream.write_all(body.as_bytes()).and_then(|()| stream.read_exact(&mut answer)).unwrap();
    assert!(answer.starts_with(b"HTTP/1.1 401"));
}
