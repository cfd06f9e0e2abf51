//! How long does an erasure take to leave the store, and what does it do to other writes?

use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::json;

use crate::Bench;
use crate::dataset::Dataset;
use crate::peers::{Api, metric};
use crate::report::{mebibytes, table};

const PATIENCE: Duration = Duration::from_secs(5 * 60 * 60);

pub(crate) fn run(bench: &Bench) -> anyhow::Result<()> {
    let api = Api::start(bench, "up", &[])?;
    super::import::start(bench, &api, &bench.dataset)?.finish()?;
    let store = api.key_file.with_file_name("atalho.db").metadata()?.len();
    let path = format!("/v1/links/{}/erase", Dataset::slug(0).escape_ascii());
    api.send("POST", &path, &json!({}))?;

    let began = Instant::now();
    let (mut written_at, mut longest_wait, mut has_begun) = (began, Duration::ZERO, false);
    loop {
        if api
            .send("POST", "/v1/links", &json!({"url": "tel:1"}))
            .is_ok_and(|link| link["id"].is_string())
        {
            longest_wait =
                longest_wait.max(std::mem::replace(&mut written_at, Instant::now()).elapsed());
            let is_pending = metric(api.ops, "control_pending_erasures")? > 0.0;
            if has_begun && !is_pending {
                break;
            }
            has_begun |= is_pending;
        }
        ensure!(began.elapsed() < PATIENCE, "the erasure has not ended");
        std::thread::sleep(Duration::from_millis(20));
    }
    let seconds = |time: Duration| format!("{:.1}", time.as_secs_f64());
    table(
        "One erasure",
        ["links", "store, MiB", "until it is done, s", "longest time without a write, s"],
        [[
            bench.dataset.links.to_string(),
            mebibytes(store).to_string(),
            seconds(began.elapsed()),
            seconds(longest_wait),
        ]],
    );
    Ok(())
}
