//! `atalho snapshot build`. One thread reads and checks rows while another compresses and sorts.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::mpsc;

use anyhow::{Context, anyhow, ensure};
use atalho_link::{Behaviour, Link, RegionId, Schemes, Timestamp, Version};
use atalho_snapshot::{Builder, Conflict, Cursor, Error, Identity, Options};
use bytesize::ByteSize;
use clap::Args;
use encoding_rs::Encoding;
use indicatif::ProgressBar;

use super::progress;
use crate::import::{Problem, Row, Table};
use crate::output::{Output, note};
use crate::serve::{SchemeList, ShardSize};

const BATCH_ROWS: usize = 1024;
/// Standard error lists every bad row. The JSON result lists this many.
const ERRORS_LISTED_MAX: usize = 10_000;

#[derive(Args)]
pub(crate) struct Arguments {
    /// The file, or - for standard input
    file: PathBuf,
    /// The folder to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace the snapshot that the folder holds
    #[arg(long)]
    force: bool,
    /// The file's encoding, such as windows-1252 [default: recognised]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    #[command(flatten)]
    schemes: SchemeList,
    #[command(flatten)]
    shard: ShardSize,
}

#[derive(Default, serde::Serialize)]
struct Summary {
    created: u64,
    /// Rows that repeat an earlier one.
    unchanged: u64,
    errors: Vec<Problem>,
    error_count: u64,
    shards: u64,
    bytes: u64,
}

impl Summary {
    fn reject(&mut self, problem: Problem, bar: &ProgressBar) {
        bar.suspend(|| note(format_args!("line {}: {}", problem.line, problem.detail)));
        self.error_count += 1;
        if self.errors.len() < ERRORS_LISTED_MAX {
            self.errors.push(problem);
        }
    }
}

pub(super) fn run(arguments: Arguments, output: Output) -> anyhow::Result<()> {
    let Arguments { file, out, force, encoding, schemes, shard } = arguments;
    let cannot_read = || format!("cannot read {}", file.display());
    let (table, bar) = open(&file, encoding, schemes.resolve()?).with_context(cannot_read)?;
    table.remarks.iter().for_each(|remark| bar.suspend(|| note(format_args!("note: {remark}"))));

    let options = Options { shard_bytes: shard.bytes, ..Options::default() };
    let start = if force { Builder::replacing } else { Builder::new };
    let mut builder = start(&out, Identity::random(), &options).map_err(|error| match error {
        Error::Exists(_) => anyhow!("{error}; --force replaces it"),
        error => error.into(),
    })?;
    let (mut summary, mut rows) = (Summary::default(), 0);
    let (version, behaviour) =
        (Version::first(Timestamp::now(), RegionId(0)), Behaviour::default());
    for batch in read_ahead(table) {
        for row in batch.with_context(cannot_read)? {
            rows += 1;
            match row {
                Ok(Row { line, slug, target }) => {
                    builder.push(&Link { key: slug.into(), version, target, behaviour }, line)?
                }
                Err(problem) => summary.reject(problem, &bar),
            }
        }
    }
    bar.finish_and_clear();

    let bar = progress("writing", Some(rows));
    let on_conflict = |Conflict { key, kept, dropped }| {
        let detail = format!(
            "slug: {:?} has another target at line {kept}, which is kept",
            key.slug.as_str()
        );
        summary.reject(Problem { line: dropped, detail }, &bar);
    };
    let built =
        builder.finish(&Cursor::default(), on_conflict, |built| bar.set_position(built.links))?;
    bar.finish_and_clear();

    summary.errors.sort_by_key(|problem| problem.line);
    let unchanged = rows - built.links - summary.error_count;
    let summary = Summary {
        created: built.links,
        unchanged,
        shards: built.shards,
        bytes: built.bytes,
        ..summary
    };
    let text = format!(
        "links: {}, shards: {}, size: {}",
        built.links,
        built.shards,
        ByteSize(built.bytes)
    );
    output.result(&summary, text)?;
    ensure!(
        summary.error_count == 0,
        "the snapshot was written without {} of the {rows} rows",
        summary.error_count
    );
    Ok(())
}

fn open(
    path: &PathBuf,
    encoding: Option<&'static Encoding>,
    schemes: Schemes,
) -> anyhow::Result<(Table, ProgressBar)> {
    let (input, length): (Box<dyn Read + Send>, _) = if path.as_os_str() == "-" {
        (Box::new(std::io::stdin()), None)
    } else {
        let file = File::open(path)?;
        let length = Some(file.metadata()?.len()).filter(|&length| length > 0);
        (Box::new(file), length)
    };
    let bar = progress("reading", length);
    Ok((Table::open(Box::new(bar.wrap_read(input)), encoding, schemes)?, bar))
}

fn read_ahead(mut table: Table) -> mpsc::Receiver<anyhow::Result<Vec<Result<Row, Problem>>>> {
    let (batches, received) = mpsc::sync_channel(8);
    std::thread::spawn(move || {
        loop {
            let batch: anyhow::Result<Vec<_>> =
                std::iter::from_fn(|| table.next().transpose()).take(BATCH_ROWS).collect();
            let is_last = !batch.as_ref().is_ok_and(|rows| rows.len() == BATCH_ROWS);
            if batches.send(batch).is_err() || is_last {
                return;
            }
        }
    });
    received
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("expected an encoding such as utf-8, utf-16le or windows-1252")
}
