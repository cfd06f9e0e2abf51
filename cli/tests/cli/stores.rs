//! Moving from SQLite to another store, and living on it.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use crate::harness::*;

/// Passes on what `testbed/stores` says of its servers.
pub(crate) fn testbed() -> Site {
    let names = [
        "AWS_REGION",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_EC2_METADATA_DISABLED",
        "AWS_ENDPOINT_URL",
        "ATALHO_ALLOW_PLAINTEXT",
        "ATALHO_CQL_USER",
        "ATALHO_CQL_PASSWORD_FILE",
    ];
    names.iter().fold(Site::default(), |site, name| site.with(name, variable(name)))
}

fn moves_to(site: &Site, store: &str) {
    let mut old = Server::control(&[]);
    let (api, node) = (old.api(), old.node(&[]).ready());
    api.create_numbered(0..60);
    let once = |api: &Api| {
        api.with(("Idempotency-Key", "k"), "POST /v1/links", json!({"url": "tel:1", "tags": ["é"]}))
            .expect(201)
    };
    let first = once(&api);
    api.call("DELETE /v1/links/n0").expect(204);
    let before = api.call("GET /v1/links?page_size=100").expect(200);

    let home = old.home.path().to_owned();
    let copy = || run(site.atalho(&home).args(["store", "copy", store, "--data", "data"]));
    let (status, _, error) = copy();
    assert!(status == 1 && error.contains("stop it"), "{error}");
    assert!(old.terminate().success());
    let (status, said, error) = copy();
    assert!(status == 0 && said.contains("61 of them links"), "{said}{error}");
    let start = ["control", "--api-listen", ANY_PORT, "--ops", ANY_PORT];
    for words in
        [&start[..], &["backup", "last.gz"], &["key", "recover"], &["store", "copy", store]]
    {
        let (status, _, error) = run(site.atalho(&home).args(words).args(["--data", "data"]));
        assert!(status == 1 && error.contains(&format!("has moved to {store}")), "{error}");
    }
    std::fs::remove_file(home.join("data/atalho.db.moved")).unwrap();
    assert!(copy().2.contains("holds a cluster already"));

    let site = site
        .clone()
        .with("ATALHO_STORE", store)
        .with("ATALHO_API_LISTEN", api.url.replace("http://", ""));
    let mut new = old.peer_at(&site, &[]).ready();
    assert_eq!(api.call("GET /v1/links?page_size=100").expect(200), before);
    assert_eq!((once(&api), api.slugs("tag=%C3%A9").len()), (first, 1));
    eventually("the node is back", || node.metric("node_leased") == 1);
    api.call("POST /v1/links/n0/restore").expect(200);
    api.create_numbered(60..70);
    assert_eq!((node.redirects(0..70), node.metric("feed_fetched_shards_total")), (70, 1));

    // The largest links that there can be, in the text that grows most as JSON.
    let (url, quotes) = (format!("tel:{}", "\"".repeat(2600)), "\"".repeat(4000));
    let huge = json!({"url": url, "metadata": {"a": quotes}, "title": "\\".repeat(500)});
    let results = api.send("POST /v1/links:batch", json!({"links": vec![huge; 40]})).expect(200);
    assert!(
        results["results"].as_array().unwrap().iter().all(|result| result["error"].is_null()),
        "{}",
        results["results"][0]["error"]
    );
    new.restart();
    assert_eq!(new.ready().node(&[]).ready().redirects(0..70), 70);
}

#[test]
fn a_cluster_moves_to_another_sqlite_file() {
    let folder = tempfile::tempdir().unwrap();
    moves_to(&Site::default(), &format!("sqlite://{}/new.db", folder.path().display()));
}

#[test]
#[ignore = "needs Cassandra"]
fn a_cluster_moves_to_cassandra() {
    moves_to(&testbed(), &format!("cql://{}/{}", variable("TESTBED_CQL"), unique("moved")));
}

#[test]
#[ignore = "needs moto"]
fn a_cluster_moves_to_a_dynamodb_that_throttles_and_loses_replies() {
    let endpoint = variable("TESTBED_DYNAMODB") + "/lose,throttle,empty,unprocessed";
    moves_to(
        &testbed().with("AWS_ENDPOINT_URL", endpoint),
        &format!("dynamodb://{}", unique("moved")),
    );
}

