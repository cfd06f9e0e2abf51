//! Where clicks are kept: engines that fail, several control planes, and the move to ClickHouse.

use std::fs;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use atalho_link::Timestamp;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use serde_json::Value;

use super::{ship, spooled};
use crate::harness::*;

/// A new database of the suite's server.
pub(crate) fn database(name: &str) -> String {
    format!("{}/{}", variable("TESTBED_CLICKHOUSE").replace("http", "clickhouse"), unique(name))
}

/// Waits until the stats can be had, and hold exactly so many clicks.
pub(super) fn comes_to(api: &Api, clicks: u64) {
    eventually("the stats are back", || {
        api.try_raw("GET /v1/stats", &[], "").is_ok_and(|answer| answer.status == 200)
    });
    api.stats_with("/v1/stats?owner=admin", [clicks, 0]);
}

fn refusal_to_start(home: &std::path::Path, site: &Site) -> String {
    let site = site.clone().with("ATALHO_API_LISTEN", ANY_PORT).with("ATALHO_OPS", ANY_PORT);
    let (status, _, said) = run(site.atalho(home).args(["control", "--data", "data"]));
    assert_eq!(status, 1, "{said}");
    said
}

/// A node has many batches to ship, and meanwhile it, its control plane and the engine are killed at random.
fn no_kill_doubles_or_loses_a_click(flags: &[&str], mut kill_engine: impl FnMut()) {
    let mut control = Server::control(flags);
    let (api, mut node) = (control.api(), control.node(&[]).ready());
    api.create_numbered(0..20);
    control.kill();
    node.redirects(0..20);
    assert!(node.terminate().success());
    // Copies under other names are batches of their own.
    let [first, ..] = &spooled(&node)[..] else { panic!("nothing is in the spool") };
    let (bytes, name) = (
        spooled(&node).iter().flat_map(|file| fs::read(file).unwrap()).collect::<Vec<_>>(),
        first.clone(),
    );
    spooled(&node).iter().for_each(|file| fs::remove_file(file).unwrap());
    let stem = name.file_stem().unwrap().to_str().unwrap();
    let files: Vec<PathBuf> = (0..150)
        .map(|number| name.with_file_name(format!("{stem:.28}{number:04}.clicks2")))
        .collect();
    let fill = || files.iter().for_each(|file| fs::write(file, &bytes).unwrap());
    fill();

    let mut random = StdRng::seed_from_u64(1);
    control.restart();
    node.restart();
    for round in 0..9 {
        let left = spooled(&node).len();
        eventually("it ships", || left == 0 || spooled(&node).len() < left);
        sleep(Duration::from_micros(random.random_range(0..20_000)));
        match round % 3 {
            0 => control.restart(),
            1 => kill_engine(),
            _ => {
                // As if it had died before it could delete any of those that were taken.
                node.kill();
                fill();
                node.restart();
            }
        }
    }
    eventually("all is shipped", || spooled(&node).is_empty());
    comes_to(&api, 150 * 20);
    eventually("each is listed once", || control.tell("clicks --json").lines().count() == 150 * 20);
}

#[test]
fn on_sqlite_no_kill_doubles_or_loses_a_click() {
    no_kill_doubles_or_loses_a_click(&[], || {});
}

#[test]
#[ignore = "needs ClickHouse's engine"]
fn on_clickhouse_no_kill_doubles_or_loses_a_click() {
    let mut front = ClickHouse::start(&own_address());
    no_kill_doubles_or_loses_a_click(&["--clicks-store", &front.url()], || front.restart());
}

/// While the engine is away, redirects and writes go on, and the node spools.
fn all_else_goes_on(up: &Server, numbers: std::ops::Range<usize>) {
    let api = up.api();
    api.create_numbered(numbers.clone());
    assert_eq!(up.redirects(numbers.clone()), numbers.len());
    eventually("the clicks wait", || {
        up.metric("clicks_spool_bytes") > 0 && up.metric("control_click_lag_seconds") >= 3
    });
    let refusal = api.call("GET /v1/stats").expect(503);
    assert!(
        refusal["detail"].as_str().unwrap().starts_with("stats are unavailable: "),
        "{refusal}"
    );
    assert!(up.is_ready());
}

