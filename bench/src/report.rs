//! Rounds, their spread, and tables in Markdown.

use std::fs;

use crate::Bench;
use crate::load::{CONNECTIONS, Sample};

pub(crate) fn preamble(bench: &Bench) {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let cpus = read("/proc/cpuinfo");
    let model = cpus
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(": "))
        .map_or("?", |m| m.1);
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    let kernel = read("/proc/sys/kernel/osrelease");
    let dataset = &bench.dataset;
    println!("{model}, {cores} cores, Linux {}.", kernel.trim());
    println!(
        "{} links to {} of {:.1} bytes on average.",
        dataset.links,
        dataset.source,
        dataset.mean_target_bytes()
    );
    println!(
        "{CONNECTIONS} connections. Median (least–most) of {} interleaved rounds of {:?}.",
        bench.rounds, bench.length
    );
}

/// Measures every subject once a round, starting each round with another. Returns each subject's
/// results in the order of the rounds.
pub(crate) fn interleave<S, T>(
    bench: &Bench,
    subjects: &[S],
    mut measure: impl FnMut(&S) -> anyhow::Result<T>,
) -> anyhow::Result<Vec<Vec<T>>> {
    let mut results = Vec::from_iter(subjects.iter().map(|_| Vec::new()));
    for round in 0..bench.rounds as usize {
        for index in (0..subjects.len()).map(|offset| (round + offset) % subjects.len()) {
            results[index].push(measure(&subjects[index])?);
        }
    }
    Ok(results)
}

/// One figure in every round.
pub(crate) struct Series(Vec<f64>);

impl Series {
    pub(crate) fn of<T>(rounds: &[T], figure: impl Fn(&T) -> f64) -> Self {
        Self(rounds.iter().map(figure).collect())
    }

    /// Round by round, so that what slows the whole machine cancels out.
    pub(crate) fn over(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(ours, theirs)| ours / theirs).collect())
    }

    pub(crate) fn times(&self, factor: f64) -> Self {
        Self::of(&self.0, |figure| figure * factor)
    }

    fn sorted(&self) -> Vec<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted
    }

    pub(crate) fn median(&self) -> f64 {
        let sorted = self.sorted();
        f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
    }

    pub(crate) fn show(&self, decimals: usize) -> String {
        let sorted = self.sorted();
        format!(
            "{:.decimals$} ({:.decimals$}–{:.decimals$})",
            self.median(),
            sorted[0],
            sorted[sorted.len() - 1]
        )
    }
}

/// The latency, in microseconds, that `percent` of the samples stay within.
pub(crate) fn percentile<'a>(samples: impl IntoIterator<Item = &'a Sample>, percent: usize) -> f64 {
    let mut latencies = Vec::from_iter(samples.into_iter().map(|sample| sample.latency));
    latencies.sort_unstable();
    let rank = (latencies.len() * percent).div_ceil(100).saturating_sub(1);
    latencies.get(rank).map_or(f64::NAN, |latency| latency.as_secs_f64() * 1e6)
}

/// The cells for p50, p95 and p99.
pub(crate) fn latency_cells(rounds: &[impl AsRef<[Sample]>]) -> [String; 3] {
    [50, 95, 99]
        .map(|percent| Series::of(rounds, |round| percentile(round.as_ref(), percent)).show(0))
}

pub(crate) fn latency_table<'a>(
    title: &str,
    rows: impl Iterator<Item = (&'a str, &'a Vec<Vec<Sample>>)>,
) {
    let rows = rows.map(|(name, rounds)| {
        let [p50, p95, p99] = latency_cells(rounds);
        [name.into(), p50, p95, p99]
    });
    table(title, ["", "p50, µs", "p95, µs", "p99, µs"], rows);
}

pub(crate) fn mebibytes(bytes: u64) -> String {
    format!("{:.0}", bytes as f64 / f64::from(1 << 20))
}

pub(crate) fn table<const N: usize>(
    title: &str,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) {
    println!("\n{title}\n\n| {} |\n|{}", header.join(" | "), "---|".repeat(N));
    rows.into_iter().for_each(|row| println!("| {} |", row.join(" | ")));
}

pub(crate) enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

/// Prints each figure beside its goal, and whether its median meets it.
pub(crate) fn goals(goals: impl IntoIterator<Item = (impl Into<String>, Series, Goal)>) {
    let rows = goals.into_iter().map(|(name, series, goal)| {
        let (goal, met) = match goal {
            Goal::AtLeast(least) => (format!("at least {least}"), series.median() >= least),
            Goal::AtMost(most) => (format!("at most {most}"), series.median() <= most),
        };
        let measured =
            if series.0.len() == 1 { format!("{:.2}", series.median()) } else { series.show(2) };
        [name.into(), measured, goal, if met { "met" } else { "MISSED" }.into()]
    });
    table("Goals", ["figure", "measured", "goal", ""], rows);
}

impl From<f64> for Series {
    fn from(only: f64) -> Self {
        Self(vec![only])
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn medians_ratios_and_percentiles() {
        let (ours, theirs) = (Series(vec![1.0, 9.0, 2.0, 4.0]), Series(vec![2.0, 3.0, 2.0, 1.0]));
        assert_eq!(ours.show(1), "3.0 (1.0–9.0)");
        assert_eq!(ours.over(&theirs).show(1), "2.0 (0.5–4.0)");
        let samples = Vec::from_iter(
            (1..=200).rev().map(|n| Sample { link: 0, latency: Duration::from_secs(n) }),
        );
        assert_eq!([50, 99].map(|percent| percentile(&samples, percent)), [100e6, 198e6]);
    }
}
