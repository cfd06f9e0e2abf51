//! What the whole machine did during a measurement. On a virtual machine, disk traffic can make
//! the hypervisor take the cores away, and no server can help that.

use std::fs;
use std::time::Instant;

use crate::load::Sample;
use crate::report::Series;

/// A round's latencies, and what else went on.
pub(crate) struct Round {
    pub(crate) samples: Vec<Sample>,
    /// Of the time of all cores.
    stolen_percent: f64,
    read_pages_per_second: f64,
}

impl Round {
    pub(crate) fn of(
        measure: impl FnOnce() -> anyhow::Result<Vec<Sample>>,
    ) -> anyhow::Result<Self> {
        let (start, (stolen, all), read) = (Instant::now(), ticks(), read_kibibytes());
        let samples = measure()?;
        let (stolen_after, all_after) = ticks();
        Ok(Self {
            samples,
            stolen_percent: 100.0 * (stolen_after - stolen) / (all_after - all),
            read_pages_per_second: (read_kibibytes() - read) / 4.0 / start.elapsed().as_secs_f64(),
        })
    }

    pub(crate) fn stolen(rounds: &[Self]) -> String {
        Series::of(rounds, |round| round.stolen_percent).show(1)
    }

    pub(crate) fn pages_read(rounds: &[Self]) -> String {
        format!("{:.0}", Series::of(rounds, |round| round.read_pages_per_second).median())
    }
}

impl AsRef<[Sample]> for Round {
    fn as_ref(&self) -> &[Sample] {
        &self.samples
    }
}

/// The ticks that the hypervisor took, and all ticks.
fn ticks() -> (f64, f64) {
    let text = fs::read_to_string("/proc/stat").unwrap_or_default();
    let ticks = Vec::from_iter(text.split_whitespace().skip(1).take(8).flat_map(str::parse::<f64>));
    (ticks.last().copied().unwrap_or(0.0), ticks.iter().sum())
}

fn read_kibibytes() -> f64 {
    let text = fs::read_to_string("/proc/vmstat").unwrap_or_default();
    text.lines().find_map(|line| line.strip_prefix("pgpgin ")?.parse().ok()).unwrap_or(0.0)
}
