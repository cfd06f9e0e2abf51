//! How fast is a node whose snapshot does not fit its memory?

use std::fs;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Context;

use crate::Bench;
use crate::host::Round;
use crate::load::Between;
use crate::peers::{Server, Snapshot, atalho};
use crate::report::{Goal, Series, goals, interleave, latency_cells, mebibytes, percentile, table};
use crate::workload::Mix;

/// The most popular links, which draw over a third of the requests.
const HOT_LINKS: u64 = 1000;

pub(crate) fn run(bench: &Bench, limit: u64) -> anyhow::Result<()> {
    let snapshot = Snapshot::build(bench, &bench.dataset)?;
    // Pages that one node has read would otherwise be free for the other.
    let copy = snapshot.copy()?;
    copy.drop_page_cache()?;
    let group = Cgroup::create(limit).context("cannot make a cgroup, which takes root")?;
    let nodes = [
        Server::node(
            "no limit",
            bench,
            &bench.dataset,
            atalho("node", &snapshot.folder)?.args(["--memory", "1TiB"]),
        )?,
        Server::node(
            &format!("{} MiB", mebibytes(limit)),
            bench,
            &bench.dataset,
            &mut group.around(&atalho("node", &copy.folder)?),
        )?,
    ];
    nodes.iter().try_for_each(Server::settle)?;
    // The third is a control: the node that reads nothing, while something else uses the disk.
    let subjects = [(&nodes[0], false), (&nodes[1], false), (&nodes[0], true)];
    let latencies = interleave(bench, &subjects, |&(node, disturbed)| {
        let reading = AtomicBool::new(disturbed);
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| read_at_random(&copy, &reading));

            let round = Round::of(|| node.latencies(bench, Mix::Zipf, Between::Spin));
            reading.store(false, Relaxed);
            reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(round)
        })
    })?;

    let hot = |index: usize| {
        Series::of(&latencies[index], |round| {
            percentile(round.samples.iter().filter(|s| s.link < HOT_LINKS), 99)
        })
    };
    let rows = subjects.iter().enumerate().map(|(index, (node, disturbed))| {
        let [p50, p95, p99] = latency_cells(&latencies[index]);
        let percent = |part, whole| {
            anyhow::Ok(format!("{:.0}", 100.0 * node.metric(part)? / node.metric(whole)?))
        };
        let mapped = percent("snapshot_mapped_bytes", "snapshot_shard_bytes")?;
        let read = percent("node_disk_reads_total", "clicks_total")?;
        let name = node.name.clone() + if *disturbed { ", disk busy" } else { "" };
        let pages = Round::pages_read(&latencies[index]);
        let stolen = Round::stolen(&latencies[index]);
        Ok([name, mapped, read, pages, stolen, p50, p95, p99, hot(index).show(0)])
    });
    let header = [
        "memory",
        "mapped, %",
        "lookups read, %",
        "pages from disk a second",
        "CPU stolen, %",
        "p50, µs",
        "p95, µs",
        "p99, µs",
        "p99 of the hottest 1,000, µs",
    ];
    table(
        "Latency at 20,000 requests a second, Zipf",
        header,
        rows.collect::<anyhow::Result<Vec<_>>>()?,
    );
    println!(
        "\nThe cgroup held {} MiB at the end, of a snapshot of {} MiB.",
        mebibytes(group.used()?),
        mebibytes(copy.bytes())
    );
    println!(
        "p99 of the hot links over that with no limit and a busy disk: {}.",
        hot(1).over(&hot(2)).show(2)
    );
    goals([
        (
            "p95 under the limit, ms",
            Series::of(&latencies[1], |round| percentile(&round.samples, 95) / 1e3),
            Goal::AtMost(10.0),
        ),
        ("p99 of the hot links over that with no limit", hot(1).over(&hot(0)), Goal::AtMost(2.0)),
    ]);
    Ok(())
}

/// Reads single pages past the page cache, a few thousand a second, for as long as `going`.
fn read_at_random(snapshot: &Snapshot, going: &AtomicBool) -> anyhow::Result<()> {
    const PAGE: usize = 4096;
    let shard =
        fs::read_dir(snapshot.folder.join("shards"))?.next().context("there is no shard")??;
    let direct = rustix::fs::OFlags::DIRECT.bits().cast_signed();
    let file = fs::File::options().read(true).custom_flags(direct).open(shard.path())?;
    let (pages, mut room) = (file.metadata()?.len() / PAGE as u64, [0; 2 * PAGE]);
    let start = room.as_ptr().align_offset(PAGE);
    while going.load(Relaxed) {
        file.read_exact_at(&mut room[start..][..PAGE], rand::random_range(0..pages) * PAGE as u64)?;
        std::thread::sleep(std::time::Duration::from_micros(100));
    }
    Ok(())
}

/// A memory cgroup of our own, of either version.
struct Cgroup {
    path: PathBuf,
    usage_file: &'static str,
}

impl Cgroup {
    fn create(limit: u64) -> std::io::Result<Self> {
        let (root, limit_file, usage_file) = match Path::new("/sys/fs/cgroup/memory") {
            first if first.is_dir() => (first, "memory.limit_in_bytes", "memory.usage_in_bytes"),
            _ => (Path::new("/sys/fs/cgroup"), "memory.max", "memory.current"),
        };
        let group =
            Self { path: root.join(format!("atalho-bench-{}", std::process::id())), usage_file };
        fs::create_dir(&group.path)?;
        fs::write(group.path.join(limit_file), limit.to_string()).map(|()| group)
    }

    /// `command`, inside the group from its first instruction.
    fn around(&self, command: &Command) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"echo $$ > "$0" && exec "$@""#]).arg(self.path.join("cgroup.procs"));
        shell.arg(command.get_program()).args(command.get_args());
        shell
    }

    fn used(&self) -> anyhow::Result<u64> {
        Ok(fs::read_to_string(self.path.join(self.usage_file))?.trim().parse()?)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        drop(fs::remove_dir(&self.path));
    }
}
