//! How fast is an import, does it stay so, and what does it do to other writes?

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use crate::Bench;
use crate::dataset::Dataset;
use crate::host::Round;
use crate::load::{Between, Load};
use crate::peers::{Api, atalho, metric};
use crate::process::{Process, free_address};
use crate::report::{Goal, Series, goals, latency_cells, mebibytes, table};
use crate::workload::{Creates, Redirects, Traffic};

const TENTHS: u64 = 10;
const CREATES_PER_SECOND: u32 = 50;
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) fn run(bench: &Bench) -> anyhow::Result<()> {
    let (listen, links) = (free_address()?, bench.dataset.links);
    let api = Api::start(bench, "up", &["--listen", &listen.to_string()])?;
    let importer = start(bench, &api, &bench.dataset)?;
    let began = importer.started;
    let (marks, memory) = std::thread::scope(|scope| {
        let importing = scope.spawn(|| importer.finish());
        let marks: anyhow::Result<Vec<_>> =
            (1..=TENTHS).map(|tenth| time_of(&api, links * tenth / TENTHS)).collect();
        anyhow::Ok((marks, importing.join().ok().context("the importer's thread failed")??))
    })?;
    let marks = [vec![began], marks?].concat();
    let rate = links as f64 / began.elapsed().as_secs_f64();
    let rates = Vec::from_iter(
        marks.windows(2).map(|pair| (links / TENTHS) as f64 / (pair[1] - pair[0]).as_secs_f64()),
    );
    table(
        "Rows a second, in each tenth",
        ["tenth", "rate"],
        rates.iter().zip(1..).map(|(rate, tenth)| [format!("{tenth}"), format!("{rate:.0}")]),
    );
    let mut visits =
        Load::connect(listen, Redirects::new(&bench.dataset, Traffic::KEEP_ALIVE, None))?;
    let checked = visits.closed_loop(1, bench.length)?;
    ensure!(metric(api.ops, "node_leased")? == 1.0, "the node has lost its lease");
    let store = api.key_file.with_file_name("atalho.db").metadata()?.len();
    println!(
        "\nThen {checked} of them redirected rightly. The store has {} MiB, and the server {} MiB of memory.",
        mebibytes(store),
        mebibytes(api.process.memory())
    );
    drop(api);
    beside_creates(bench)?;
    goals([
        ("rows a second", Series::from(rate), Goal::AtLeast(20_000.0)),
        ("the importer's memory, MB", Series::from(memory as f64 / 1e6), Goal::AtMost(200.0)),
        (
            "the last tenth's rate over the first's",
            Series::from(rates[rates.len() - 1] / rates[0]),
            Goal::AtLeast(0.5),
        ),
    ]);
    Ok(())
}

pub(super) fn start(bench: &Bench, api: &Api, dataset: &Dataset) -> anyhow::Result<Process> {
    let file = bench.scratch.path().join("import.csv");
    dataset.write_file(&file, "slug,url\n", ["", ",\"", "\"\n"])?;
    of_file(bench, api, &file)
}

pub(super) fn of_file(bench: &Bench, api: &Api, file: &Path) -> anyhow::Result<Process> {
    let mut command = atalho("import", bench.scratch.path())?;
    command.arg(file).args(["--api", &api.address.to_string(), "--key-file"]).arg(&api.key_file);
    Process::start(&mut command, None, bench.scratch.path())
}

fn imported(api: &Api) -> anyhow::Result<f64> {
    metric(api.ops, "control_imported_links_total")
}

/// When so many links were in.
fn time_of(api: &Api, links: u64) -> anyhow::Result<Instant> {
    let mut last = (0.0, Instant::now());
    while let count = imported(api)?
        && count < links as f64
    {
        last = if count > last.0 { (count, Instant::now()) } else { last };
        ensure!(last.1.elapsed() < PATIENCE, "the import has stalled at {count}");
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(Instant::now())
}

fn beside_creates(bench: &Bench) -> anyhow::Result<()> {
    let api = Api::start(bench, "up", &[])?;
    let dataset = bench.dataset.first(bench.dataset.links.div_ceil(TENTHS));
    let mut load = Load::connect(api.address, Creates::new(bench, &api))?;
    let mut rounds = || {
        (0..bench.rounds)
            .map(|_| Round::of(|| load.open_loop(CREATES_PER_SECOND, bench.length, Between::Sleep)))
            .collect::<Result<Vec<_>, _>>()
    };
    let (quiet, importer) = (rounds()?, start(bench, &api, &dataset)?);
    let busy = rounds()?;
    let rate = imported(&api)? / importer.started.elapsed().as_secs_f64();
    let row = |name: String, rounds: &[Round]| {
        let [p50, p95, p99] = latency_cells(rounds);
        [name, p50, p95, p99]
    };
    let rows = [
        row("alone".into(), &quiet),
        row(format!("beside {rate:.0} imported rows a second"), &busy),
    ];
    table(
        &format!("{CREATES_PER_SECOND} creates a second"),
        ["", "p50, µs", "p95, µs", "p99, µs"],
        rows,
    );
    Ok(())
}
