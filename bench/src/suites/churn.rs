//! What do changes and compaction do to redirects?

use anyhow::ensure;

use crate::Bench;
use crate::host::Round;
use crate::load::{Between, Load};
use crate::peers::{Api, Server, atalho};
use crate::process::on_cpu;
use crate::report::{Goal, Series, goals, interleave, latency_cells, percentile, table};
use crate::workload::{Edits, Mix};

const CHANGES_PER_SECOND: u32 = 2000;

#[derive(Clone, Copy, PartialEq)]
enum Changes {
    None,
    /// To a control plane that the node does not follow. This shows what sharing the machine costs.
    Elsewhere,
    Here,
}

pub(crate) fn run(bench: &Bench) -> anyhow::Result<()> {
    // A control plane belongs on another machine. Here it gets the time that others leave.
    let (api, elsewhere) = on_cpu(None, || {
        atalho_kernel::run_when_idle()?;
        Ok((Api::start(bench, "control", &[])?, Api::start(bench, "control", &[])?))
    })?;
    api.create_all(&bench.dataset)?;
    let small = bench.dataset.first(bench.dataset.links / 10);
    elsewhere.create_all(&small)?;
    let mut command = atalho("node", &bench.scratch.path().join("node"))?;
    command.args(["--control", &api.address.to_string(), "--key-file"]).arg(&api.key_file);
    // An overlay this small keeps compaction going, as a far larger snapshot would.
    let node = Server::node(
        "atalho",
        bench,
        &bench.dataset,
        command.args(["--snapshot-overlay", "2MiB"]),
    )?;
    node.settle()?;

    let mut edit_latencies = Vec::new();
    let latencies =
        interleave(bench, &[Changes::None, Changes::Elsewhere, Changes::Here], |&changes| {
            let redirects = || Round::of(|| node.latencies(bench, Mix::Uniform, Between::Sleep));
            let (api, dataset) = match changes {
                Changes::None => return redirects(),
                Changes::Elsewhere => (&elsewhere, &small),
                Changes::Here => (&api, &bench.dataset),
            };
            let edits = || {
                let mut load = Load::connect(
                    api.address,
                    Edits { dataset: dataset.clone(), key: api.key.clone() },
                )?;
                Round::of(|| {
                    load.open_loop(CHANGES_PER_SECOND, bench.length.mul_f64(1.2), Between::Sleep)
                })
            };
            let (samples, edited) = std::thread::scope(|scope| {
                let editing = scope.spawn(|| on_cpu(Some(bench.client_cpu), edits));
                (
                    redirects(),
                    editing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                )
            });
            edit_latencies.extend(Some(edited?).filter(|_| changes == Changes::Here));
            // The next round must not inherit a compaction.
            std::thread::sleep(std::time::Duration::from_secs(1));
            samples
        })?;

    let names = [
        "redirects, quiet",
        "redirects, edits to another cluster",
        "redirects, edits to this one",
        "those edits",
    ];
    let rows = names.into_iter().zip(latencies.iter().chain([&edit_latencies]));
    let rows = rows.map(|(name, rounds)| {
        let [p50, p95, p99] = latency_cells(rounds);
        [name.into(), Round::stolen(rounds), p50, p95, p99]
    });
    let header = ["", "CPU stolen, %", "p50, µs", "p95, µs", "p99, µs"];
    table("Latency at 20,000 redirects and 2,000 edits a second", header, rows);
    let compactions = node.metric("snapshot_compactions_total")?;
    ensure!(compactions > 0.0, "the rounds were too short for a compaction");
    let p99 = |changes: Changes| {
        Series::of(&latencies[changes as usize], |round| percentile(&round.samples, 99))
    };
    println!("\nNo redirect failed, and {compactions} shards were compacted.");
    println!(
        "p99 with edits to this cluster over edits to another: {}.",
        p99(Changes::Here).over(&p99(Changes::Elsewhere)).show(2)
    );
    goals([(
        "p99 with edits over p99 when quiet",
        p99(Changes::Here).over(&p99(Changes::None)),
        Goal::AtMost(2.0),
    )]);
    Ok(())
}
