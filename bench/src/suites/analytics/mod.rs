//! How fast does an analytics engine take clicks, and answer for a year of them?

pub(super) mod year;

use std::time::{Duration, Instant};

use anyhow::ensure;
use atalho_analytics::{ClickHouse, Engine, Sqlite};
use serde_json::Value;

use super::import;
use crate::Bench;
use crate::dataset::Dataset;
use crate::peers::{Api, Server, atalho};
use crate::process::on_cpu;
use crate::report::{Goal, Series, goals, mebibytes};
use crate::workload::{Headers, Mix, Traffic};

/// `store` is an empty ClickHouse database, or none for SQLite.
pub(crate) fn run(bench: &Bench, store: Option<&str>, clicks: u64) -> anyhow::Result<()> {
    let (api, engine) = start(bench, store)?;
    import::start(bench, &api, &bench.dataset)?.finish()?;
    api.wait_until_at_rest()?;
    let (piped, rate) = pipeline(bench, &api)?;

    let file = api.key_file.with_file_name("clicks.db");
    let stored = piped + year::fill(&*engine, &bench.dataset, clicks.saturating_sub(piped))?;
    api.wait_until_at_rest()?;
    let all = api.send("GET", "/v1/stats", &Value::Null)?;
    let counted =
        all["clicks"].as_u64().zip(all["bots"].as_u64()).map(|(clicks, bots)| clicks + bots);
    ensure!(counted == Some(stored), "the stats have {counted:?} visits, and not {stored}");
    let size = file
        .metadata()
        .map(|file| format!(", in {} MiB", mebibytes(file.len())))
        .unwrap_or_default();
    println!("\n{stored} visits are stored{size}.");

    let link = |rank| format!("links/{}/stats?from=30d", Dataset::slug(rank).escape_ascii());
    let year = |filters: &str| format!("stats?from=365d&tz=America/Sao_Paulo{filters}");
    let queries = [
        ("the most clicked link's 30 days", link(0), 0.1),
        ("the 1,000th link's 30 days", link(999), 0.1),
        ("everything for a year", year(""), 1.0),
        ("a year of the commonest country", year("&country=AA"), 3.0),
        ("a year of a referrer and a device", year("&referrer=r1.example&device=mobile"), 3.0),
        ("a year of a rare campaign", year("&campaign=c150"), 3.0),
        ("a year of an owner's direct clicks", year("&owner=admin&referrer=(direct)"), 3.0),
    ];
    let mut figures = vec![(
        "clicks a second, from a spool into the engine".into(),
        rate.into(),
        Goal::AtLeast(200_000.0),
    )];
    for (name, path, seconds) in queries {
        figures.push((format!("{name}, s"), time(bench, &api, &path)?, Goal::AtMost(seconds)));
    }
    goals(figures);
    Ok(())
}

/// A control plane, and a way past it into its engine.
pub(super) fn start(bench: &Bench, store: Option<&str>) -> anyhow::Result<(Api, Box<dyn Engine>)> {
    let flags = Vec::from_iter(store.into_iter().flat_map(|store| ["--clicks-store", store]));
    let api = Api::start(bench, "control", &flags)?;
    let engine: Box<dyn Engine> = match store {
        Some(url) => Box::new(ClickHouse::new(url, None)?),
        None => Box::new(Sqlite::new(api.key_file.with_file_name("clicks.db"), String::new())),
    };
    Ok((api, engine))
}

/// The seconds that `GET /v1/PATH` takes in each round.
pub(super) fn time(bench: &Bench, api: &Api, path: &str) -> anyhow::Result<Series> {
    let time = |_| {
        let began = Instant::now();
        api.send("GET", &format!("/v1/{path}"), &Value::Null).map(|_| began.elapsed().as_secs_f64())
    };
    let times = (0..bench.rounds).map(time).collect::<anyhow::Result<Vec<_>>>()?;
    Ok(Series::of(&times, |&seconds| seconds))
}

/// Fills a node's spool while it has no control plane, and then lets it go. Returns the clicks and their rate.
fn pipeline(bench: &Bench, api: &Api) -> anyhow::Result<(u64, f64)> {
    let node = |is_fed: bool| {
        let mut command = atalho("node", &bench.scratch.path().join("node"))?;
        if is_fed {
            command.args(["--control", &api.address.to_string(), "--key-file"]).arg(&api.key_file);
        }
        Server::node("atalho", bench, &bench.dataset, &mut command)
    };
    let fed = node(true)?;
    fed.settle()?;
    while fed.metric("node_leased")? == 0.0 {
        std::thread::sleep(Duration::from_millis(100));
    }
    drop(fed);
    let alone = node(false)?;
    let spooled = on_cpu(Some(bench.client_cpu), || {
        let traffic = Traffic { mix: Mix::Zipf, headers: Headers::Counted, ..Traffic::KEEP_ALIVE };
        alone.load(bench, traffic)?.closed_loop(1, 15 * bench.length)
    })?;
    ensure!(alone.metric("clicks_dropped_total")? == 0.0, "the node dropped clicks");
    drop(alone);

    let began = Instant::now();
    let fed = node(true)?;
    while fed.metric("clicks_spool_bytes")? > 0.0 {
        ensure!(began.elapsed() < Duration::from_secs(600), "the spool was never emptied");
        std::thread::sleep(Duration::from_millis(50));
    }
    let rate = spooled as f64 / began.elapsed().as_secs_f64();
    // Each of the three starts has made one click more.
    api.wait_for_clicks(spooled + 3)?;
    Ok((spooled + 3, rate))
}
