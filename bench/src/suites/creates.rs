//! How long does a create take, durable in SQLite and live on the node, at a fixed rate?

use std::time::Instant;

use crate::Bench;
use crate::load::{Between, Load};
use crate::peers::Api;
use crate::report::{Goal, Series, goals, latency_cells, percentile, table};
use crate::workload::Creates;

pub(crate) fn run(bench: &Bench, rate: u32) -> anyhow::Result<()> {
    let api = Api::start(bench, "up", &[])?;
    let mut load = Load::connect(api.address, Creates::new(bench, &api))?;
    let (cpu, start) = (api.process.cpu(), Instant::now());
    // One unbroken run, so that a backlog cannot drain between rounds.
    let samples = load.open_loop(rate, 2 * bench.length * bench.rounds, Between::Sleep)?;
    let achieved = samples.len() as f64 / start.elapsed().as_secs_f64();
    let cpu_each = api.process.cpu().saturating_sub(cpu).as_secs_f64() * 1e6 / samples.len() as f64;

    let rounds = Vec::from_iter(
        samples.chunks(samples.len().div_ceil(bench.rounds as usize).max(1)).map(<[_]>::to_vec),
    );
    let [p50, p95, p99] = latency_cells(&rounds);
    let row = [format!("{achieved:.0}"), p50, p95, p99, format!("{cpu_each:.0}")];
    table(
        "Single creates through REST, under `atalho up`",
        ["a second", "p50, µs", "p95, µs", "p99, µs", "CPU each, µs"],
        [row],
    );
    goals([(
        "p99 of all creates, ms",
        Series::from(percentile(&samples, 99) / 1e3),
        Goal::AtMost(100.0),
    )]);
    Ok(())
}