#[test]
fn while_sqlite_is_locked_or_damaged_all_else_goes_on() {
    let mut up = Server::up(&[]);
    let (api, path) = (up.api(), up.data().join("clicks.db"));
    comes_to(&api, 0);
    let other = rusqlite::Connection::open(&path).unwrap();
    other.execute_batch("PRAGMA busy_timeout = 10000; BEGIN IMMEDIATE").unwrap();
    let began = Timestamp::now();
    all_else_goes_on(&up, 0..3);
    let behind = api.call("GET /v1/links/n0/stats").expect(200);
    let through: Timestamp = behind["counted_through"].as_str().unwrap().parse().unwrap();
    assert!(
        behind["clicks"] == 0 && through.since(began) < Timestamp::now().since(through),
        "{behind}"
    );
    drop(other);
    comes_to(&api, 3);

    assert!(up.terminate().success());
    rusqlite::Connection::open(&path)
        .unwrap()
        .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        .unwrap();
    let sound = fs::read(&path).unwrap();
    fs::write(&path, vec![7; sound.len()]).unwrap();
    up.restart();
    eventually("it is ready", || up.is_ready());
    all_else_goes_on(&up, 3..5);
    assert_eq!(
        api.call("GET /v1/links?clicks=true").expect(200)["links"][0]["clicks"],
        Value::Null
    );
    eventually("the status says why", || up.ask(&["status"]).1.contains("clicks.db"));
    fs::write(&path, sound).unwrap();
    comes_to(&api, 5);

    up.kill();
    fs::remove_file(&path).unwrap();
    up.restart();
    eventually("it says what is lost", || up.log().contains("stats begin again at zero"));
    for _ in 0..2 {
        eventually("it is ready", || up.is_ready());
        assert!(up.ask(&["stats"]).2.contains("were lost with their file"));
        up.kill();
        up.restart();
    }
    eventually("it is ready", || up.is_ready());
    assert_eq!(api.call("GET /v1/stats?from=2100-01-01").expect(200)["lost_before"], Value::Null);
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn while_the_disk_of_clicks_is_full_all_else_goes_on() {
    let disk = tempfile::tempdir().unwrap();
    let _mount = Mount::at(disk.path(), "8m");
    let up =
        Server::up(&["--clicks-store", &format!("sqlite://{}/clicks.db", disk.path().display())]);
    comes_to(&up.api(), 0);
    let filler = disk.path().join("filler");
    assert!(fs::write(&filler, vec![1; 8 << 20]).is_err());
    all_else_goes_on(&up, 0..3);
    fs::remove_file(filler).unwrap();
    comes_to(&up.api(), 3);
}

#[test]
#[ignore = "needs ClickHouse's engine"]
fn while_clickhouse_is_down_or_slow_all_else_goes_on() {
    let mut front = ClickHouse::start(&own_address());
    front.kill();
    let up = Server::up(&["--clicks-store", &front.url()]);
    all_else_goes_on(&up, 0..3);
    front.restart();
    comes_to(&up.api(), 3);
    front.signal(Signal::STOP);
    all_else_goes_on(&up, 3..5);
    front.signal(Signal::CONT);
    comes_to(&up.api(), 5);
}

#[test]
fn a_second_control_plane_starts_only_with_the_same_clicks() {
    let (mut first, shared) = crate::planes::founded(&[]);
    first.api().create_numbered(0..1);
    let alone = Site { variables: shared.variables[..1].into(), ..Site::default() };
    let refusal = refusal_to_start(tempfile::tempdir().unwrap().path(), &alone);
    assert!(refusal.contains("clicks.store") && refusal.contains("only a part"), "{refusal}");

    let mut second = first.peer_at(&shared, &[]).ready();
    ship(&first.api(), "a", &[("n0", Timestamp::now(), "")]).unwrap();
    ship(&second.api(), "b", &[("n0", Timestamp::now(), "")]).unwrap();
    [&first, &second].into_iter().for_each(|plane| comes_to(&plane.api(), 2));

    // One that takes the place of the dead is not in their way, and says what it lacks.
    [&mut first, &mut second].into_iter().for_each(Server::kill);
    let heir = Server::start_at(&alone, tempfile::tempdir().unwrap(), "control", &[]).ready();
    assert!(heir.log().contains("an earlier control plane kept clicks in"));
}

#[test]
fn another_clusters_clicks_are_not_taken_for_ours() {
    let first = Server::control(&[]);
    comes_to(&first.api(), 0);
    let other = Server::control(&[
        "--clicks-store",
        &format!("sqlite://{}/clicks.db", first.data().display()),
    ]);
    let refusal = other.api().call("GET /v1/stats").expect(503);
    assert!(refusal["detail"].as_str().unwrap().contains("another cluster"), "{refusal}");
}

#[test]
#[ignore = "needs ClickHouse's engine"]
fn the_move_to_clickhouse_outlasts_kills_and_keeps_every_figure_and_token() {
    let (mut control, url) = (Server::control(&[]), database("moved"));
    let (api, now) = (control.api(), Timestamp::now());
    api.create_numbered(0..2);
    let batch = |number: u64| {
        Vec::from_iter((0..5000).map(|index| {
            (["n0", "n1"][index % 2], now - Duration::from_hours(number * 400), "a.example")
        }))
    };
    (0..8).for_each(|number| ship(&api, &number.to_string(), &batch(number)).unwrap());
    let figures = || {
        let mut stats = api.call(&format!("GET /v1/stats?owner=admin&to={now}")).expect(200);
        stats["counted_through"].take();
        stats
    };
    let (before, page) = (figures(), api.call("GET /v1/clicks?page_size=2").expect(200));
    let next = format!("GET /v1/clicks?page_token={}", page["next_page_token"].as_str().unwrap());
    let second_page = api.call(&next).expect(200)["clicks"].take();
    let mover = |control: &Server| {
        let mut command = atalho(control.home.path());
        command.args(["clicks", "move", &url, "--data", "data"]);
        command
    };
    assert!(run(&mut mover(&control)).2.contains("stop it"));

    assert!(control.terminate().success());
    let site = Site::default().with("ATALHO_CLICKS_STORE", &url);
    assert!(refusal_to_start(control.home.path(), &site).contains("atalho clicks move"));
    for millis in [150, 400, 900] {
        let mut moving = mover(&control).spawn().unwrap();
        sleep(Duration::from_millis(millis));
        moving.kill().and_then(|()| moving.wait()).unwrap();
    }
    for _ in 0..2 {
        let (status, _, error) = run(&mut mover(&control));
        assert_eq!(status, 0, "{error}");
    }
    control.restart_at(&site);
    comes_to(&api, 40_000);
    ship(&api, "0", &batch(0)).unwrap();
    assert_eq!((figures(), api.call(&next).expect(200)["clicks"].take()), (before, second_page));

    let store = format!("sqlite://{}", control.data().join("atalho.db").display());
    let second = control.peer_at(&Site::default(), &["--store", &store]).ready();
    ship(&second.api(), "new", &batch(0)[..1]).unwrap();
    comes_to(&api, 40_001);
    second.api().call("POST /v1/links/n1/erase").expect(200);
    eventually("its clicks are gone", || api.call("GET /v1/stats").json["clicks"] == 20_001);
}
