//! What became of each row: counts, errors as they come, and the files that were asked for.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use atalho_formats::{Entry, Rejects};
use atalho_protocol::{csv_row, v1};
use indicatif::ProgressBar;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use super::Writing;
use super::file::Opened;
use crate::output::note;

/// Standard error lists every bad row. The JSON result lists this many.
const ERRORS_LISTED_MAX: usize = 10_000;
/// A dry run knows a repeated slug among this many rows, in 70 MB.
const FORESEEN_MAX: usize = 3_000_000;

/// The rows that failed. Lines count from 1, as an editor shows them.
#[derive(Default, Serialize)]
pub(crate) struct Problems {
    pub(crate) errors: Vec<v1::LineError>,
    #[serde(rename = "error_count")]
    pub(crate) count: u64,
}

impl Problems {
    pub(crate) fn add(&mut self, line: u64, detail: String, bar: &ProgressBar) {
        bar.suspend(|| note(format_args!("line {line}: {detail}")));
        self.count += 1;
        if self.errors.len() < ERRORS_LISTED_MAX {
            self.errors.push(v1::LineError { line, detail });
        }
    }
}

#[derive(Default, Serialize)]
pub(super) struct Summary {
    pub(super) id: String,
    format: &'static str,
    pub(super) created: u64,
    pub(super) updated: u64,
    unchanged: u64,
    /// Those that a node answered rightly.
    #[serde(skip_serializing_if = "Option::is_none")]
    verified: Option<u64>,
    #[serde(flatten)]
    pub(super) problems: Problems,
    #[serde(skip)]
    rows: u64,
}

impl Summary {
    pub(super) fn rows(&self) -> u64 {
        self.rows
    }
}

pub(super) struct Report {
    summary: Summary,
    bar: ProgressBar,
    rejects: Option<Rejects<BufWriter<File>>>,
    short_urls: Option<BufWriter<File>>,
    /// In a dry run, hashes of the short URLs that would have been created, and of their targets.
    foreseen: Option<HashMap<u64, u64>>,
    remarked: BTreeSet<String>,
}

impl Report {
    pub(super) fn new(
        id: String,
        file: &Opened,
        writing: &Writing,
        input: &Path,
    ) -> anyhow::Result<Self> {
        let create = |path: &PathBuf| {
            let is_input = path
                .canonicalize()
                .is_ok_and(|path| input.canonicalize().is_ok_and(|input| input == path));
            ensure!(!is_input, "{} is the file that is being imported", path.display());
            crate::private::create(path)
                .map(BufWriter::new)
                .with_context(|| format!("cannot write {}", path.display()))
        };
        let mut short_urls = writing.short_urls.as_ref().map(create).transpose()?;
        short_urls
            .iter_mut()
            .try_for_each(|out| out.write_all(csv_row(["line", "short_url", "url"]).as_bytes()))?;
        file.bar.set_message("importing");
        Ok(Self {
            summary: Summary {
                id,
                format: file.format,
                verified: writing.verify.then_some(0),
                ..Summary::default()
            },
            bar: file.bar.clone(),
            rejects: writing.rejected.as_ref().map(create).transpose()?.map(Rejects::new),
            short_urls,
            foreseen: writing.dry_run.then(HashMap::new),
            remarked: BTreeSet::new(),
        })
    }

    /// There is a result for each link of `entries` and, if they were verified, a fault or none.
    pub(super) fn take(
        &mut self,
        entries: &[Entry],
        results: Vec<v1::ImportResult>,
        faults: Vec<Option<String>>,
    ) -> anyhow::Result<()> {
        let mut results =
            results.into_iter().zip(faults.into_iter().chain(std::iter::repeat(None)));
        for entry in entries {
            let mut causes = Vec::from_iter(entry.links.as_ref().err().cloned());
            for (result, fault) in results.by_ref().take(entry.links.as_ref().map_or(0, Vec::len)) {
                let cause = self.count(entry.line, result)?.or(fault);
                self.summary
                    .verified
                    .iter_mut()
                    .for_each(|verified| *verified += u64::from(cause.is_none()));
                causes.extend(cause.filter(|cause| !causes.contains(cause)));
            }
            self.summary.rows += 1;
            if !causes.is_empty() {
                let detail = causes.join("; ");
                self.rejects
                    .iter_mut()
                    .try_for_each(|rejects| rejects.add(entry, &detail))
                    .context("cannot write the rejected rows")?;
                self.summary.problems.add(entry.line, detail, &self.bar);
            }
        }
        Ok(())
    }

    /// Returns why the link failed, if it did.
    fn count(&mut self, line: u64, result: v1::ImportResult) -> anyhow::Result<Option<String>> {
        for remark in result.remarks.iter().filter(|&remark| self.remarked.insert(remark.clone())) {
            self.bar
                .suspend(|| note(format_args!("note: line {line} is kept as it is, but {remark}")));
        }
        let [key, target] = [&result.short_url, &result.url].map(|text| xxh3_64(text.as_bytes()));
        let foreseen =
            self.foreseen.as_mut().filter(|_| matches!(&*result.outcome, "created" | "updated"));
        let earlier = foreseen.and_then(|all| foresee(all, FORESEEN_MAX, key, target));
        *match (&*result.outcome, earlier) {
            (_, Some(other)) if other != target => {
                return Ok(Some(format!(
                    "slug: {} has another target in an earlier row",
                    result.short_url
                )));
            }
            ("unchanged", _) | (_, Some(_)) => &mut self.summary.unchanged,
            ("created", _) => &mut self.summary.created,
            ("updated", _) => &mut self.summary.updated,
            _ => return Ok(Some(result.detail)),
        } += 1;
        if let Some(out) = &mut self.short_urls {
            out.write_all(csv_row([line.to_string(), result.short_url, result.url]).as_bytes())
                .context("cannot write the short URLs")?;
        }
        Ok(None)
    }

    /// The summary for a machine, and for a person.
    pub(super) fn finish(self) -> anyhow::Result<(Summary, String)> {
        self.bar.finish_and_clear();
        self.rejects.map(Rejects::finish).transpose().context("cannot write the rejected rows")?;
        self.short_urls
            .map(|mut out| out.flush())
            .transpose()
            .context("cannot write the short URLs")?;
        let Summary { format, created, updated, unchanged, verified, problems, .. } = &self.summary;
        let verified = verified.map(|count| format!(", {count} verified")).unwrap_or_default();
        let dry = if self.foreseen.is_some() { " (a dry run: nothing was written)" } else { "" };
        let text = format!(
            "{format}: {created} created, {updated} updated, {unchanged} unchanged, {} failed{verified}{dry}",
            problems.count
        );
        Ok((self.summary, text))
    }
}

/// The target that an earlier row gave this key. Without one, this is remembered if there is room.
fn foresee(all: &mut HashMap<u64, u64>, room: usize, key: u64, target: u64) -> Option<u64> {
    all.get(&key).copied().or_else(|| (all.len() < room).then(|| all.insert(key, target))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dry_run_remembers_the_first_slugs_and_no_more() {
        let mut all = HashMap::new();
        let earlier = [1, 2, 3, 1, 2, 3].map(|key| foresee(&mut all, 2, key, 10 * key));
        assert_eq!(earlier, [None, None, None, Some(10), Some(20), None]);
    }
}