fn runs_every_worker(site: &Site, store: &str) {
    let up = Server::start_at(site, tempfile::tempdir().unwrap(), "up", &["--store", store]);
    crate::owners::a_quota_is_exact(&[up.api()]);
    let changed = up.tell("link delete-all --of ann");
    assert_eq!(changed, "7 links matched, 7 changed");
    crate::clicks::counts_once(up);

    let store = format!("{store}_2");
    let flags = [&["--store", &store][..], &crate::lifecycle::BRIEF].concat();
    let mut up = Server::start_at(site, tempfile::tempdir().unwrap(), "up", &flags);
    crate::lifecycle::links_live_their_whole_lives(&up);
    up.tell("block host example.com");
    up.tell("link erase welcome");
    assert!(up.terminate().success());
    up.restart();
    assert_eq!(
        up.api().send("POST /v1/links", json!({"url": "example.com"})).refusal(),
        "400 target_blocked"
    );
    assert_eq!(
        up.api().column("/v1/audit?actor=admin&page_size=2", "events", "type"),
        ["link.erased", "host.blocked"]
    );
}

#[test]
#[ignore = "needs Cassandra"]
fn quotas_clicks_lives_and_rules_work_on_cassandra() {
    runs_every_worker(
        &testbed(),
        &format!("cql://{}/{}", variable("TESTBED_CQL"), unique("lives")),
    );
}

#[test]
#[ignore = "needs moto"]
fn quotas_clicks_lives_and_rules_work_on_dynamodb() {
    runs_every_worker(&testbed(), &format!("dynamodb://{}", unique("lives")));
}

/// What must hold from when a store stops answering until after it is `back`.
pub(crate) fn outlasts_an_outage(api: &Api, node: &Server, back: impl FnOnce()) {
    let create = || api.send("POST /v1/links", json!({"url": "tel:1"}));
    for refusal in [create(), create(), api.call("DELETE /v1/links/n1")] {
        assert_eq!((refusal.status, refusal.header("retry-after")), (503, "1"), "{}", refusal.text);
    }
    assert!(create().text.contains("has taken no write"), "it did not wait for the store");
    assert_eq!((node.visit("/-/ready").status, node.redirects(0..2)), (200, 2));
    back();
    eventually("writes are taken again", || create().status == 201);
}

#[test]
#[ignore = "needs moto"]
fn with_dynamodb_silent_writes_get_503_and_redirects_go_on() {
    let (relay, silent) = (TcpListener::bind(ANY_PORT).unwrap(), Arc::new(AtomicBool::new(false)));
    let site =
        testbed().with("AWS_ENDPOINT_URL", format!("http://{}/none", relay.local_addr().unwrap()));
    let (moto, muted) = (variable("TESTBED_DYNAMODB").replace("http://", ""), silent.clone());
    std::thread::spawn(move || {
        for near in relay.incoming().flatten() {
            let far = TcpStream::connect(&moto).unwrap();
            for (mut from, mut to) in
                [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)]
            {
                let (muted, mut bytes) = (muted.clone(), [0; 65_536]);
                std::thread::spawn(move || {
                    while let Ok(length @ 1..) = from.read(&mut bytes)
                        && (muted.load(SeqCst) || to.write_all(&bytes[..length]).is_ok())
                    {
                    }
                    drop(to.shutdown(std::net::Shutdown::Both));
                });
            }
        }
    });
    let store = format!("dynamodb://{}", unique("silent"));
    let up = Server::start_at(&site, tempfile::tempdir().unwrap(), "up", &["--store", &store]);
    up.api().create_numbered(0..2);
    silent.store(true, SeqCst);
    outlasts_an_outage(&up.api(), &up, || silent.store(false, SeqCst));
}

