//! The clock of a real process jumps, and comes back.

use std::time::Duration;

use atalho_link::Timestamp;
use serde_json::json;

use crate::golden::MovableClock;
use crate::harness::*;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Every row that a step of no return would remove.
fn rows(up: &Server) -> Vec<String> {
    let query = "SELECT 'link ' || long_url FROM links UNION SELECT 'history ' || count(*) FROM link_history \
        WHERE event LIKE '%created%' UNION SELECT 'keys ' || count(*) FROM idempotency \
        UNION SELECT 'log ' || count(*) FROM log_entries WHERE NOT ifnull(seal, 0) AND written_at < (SELECT max(created_at) + 1000 FROM links)";
    sqlite(&up.data().join("atalho.db"), query)
}

#[test]
fn a_clock_that_jumps_a_year_ahead_destroys_nothing_even_across_a_restart() {
    let clock = MovableClock::new();
    let flags = ["--audit-retention", "90d"];
    let mut up =
        Server::start_at(&clock.site(), tempfile::tempdir().unwrap(), "up", &flags).ready();
    let api = up.api();
    api.with(
        ("Idempotency-Key", "once"),
        "POST /v1/links",
        json!({"url": "tel:1", "slug": "month", "ttl": "30d"}),
    )
    .expect(201);
    api.create(json!({"url": "tel:2", "slug": "deleted"}));
    api.call("DELETE /v1/links/deleted").expect(204);
    eventually("all is recorded", || api.story("deleted") == "created deleted");
    let before = rows(&up);

    clock.set(Timestamp::now() + 500 * DAY);
    for restarts in [false, true] {
        if restarts {
            up.restart();
        }
        eventually("nodes go by the wall clock", || up.leads("/month") == "410");
        // Every worker has had a round by then.
        std::thread::sleep(Duration::from_secs(7));
        assert_eq!(rows(&up), before);
        assert!(up.metric("control_clock_doubt_seconds") > 499 * DAY.as_secs());
        assert!(up.tell("status").contains("it has jumped") && up.log().contains("it has jumped"));
        let taken =
            api.send("POST /v1/links", json!({"url": "tel:3", "slug": "month", "owner": "heir"}));
        assert!(taken.status == 503 && taken.text.contains("clock"), "{taken:?}");
    }

    clock.set(Timestamp::now());
    eventually("it is believed again", || up.metric("control_clock_doubt_seconds") == 0);
    api.call("POST /v1/links/deleted/restore").expect(200);
    eventually("both work", || {
        ["/month", "/deleted"].map(|path| up.leads(path)) == ["302 tel:1", "302 tel:2"]
    });
    assert_eq!(api.story("month"), "created");
}

#[test]
fn what_ends_while_the_clock_is_a_year_behind_gets_its_whole_grace() {
    let clock = MovableClock::new();
    let up = Server::start_at(&clock.site(), tempfile::tempdir().unwrap(), "up", &[]).ready();
    let api = up.api();
    clock.set(Timestamp::now() - 365 * DAY);
    api.create(json!({"url": "tel:1", "slug": "month", "ttl": "30d"}));
    api.create(json!({"url": "tel:2", "slug": "deleted"}));
    api.call("DELETE /v1/links/deleted").expect(204);
    clock.set(Timestamp::now());
    std::thread::sleep(Duration::from_secs(4));
    api.call("POST /v1/links/deleted/restore").expect(200);
    assert_eq!(["/month", "/deleted"].map(|path| up.leads(path)), ["302 tel:1", "302 tel:2"]);
}
