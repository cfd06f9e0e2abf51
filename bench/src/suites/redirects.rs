//! What does a redirect cost, beside nginx, HAProxy and the floor?

use crate::Bench;
use crate::load::Between;
use crate::peers::{Cost, Server, Snapshot, atalho};
use crate::report::{Goal, Series, goals, interleave, latency_table, mebibytes, percentile, table};
use crate::workload::Mix;

const DEPTH: usize = 16;
const OURS: usize = 0;
const NGINX: usize = 2;
const FLOOR: usize = 4;

pub(crate) fn run(bench: &Bench) -> anyhow::Result<()> {
    let snapshot = Snapshot::build(bench, &bench.dataset)?;
    let node = |name, io| {
        let node = Server::node(
            name,
            bench,
            &bench.dataset,
            atalho("node", &snapshot.folder)?.args(["--io", io]),
        )?;
        node.settle().map(|()| node)
    };
    // Measured before the second node starts, which would share its pages.
    let ours = node("atalho", "uring")?;
    let our_memory = ours.process.memory();
    let servers = [
        ours,
        node("atalho, epoll", "epoll")?,
        Server::nginx(bench)?,
        Server::haproxy(bench)?,
        Server::floor(bench)?,
    ];

    let single = interleave(bench, &servers, |server| server.cost(bench, 1))?;
    let piped = interleave(bench, &servers[..FLOOR], |server| server.cost(bench, DEPTH))?;
    let latencies =
        interleave(bench, &servers, |server| server.latencies(bench, Mix::Uniform, Between::Spin))?;

    let cpu = |rounds: &Vec<Cost>| Series::of(rounds, |cost| cost.micros_each);
    let rate = |rounds: &Vec<Cost>| {
        format!("{:.0}", Series::of(rounds, |cost| cost.per_second / 1e3).median())
    };
    let rows = servers.iter().enumerate().map(|(index, server)| {
        let memory = if index < NGINX { our_memory } else { server.process.memory() };
        let unless_floor = |cell| if index == FLOOR { String::new() } else { cell };
        [
            server.name.clone(),
            cpu(&single[index]).show(2),
            rate(&single[index]),
            piped.get(index).map(|rounds| cpu(rounds).show(2)).unwrap_or_default(),
            piped.get(index).map(rate).unwrap_or_default(),
            unless_floor(if index == OURS + 1 { String::new() } else { mebibytes(memory) }),
            unless_floor(format!("{:.2}", server.start_time.as_secs_f64())),
        ]
    });
    let header = [
        "",
        "keep-alive, µs",
        "thousands/s",
        "pipelined 16 deep, µs",
        "thousands/s",
        "memory, MiB",
        "start, s",
    ];
    table("Server CPU for each redirect", header, rows);

    let rows = servers.iter().map(|server| &*server.name).zip(&latencies);
    latency_table("Latency at 20,000 requests a second", rows);

    let latency = |index: usize, percent| {
        Series::of(&latencies[index], |samples| percentile(samples, percent) / 1e3)
    };
    goals([
        (
            "nginx's CPU over ours, keep-alive",
            cpu(&single[NGINX]).over(&cpu(&single[OURS])),
            Goal::AtLeast(1.7),
        ),
        (
            "nginx's CPU over ours, pipelined",
            cpu(&piped[NGINX]).over(&cpu(&piped[OURS])),
            Goal::AtLeast(12.0),
        ),
        (
            "our CPU over the floor's",
            cpu(&single[OURS]).over(&cpu(&single[FLOOR])),
            Goal::AtMost(1.1),
        ),
        ("our p95, ms", latency(OURS, 95), Goal::AtMost(10.0)),
        ("our p99 over nginx's", latency(OURS, 99).over(&latency(NGINX, 99)), Goal::AtMost(1.0)),
    ]);
    Ok(())
}
