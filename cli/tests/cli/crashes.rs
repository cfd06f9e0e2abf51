use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use serde_json::json;

use crate::harness::*;

/// Writes from eight threads while `disturb` runs, and returns each slug whose last change was
/// acknowledged, with the answer that it must get. `disturb` gets a way to wait for more of those.
fn under_load(api: &Api, disturb: impl FnOnce(&dyn Fn())) -> Vec<(String, String)> {
    let (acknowledged, stop) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let goal = AtomicUsize::new(0);
    let write = |number: usize| {
        // Writers stay ahead of the test, but not so far that a slow machine could never catch up.
        if acknowledged.lock().unwrap().len() > goal.load(Relaxed) + 200 {
            return None;
        }
        let send = |line: &str, body: String| {
            api.try_raw(line, &[], &body).ok().filter(|answer| answer.status < 300)
        };
        let chosen = number.is_multiple_of(2).then(|| format!("n{number}"));
        let link =
            send("POST /v1/links", json!({"url": target(number), "slug": chosen}).to_string())?
                .json;
        let slug = link["slug"].as_str().unwrap().to_owned();
        let expected = match number % 5 {
            0 => send(&format!("DELETE /v1/links/{slug}"), String::new()).map(|_| "410".into()),
            1 => send(&format!("PATCH /v1/links/{slug}"), json!({"url": "tel:1"}).to_string())
                .map(|_| "302 tel:1".into()),
            _ => Some(format!("302 {}", target(number))),
        };
        acknowledged.lock().unwrap().push((slug, expected?));
        Some(())
    };
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let numbers = (thread..100_000).step_by(8).take_while(|_| !stop.load(Relaxed));
            scope.spawn(move || {
                numbers
                    .filter(|&n| write(n).is_none())
                    .for_each(|_| std::thread::sleep(std::time::Duration::from_millis(20)))
            });
        }
        let progress = || {
            goal.store(acknowledged.lock().unwrap().len() + 100, Relaxed);
            eventually("writes go on", || acknowledged.lock().unwrap().len() >= goal.load(Relaxed));
        };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| disturb(&progress)));
        stop.store(true, Relaxed);
        outcome.unwrap();
    });
    acknowledged.into_inner().unwrap()
}

fn assert_serves(node: &Server, acknowledged: &[(String, String)]) {
    eventually("the node is healthy", || node.metric("node_leased") == 1);
    for (slug, expected) in acknowledged {
        assert_eq!(&node.leads(&format!("/{slug}")), expected, "{slug}");
    }
}

/// So small that compaction is always under way.
const BUSY: &[&str] = &["--snapshot-overlay", "32KiB", "--snapshot-shard-size", "16KiB"];

#[test]
fn killing_the_control_plane_under_load_loses_nothing_acknowledged() {
    let mut control = Server::control(BUSY);
    let (api, node) = (control.api(), control.node(&[]).ready());
    let acknowledged = under_load(&api, |progress| {
        for _ in 0..4 {
            progress();
            control.restart();
        }
        progress();
    });
    assert_serves(&node, &acknowledged);
    assert_serves(&control.node(&[]), &acknowledged);
    for (slug, expected) in &acknowledged {
        let link = api.call(&format!("GET /v1/links/{slug}")).expect(200);
        assert!(
            expected.ends_with(link["url"].as_str().unwrap()) || link["state"] == "deleted",
            "{link}"
        );
    }
}

#[test]
fn killing_a_node_under_load_loses_nothing_acknowledged() {
    let mut control = Server::control(&[]);
    let mut node = control.node(BUSY).ready();
    let acknowledged = under_load(&control.api(), |progress| {
        for _ in 0..3 {
            progress();
            node.restart();
        }
        progress();
    });
    assert_serves(&node, &acknowledged);
    control.kill();
    node.restart();
    assert!(
        acknowledged.iter().all(|(slug, expected)| node.leads(&format!("/{slug}")) == *expected)
    );
}

#[test]
fn killing_or_stopping_up_under_load_loses_nothing_acknowledged() {
    let mut up = Server::up(BUSY);
    let acknowledged = under_load(&up.api(), |progress| {
        progress();
        up.restart();
        progress();
        assert!(up.terminate().success());
        up.restart();
        progress();
    });
    assert_serves(&up, &acknowledged);
    assert!(!up.log().contains("ERROR") && !up.log().contains(&up.api().key), "{}", up.log());
}
