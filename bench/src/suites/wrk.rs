//! Does another load generator find the same? wrk checks only that no answer is an error.

use anyhow::{Context, ensure};

use super::race::Race;
use crate::Bench;
use crate::dataset::Dataset;
use crate::load::CONNECTIONS;
use crate::peers::{Cores, Field, Peer, Server, Snapshot, system_program};
use crate::process::on_cpu;
use crate::report::table;
use crate::workload::Traffic;

pub(crate) fn run(bench: &Bench) -> anyhow::Result<()> {
    let snapshot = Snapshot::build(bench, &bench.dataset)?;
    let peers = [Peer::Atalho, Peer::Nginx, Peer::Haproxy];
    let field = Field::start(bench, &snapshot, &peers, Cores::One)?;
    let slugs = Vec::from_iter((0..bench.dataset.links).flat_map(Dataset::slug));
    std::fs::write(bench.scratch.path().join("slugs"), slugs)?;
    std::fs::write(bench.scratch.path().join("wrk.lua"), include_str!("../../peers/wrk.lua"))?;

    let ours = Race::run(bench, &field, Traffic::KEEP_ALIVE)?;
    let theirs = Race::by(bench, &field, |_| true, |server| server.cost_of(|| wrk(bench, server)))?;
    let rows = field.servers.iter().map(|&(peer, _)| {
        let cells = |race: &Race| {
            let [micros, rate] = race.cells(peer);
            [micros, rate, race.ratio(peer, Peer::Atalho).map(|r| r.show(2)).unwrap_or_default()]
        };
        let ([a, b, c], [d, e, f]) = (cells(&ours), cells(&theirs));
        [peer.name().into(), a, b, c, d, e, f]
    });
    let (rate, ratio) = ("thousands/s", "over atalho's");
    let header = ["", "our generator, µs", rate, ratio, "wrk, µs", rate, ratio];
    table("Server CPU for each keep-alive redirect", header, rows);
    Ok(())
}

/// Returns how many requests were answered.
fn wrk(bench: &Bench, server: &Server) -> anyhow::Result<u64> {
    let mut command = system_program("wrk", "wrk")?;
    command.current_dir(bench.scratch.path()).args(["--threads", "1", "--script", "wrk.lua"]);
    command.arg(format!("--connections={CONNECTIONS}"));
    command.arg(format!("--duration={}s", bench.length.as_secs().max(1)));
    command.arg(format!("http://{}", server.address));
    let output = on_cpu(Some(bench.client_cpu), || Ok(command.output()?))?;
    let text = String::from_utf8_lossy(&output.stdout);
    ensure!(!text.contains("Non-2xx or 3xx") && !text.contains("Socket errors"), "{text}");
    let count =
        text.lines().find_map(|line| line.trim().split_once(" requests in ")?.0.parse().ok());
    count.with_context(|| format!("wrk failed: {}", String::from_utf8_lossy(&output.stderr)))
}
