//! One bad row of the store stops nothing else, is named, and can be removed.

use std::fs;

use serde_json::json;

use crate::harness::*;

fn damage(server: &Server, statement: &str) {
    sqlite(&server.data().join("atalho.db"), statement);
}

#[test]
fn a_damaged_link_is_left_out_and_named_until_an_admin_removes_it() {
    let mut up = Server::up(&[]).ready();
    let api = up.api();
    api.create_numbered(0..5);
    up.terminate();
    damage(&up, "UPDATE links SET redirect = 999 WHERE short_id = 'n1'");
    damage(&up, "UPDATE links SET tags = '[1, 2' WHERE short_id = 'n3'");
    fs::remove_dir_all(up.data().join("control-replica")).unwrap();
    up.restart();
    let up = up.ready();

    let page = api.call("GET /v1/links").expect(200);
    assert_eq!(
        (page["links"].as_array().unwrap().len(), page["left_out"].as_array().unwrap().len()),
        (3, 2)
    );
    assert_eq!(api.call("GET /v1/links/n1").refusal(), "500 damaged");
    let (status, rows, error) = up.ask(&["export"]);
    assert!(
        status == 1 && rows.lines().count() == 3 && error.contains("n1") && error.contains("n3"),
        "{rows}{error}"
    );
    eventually("they are counted", || up.metric("control_damaged_rows") == 2);
    assert!(up.tell("status").contains("atalho link delete n1") && up.log().contains("n1"));
    api.create_numbered(5..10);
    let fresh = up.node(&[]).ready();
    assert_eq!(fresh.redirects([0, 2, 4, 5, 9]), 5);

    assert_eq!(
        api.acting_as("admin", "editor").call("DELETE /v1/links/n1").refusal(),
        "500 damaged"
    );
    up.tell("link delete n1");
    up.tell("link delete n3");
    assert_eq!([&up, &fresh].map(|node| [node.leads("/n1"), node.leads("/n3")]), [["410"; 2]; 2]);
    eventually("none is left", || {
        up.metric("control_damaged_rows") == 0 && !up.tell("status").contains("damaged")
    });
    up.tell("export");
}

#[test]
fn a_damaged_row_of_any_other_table_stops_no_start_and_no_worker() {
    let mut up = Server::up(&["--lifecycle-grace", "1s", "--lifecycle-cooldown", "1s"]).ready();
    let api = up.api();
    api.create(json!({"url": "tel:1", "slug": "before", "ttl": "1h"}));
    up.tell("block host bad.example");
    up.visit("/before");
    api.stats_with("/v1/links/before/stats", [1, 0]);
    eventually("it has a history", || api.story("before").ends_with("expiring"));
    up.kill();
    for (table, column) in [
        ("log_entries", "events"),
        ("queues", "items"),
        ("events", "events"),
        ("link_history", "event"),
        ("log_writers", "nodes"),
    ] {
        damage(&up, &format!("UPDATE {table} SET {column} = '[{{'"));
    }
    for table in ["log_entries", "events"] {
        // The last byte is part of the checksum.
        let cut = "packed = substr(packed, 1, length(packed) - 1), events = NULL";
        damage(&up, &format!("UPDATE {table} SET {cut} WHERE rowid % 2"));
    }
    up.restart();
    let up = up.ready();
    api.create(json!({"url": "tel:2", "slug": "after", "ttl": "2s"}));
    assert_eq!(up.leads("/before"), "302 tel:1");
    eventually("the workers go on", || api.story("after").ends_with("reclaimed"));
    api.call("GET /v1/audit").expect(200);
    api.call("GET /v1/links/before/history").expect(200);

    let damaged = || api.call("GET /v1/status").expect(200)["damaged_rows"].take();
    eventually("the history is named", || damaged().to_string().contains("link_history"));
    for row in damaged().as_array().unwrap() {
        let [table, partition, sort] =
            ["table", "partition", "sort"].map(|name| row[name].as_str().unwrap());
        let (status, _, error) = up.ask(&["status", "remove-row", table, partition, sort]);
        // A worker may have been first.
        assert!(status == 0 || error.contains("no such damaged row"), "{error}");
    }
    eventually("the history is repaired", || !damaged().to_string().contains("link_history"));
}

#[test]
fn a_damaged_domain_or_block_leads_no_visitor_astray() {
    let mut control = Server::control(&["--public-url", "https://sho.example"]);
    control.tell("domain add go.example");
    for (domain, slug, url) in [
        ("default", "a", "tel:default"),
        ("go.example", "a", "tel:go"),
        ("default", "b", "bad.example"),
    ] {
        control.api().create(json!({"domain": domain, "slug": slug, "url": url}));
    }
    control.tell("block host bad.example");
    let early = control.node(&[]).ready();
    control.terminate();
    damage(
        &control,
        "UPDATE policies SET terms = '{bad' WHERE name LIKE 'block/%' OR name LIKE 'domain/%'",
    );
    fs::remove_dir_all(control.data().join("control-replica")).unwrap();
    control.restart();
    let late = control.node(&[]).ready();
    let leads = |node: &Server| {
        ["sho.example/a", "go.example/a", "sho.example/b"].map(|visit| node.leads(visit))
    };
    assert_eq!(
        [leads(&early), leads(&late)],
        [["302 tel:default", "302 tel:go", "410"], ["302 tel:default", "503", "410"]]
    );
    assert_eq!(
        control.api().send("POST /v1/links", json!({"url": "bad.example"})).refusal(),
        "400 target_blocked"
    );

    let rows = control.api().call("GET /v1/status").expect(200)["damaged_rows"].take();
    for row in rows.as_array().unwrap() {
        let [table, partition, sort] =
            ["table", "partition", "sort"].map(|name| row[name].as_str().unwrap());
        assert!(
            control
                .ask(&["status", "remove-row", table, partition, sort])
                .2
                .contains("again with `atalho")
        );
    }
    control.tell("domain add go.example");
    control.tell("block host bad.example --lift");
    eventually("all is repaired", || {
        [leads(&early), leads(&late)]
            == [["302 tel:default", "302 tel:go", "302 https://bad.example/"]; 2]
            && control.metric("control_damaged_rows") == 0
    });
}

#[test]
fn what_a_request_logs_has_the_id_that_its_answer_gives() {
    let mut up = Server::up(&["--log-level", "debug"]).ready();
    let api = up.api();
    api.create_numbered(0..1);
    up.terminate();
    damage(&up, "UPDATE links SET redirect = 999 WHERE short_id = 'n0'");
    up.restart();
    let up = up.ready();

    // A write runs as a task of its own, which is what meets the row.
    let answer = api.send("PATCH /v1/links/n0", json!({"title": "Docs"}));
    let span = format!("request{{id={}}}", answer.header("x-request-id"));
    let log = up.log();
    let lines = Vec::from_iter(log.lines().filter(|line| line.contains(&span)));
    assert_eq!(lines.len(), 3, "{log}");
    for (line, said) in lines.iter().zip(["PATCH /v1/links/n0", "is damaged", "answered 500"]) {
        assert!(line.contains(said), "{line}");
    }
    assert_ne!(api.call("GET /v1/links").header("x-request-id"), answer.header("x-request-id"));
}
