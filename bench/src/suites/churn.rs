//! What do changes and compaction do to redirects?

use anyhow::ensure;
use serde_json::{Value, json};

use crate::Bench;
use crate::dataset::Dataset;
use crate::load::{Between, Load};
use crate::peers::{Api, Server, agent, atalho};
use crate::process::on_cpu;
use crate::report::{Goal, Series, goals, interleave, latency_cells, percentile, table};
use crate::workload::{Edits, Mix};

const CHANGES_PER_SECOND: u32 = 2000;

pub(crate) fn run(bench: &Bench) -> anyhow::Result<()> {
    let api = Api::start(bench, "control", Some(bench.client_cpu))?;
    fill(&api, &bench.dataset)?;
    let mut command = atalho("node", &bench.scratch.path().join("node"))?;
    command.args(["--control", &api.address.to_string(), "--key-file"]).arg(&api.key_file);
    // An overlay this small keeps compaction going throughout, as a far larger snapshot would.
    let node = Server::node(
        "atalho",
        bench,
        &bench.dataset,
        command.args(["--snapshot-overlay", "1MiB"]),
    )?;
    node.settle()?;

    let (mut compactions, mut changes) = (0.0, Vec::new());
    let latencies = interleave(bench, &[false, true], |&changing| {
        let redirects = || node.latencies(bench, Mix::Uniform, Between::Sleep);
        if !changing {
            return redirects();
        }
        let before = node.metric("snapshot_compactions_total")?;
        let edits = || {
            let mut load = Load::connect(
                api.address,
                Edits { dataset: bench.dataset.clone(), key: api.key.clone() },
            )?;
            load.open_loop(CHANGES_PER_SECOND, bench.length.mul_f64(1.2), Between::Sleep)
        };
        let (samples, edited) = std::thread::scope(|scope| {
            let editing = scope.spawn(|| on_cpu(Some(bench.client_cpu), edits));
            (redirects(), editing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        changes.push(edited?);
        compactions += node.metric("snapshot_compactions_total")? - before;
        // The quiet round must not inherit a compaction.
        std::thread::sleep(std::time::Duration::from_secs(2));
        samples
    })?;

    let rows = [
        ("redirects, quiet", &latencies[0]),
        ("redirects, with changes", &latencies[1]),
        ("the changes", &changes),
    ];
    let rows = rows.map(|(name, rounds)| {
        let [p50, p95, p99] = latency_cells(rounds);
        [name.into(), p50, p95, p99]
    });
    table(
        "Latency at 20,000 redirects and 2,000 edits a second",
        ["", "p50, µs", "p95, µs", "p99, µs"],
        rows,
    );
    println!("\nNo redirect failed. {compactions} shards were compacted meanwhile.");
    ensure!(compactions > 0.0, "the rounds were too short for a compaction");
    let p99 = |index: usize| Series::of(&latencies[index], |samples| percentile(samples, 99));
    goals([("p99 with changes over p99 without", p99(1).over(&p99(0)), Goal::AtMost(2.0))]);
    Ok(())
}

fn fill(api: &Api, dataset: &Dataset) -> anyhow::Result<()> {
    let agent = agent();
    for first in (0..dataset.links).step_by(1000) {
        let link = |n| json!({"slug": Dataset::slug(n).escape_ascii().to_string(), "url": dataset.target(n)});
        let links = Vec::from_iter((first..dataset.links.min(first + 1000)).map(link));
        let request = agent.post(format!("http://{}/v1/links:batch", api.address));
        let mut response = request
            .header("Authorization", format!("Bearer {}", api.key))
            .send_json(json!({"links": links}))?;
        let results = response.body_mut().read_json::<Value>()?["results"].take();
        ensure!(
            results.as_array().is_some_and(|all| all.iter().all(|r| r["error"].is_null())),
            "a create failed"
        );
    }
    Ok(())
}