#[test]
fn schemas_are_printed_without_a_server() {
    let home = tempfile::tempdir().unwrap();
    let print = |flags: &[&str]| {
        run(atalho(home.path()).args(["store", "schema", "--store"]).args(flags)).1
    };
    let cql = print(&["cql://db.invalid/links", "--cql-replication", "eu=3,u's=2"]);
    assert!(cql.contains("'eu': 3, 'u''s': 2") && cql.contains("\"long_url\" text"), "{cql}");
    let template = print(&["dynamodb://links", "--dynamodb-replicas", "eu-west-1,us-east-1"]);
    let table =
        &serde_json::from_str::<serde_json::Value>(&template).unwrap()["Resources"]["links"];
    assert_eq!(table["Type"], "AWS::DynamoDB::GlobalTable");
    assert_eq!(table["Properties"]["KeySchema"][0]["AttributeName"], "short_id");
}

#[tokio::test]
async fn nothing_starts_on_a_newer_schema_or_a_half_made_copy_and_the_copy_can_be_finished() {
    use atalho_store::{Range, Store};
    let mut old = Server::control(&[]);
    old.api().create_numbered(0..3);
    assert!(old.terminate().success());
    let in_home =
        |words: &[&str]| run(atalho(old.home.path()).args(words).args(["--data", "data"]));
    let copy = || in_home(&["store", "copy", "sqlite://new.db"]).0;
    assert_eq!(copy(), 0);
    // A copy that is cut short has not written it.
    std::fs::remove_file(old.home.path().join("data/atalho.db.moved")).unwrap();

    let new = atalho_store_sqlite::Sqlite::open(&old.home.path().join("new.db")).unwrap();
    let table = atalho_controlplane::TABLES[0];
    let whole = new.range(table, Range::all("cluster")).await.unwrap().remove(0);
    let origin = format!("copy of {:016x}", whole["identity"]["cluster"].as_u64().unwrap());
    for (field, value, cause) in
        [("schema_version", json!(99), "upgrade atalho"), ("copying", json!(true), "half filled")]
    {
        let mut row = whole.clone();
        row.extend([(field, value), ("request_id", json!(origin))]);
        new.delete(table, "cluster", "local").await.unwrap();
        new.put_if(table, row, None).await.unwrap();
        let (status, _, error) = in_home(&[
            "control",
            "--store",
            "sqlite://new.db",
            "--api-listen",
            ANY_PORT,
            "--ops",
            ANY_PORT,
        ]);
        assert!(status == 1 && error.contains(cause), "{error}");
    }
    assert_eq!(copy(), 0);
    let store = format!("sqlite://{}/new.db", old.home.path().display());
    assert_eq!(old.peer_at(&Site::default(), &["--store", &store]).api().slugs("").len(), 3);
}

#[test]
fn a_cluster_can_move_back_to_the_place_of_its_old_store() {
    let mut old = Server::control(&[]);
    old.api().create_numbered(0..3);
    assert!(old.terminate().success());
    let copy = |words: &[&str]| {
        run(atalho(old.home.path()).args(["store", "copy", "--data", "data"]).args(words)).0
    };
    assert_eq!(copy(&["sqlite://new.db"]), 0);
    for end in ["", "-wal", "-shm"] {
        drop(std::fs::remove_file(old.data().join(format!("atalho.db{end}"))));
    }
    assert_eq!(copy(&["sqlite://data/atalho.db", "--store", "sqlite://new.db"]), 0);
    old.restart();
    assert_eq!(old.ready().api().slugs("").len(), 3);
}

#[test]
#[ignore = "needs Cassandra"]
fn cassandra_keeps_an_audit_trail_past_2038() {
    let store = format!("cql://{}/{}", variable("TESTBED_CQL"), unique("long"));
    let site = testbed().with("ATALHO_STORE", store).with("ATALHO_AUDIT_RETENTION", "30y");
    let control = Server::start_at(&site, tempfile::tempdir().unwrap(), "control", &[]).ready();
    let api = control.api();
    api.create(json!({"url": "tel:1", "slug": "a"}));
    api.call("DELETE /v1/links/a").expect(204);
    eventually("its events are recorded", || {
        api.call("GET /v1/audit").text.contains("link.deleted")
    });
    assert_eq!(api.story("a"), "created deleted");
    assert!(!control.tell("status").contains("PROBLEMS"));
}
