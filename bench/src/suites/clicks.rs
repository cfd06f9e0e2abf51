//! What does counting cost, and how soon does a click show?

use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::json;

use crate::Bench;
use crate::dataset::Dataset;
use crate::peers::{Api, Server, Snapshot, atalho, metric};
use crate::process::{free_address, on_cpu};
use crate::report::{Goal, Series, goals, interleave, table};
use crate::workload::{Headers, Traffic};

/// A node flushes every 2 s, and what that costs is part of each round.
const FLUSHED_AFTER: Duration = Duration::from_millis(2200);
const FED_LINKS: u64 = 10_000;
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) fn run(bench: &Bench) -> anyhow::Result<()> {
    let snapshot = Snapshot::build(bench, &bench.dataset)?;
    let mut rows = Vec::new();
    let mut ratios = Vec::new();
    let fed = bench.dataset.first(FED_LINKS.min(bench.dataset.links));
    let api = Api::start(bench, "control", &[])?;
    api.create_all(&fed)?;
    for (name, dataset, is_fed) in
        [("alone, into its spool", &bench.dataset, false), ("to a control plane", &fed, true)]
    {
        let node = |enabled: &str| {
            let folder =
                if is_fed { bench.scratch.path().join(enabled) } else { snapshot.folder.clone() };
            let mut command = atalho("node", &folder)?;
            if is_fed {
                command
                    .args(["--control", &api.address.to_string(), "--key-file"])
                    .arg(&api.key_file);
            }
            let node =
                Server::node(name, bench, dataset, command.args(["--clicks-enabled", enabled]))?;
            node.settle().map(|()| node)
        };
        let nodes = [node("false")?, node("true")?];
        let costs = interleave(bench, &nodes, |node| cost(bench, node, &api))?;
        ensure!(nodes[1].metric("clicks_dropped_total")? == 0.0, "the node dropped clicks");
        let [off, on] = [0, 1].map(|index| Series::of(&costs[index], |&micros| micros));
        rows.push([name.into(), dataset.links.to_string(), off.show(2), on.show(2)]);
        ratios.push(on.over(&off));
    }
    table(
        "The node's CPU for each keep-alive redirect",
        ["counting", "links", "off, µs", "on, µs"],
        rows,
    );
    drop(api);
    let (delay, links_a_second) = delays(bench, &fed)?;
    println!(
        "\nA burst on every link was added up at {links_a_second:.0} links a second, at least."
    );
    let names = ["CPU with counting over without, alone", "the same, to a control plane"];
    let costs = names.into_iter().zip(ratios).map(|(name, ratio)| (name, ratio, Goal::AtMost(1.1)));
    goals(costs.chain([("from a click to the stats, s", delay, Goal::AtMost(10.0))]));
    Ok(())
}

/// In microseconds. The control plane gets to finish before the next round.
fn cost(bench: &Bench, node: &Server, api: &Api) -> anyhow::Result<f64> {
    on_cpu(Some(bench.client_cpu), || {
        let mut load =
            node.load(bench, Traffic { headers: Headers::Counted, ..Traffic::KEEP_ALIVE })?;
        let before = node.process.cpu();
        let answered = load.closed_loop(1, 2 * bench.length)?;
        std::thread::sleep(FLUSHED_AFTER);
        let spent = node.process.cpu().saturating_sub(before);
        let mut rows = -1.0;
        while std::mem::replace(&mut rows, metric(api.ops, "control_click_rows_total")?) != rows
            && rows > 0.0
        {
            std::thread::sleep(FLUSHED_AFTER);
        }
        Ok(spent.as_secs_f64() * 1e6 / answered as f64)
    })
}

/// Under `atalho up`: the time until one click shows, and the rate at which many links' do.
fn delays(bench: &Bench, dataset: &Dataset) -> anyhow::Result<(Series, f64)> {
    let listen = free_address()?;
    let api = Api::start(bench, "up", &["--listen", &listen.to_string()])?;
    api.create_all(dataset)?;
    let mut total = 0;
    let mut time_to_show = |links: u64| {
        let agent = crate::peers::agent();
        for link in 0..links {
            agent.get(format!("http://{listen}/{}", Dataset::slug(link).escape_ascii())).call()?;
        }
        let clicked = Instant::now();
        total += links;
        while api.send("GET", "/v1/stats", &json!(null))?["clicks"] != total {
            ensure!(clicked.elapsed() < PATIENCE, "the stats never came to {total}");
            std::thread::sleep(Duration::from_millis(20));
        }
        anyhow::Ok(clicked.elapsed().as_secs_f64())
    };
    let mut delays = Vec::new();
    for _ in 0..bench.rounds {
        // Otherwise every click would come at the same point between two flushes.
        std::thread::sleep(bench.length.mul_f64(2.0 * rand::random::<f64>()));
        delays.push(time_to_show(1)?);
    }
    let began = Instant::now();
    time_to_show(dataset.links)?;
    Ok((
        Series::of(&delays, |&seconds| seconds),
        dataset.links as f64 / began.elapsed().as_secs_f64(),
    ))
}
