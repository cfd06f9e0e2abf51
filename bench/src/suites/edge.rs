//! How soon does a change show through a Varnish that keeps its copies for an hour?

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::json;

use crate::Bench;
use crate::dataset::Dataset;
use crate::peers::{Api, Server, agent, atalho};
use crate::process::{Process, free_address};
use crate::report::{Goal, Series, goals};

const PATIENCE: Duration = Duration::from_secs(30);
/// Longer than the last repeat of a purge, which would otherwise pass for the next purge.
const SETTLED_AFTER: Duration = Duration::from_secs(4);

pub(crate) fn run(bench: &Bench) -> anyhow::Result<()> {
    let edge = free_address()?;
    let scratch = bench.scratch.path();
    let dataset = bench.dataset.first(1000);
    let purging = ["--edge-purge-urls", &format!("http://{edge}")];
    let mut api = Api::start(bench, "control", &purging)?;
    api.create_all(&dataset)?;
    let mut command = atalho("node", &scratch.join("node"))?;
    command.args([
        "--edge-ttl",
        "1h",
        "--edge-fresh-ttl",
        "1h",
        "--control",
        &api.address.to_string(),
        "--key-file",
    ]);
    let node = Server::node("node", bench, &dataset, command.arg(&api.key_file))?;
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../testbed/varnish"));
    let mut varnish = Process::start(
        command.arg(scratch).args([edge.to_string(), node.address.port().to_string()]),
        None,
        scratch,
    )?;
    varnish.wait_until(|| agent().get(format!("http://{edge}/-/ready")).call().is_ok())?;

    // The target, or none for a refusal.
    let visit = |slug: &str| match agent().get(format!("http://{edge}/{slug}")).call() {
        Err(ureq::Error::StatusCode(410)) => Ok(None),
        answer => answer.map(|answer| answer.headers().get("location").cloned()),
    };
    let time_to_change = |slug: &str, cached, since: Instant| {
        while visit(slug)? == cached {
            ensure!(since.elapsed() < PATIENCE, "the change to {slug} never showed");
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(since.elapsed().as_secs_f64())
    };
    let mut times = <[Vec<f64>; 3]>::default();
    for round in 0..u64::from(bench.rounds).min(dataset.links / 3) {
        let [edited, blocked, late] =
            [0, 1, 2].map(|kind| Dataset::slug(3 * round + kind).escape_ascii().to_string());
        let cached = [visit(&edited)?, visit(&blocked)?, visit(&late)?];
        let (edit, began) = (json!({"url": "tel:1"}), Instant::now());
        api.send("PATCH", &format!("/v1/links/{edited}"), &edit)?;
        times[0].push(time_to_change(&edited, cached[0].clone(), began)?);
        let began = Instant::now();
        api.send("POST", &format!("/v1/links/{blocked}/block"), &json!({}))?;
        times[1].push(time_to_change(&blocked, cached[1].clone(), began)?);

        // No kill could be timed between a change and its purge, so this run purges nothing.
        api = api.restart(bench, &[])?;
        api.send("PATCH", &format!("/v1/links/{late}"), &edit)?;
        ensure!(visit(&late)? == cached[2], "Varnish kept no copy");
        api = api.restart(bench, &purging)?;
        times[2].push(time_to_change(&late, cached[2].clone(), api.process.started)?);
        std::thread::sleep(SETTLED_AFTER);
    }
    let names = [
        "from sending an edit, s",
        "from sending a block, s",
        "from the start of a control plane that was killed before purging, s",
    ];
    goals(
        names
            .into_iter()
            .zip(&times)
            .map(|(name, times)| (name, Series::of(times, |&seconds| seconds), Goal::AtMost(1.0))),
    );
    Ok(())
}
