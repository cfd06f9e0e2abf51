//! A backup: JSON Lines under gzip, which any store can take. A head comes first, then a line for
//! each row, then the file of clicks in pieces of base64, and last the count of the rows.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use atalho_analytics::Sqlite;
use atalho_link::Timestamp;
use atalho_replication::{Cluster, Heartbeat, RegionState};
use atalho_store::{Process, Row, Store, StoreError, Stored, Table, from_row};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use futures_util::TryFutureExt;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use super::clicks::StagedClicks;
use super::repair::RestoreRepair;
use super::{Destination, Source, TransferError};
use crate::clicks::VisitorKeyRow;
use crate::peers::find_running;
use crate::schema::TABLES;
use crate::services::erasure::Redaction;

/// Format 1 is the same without a file of clicks.
const FORMAT: u32 = 2;
/// Several times the largest row, and room for a deny file.
const LINE_BYTES_MAX: u64 = 128 << 20;
const BATCH_BYTES: usize = 1 << 20;
/// An erasure that is dated this long before a backup may yet have come after it.
const CLOCK_ERROR: Duration = Duration::from_hours(3);

#[derive(Serialize, Deserialize)]
struct Head {
    atalho_backup: u32,
    id: String,
    made_at: Timestamp,
    cluster: Cluster,
    files: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum BackupLine<Name> {
    Row(Name, Row),
    Clicks(String),
    End(BTreeMap<String, u64>),
}

/// What a backup holds.
pub struct Summary {
    /// When it was begun.
    pub made_at: Timestamp,
    /// The count of each table's rows.
    pub rows: BTreeMap<String, u64>,
    /// The texts that were given to go along, by name.
    pub files: BTreeMap<String, String>,
    /// The size of its file of clicks. Zero if it has none.
    pub click_bytes: u64,
    /// The id by which nodes know its cluster.
    pub cluster: u64,
}

/// Writes all that `store` and `clicks` held when this was called, and perhaps some of what is written meanwhile.
/// After [`TransferError::Clicks`], `out` has a whole backup without clicks.
pub async fn back_up(
    store: Arc<dyn Store>,
    clicks: Option<&Sqlite>,
    files: BTreeMap<String, String>,
    out: impl Write,
    on_rows: impl Fn(&'static str, usize),
) -> Result<Summary, TransferError> {
    let source = Source::open(store).await?;
    let erased = Redaction::pending(&source.db).await?;
    let id = source.db.process.request_id();
    let made_at = source.db.process.now();
    let head = Head { atalho_backup: FORMAT, id, made_at, cluster: source.cluster.clone(), files };
    let mut out = BufWriter::new(GzEncoder::new(out, Compression::fast()));
    write_line(&mut out, &head)?;
    let shared = Mutex::new((out, BTreeMap::new()));
    source
        .read_all(async |table, mut rows| {
            // They are to be forgotten, and a backup never forgets.
            rows.retain(|_| table.name != VisitorKeyRow::TABLE.name);
            let rows = Vec::from_iter(rows.into_iter().filter_map(|row| erased.apply(table, row)));
            let (out, counts) = &mut *shared.lock();
            *counts.entry(table.name.into()).or_default() += rows.len() as u64;
            on_rows(table.name, rows.len());
            Ok(out.write_all(&lines_of(table, rows)?)?)
        })
        .await?;
    let (mut out, mut rows) = shared.into_inner();
    rows.retain(|_, count| *count > 0);
    // After the rows, so that counts which are being moved out of those are in one or the other.
    let copy = match clicks.filter(|clicks| clicks.exists()) {
        Some(clicks) => {
            let staged = StagedClicks::copy_of(clicks);
            staged.and_then(|staged| staged.without(erased.links())).await.map(Some)
        }
        None => Ok(None),
    };
    let mut click_bytes = 0;
    if let Ok(Some(copy)) = &copy {
        let mut copy = BufReader::with_capacity(BATCH_BYTES, copy);
        while let piece @ [_, ..] = copy.fill_buf()? {
            let length = piece.len();
            write_line(&mut out, &BackupLine::<&str>::Clicks(BASE64_STANDARD.encode(piece)))?;
            copy.consume(length);
            click_bytes += length as u64;
        }
    }
    write_line(&mut out, &BackupLine::<&str>::End(rows.clone()))?;
    out.into_inner().map_err(io::Error::from)?.finish()?.flush()?;
    copy?;
    Ok(Summary {
        made_at,
        rows,
        files: head.files,
        click_bytes,
        cluster: head.cluster.identity().cluster,
    })
}

/// It is not generic, like [`parse_line`].
fn lines_of(table: &Table, rows: Vec<Row>) -> io::Result<Vec<u8>> {
    let mut lines = Vec::new();
    rows.into_iter()
        .try_for_each(|row| write_line(&mut lines, &BackupLine::Row(table.name, row)))?;
    Ok(lines)
}

fn write_line(out: &mut impl Write, line: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, line)?;
    out.write_all(b"\n")
}

/// A backup, to be read once.
pub struct BackupReader<R> {
    lines: Lines<R>,
    head: Head,
}

impl<R: Read> BackupReader<R> {
    /// Reads its head.
    pub fn new(input: R) -> Result<Self, TransferError> {
        #[derive(Deserialize)]
        struct Version {
            atalho_backup: u32,
        }
        let mut lines = Lines { input: BufReader::new(GzDecoder::new(input)), last: Vec::new() };
        match lines.next().and_then(parse::<Version>) {
            Ok(Version { atalho_backup: 1..=FORMAT }) => {}
            Ok(_) => return Err(newer("its format")),
            Err(TransferError::Unreadable(_)) => {
                return Err(TransferError::Unreadable(
                    "it is not a backup of atalho, or its start is damaged".into(),
                ));
            }
            Err(other) => return Err(other),
        }
        let mut head: Head = serde_json::from_slice(&lines.last).map_err(damaged)?;
        head.cluster = head.cluster.unless_newer()?;
        Ok(Self { lines, head })
    }

    /// The id by which nodes know its cluster.
    pub fn cluster(&self) -> u64 {
        self.head.cluster.identity().cluster
    }

    /// When it was begun.
    pub fn made_at(&self) -> Timestamp {
        self.head.made_at
    }

    /// Reads all of it, and fails unless it is whole.
    pub async fn check(self) -> Result<Summary, TransferError> {
        self.read_all(io::sink(), async |_, _| Ok(())).await
    }

    /// The same. It also gives the address of a control plane of its cluster, if one is found to be running.
    pub async fn check_and_find_original(self) -> Result<(Summary, Option<String>), TransferError> {
        let (cluster, mut region_states) = (self.head.cluster.clone(), Vec::new());
        let summary = self.read_all(io::sink(), async |table, rows| {
            let rows = rows.iter().filter(|_| table.name == RegionState::TABLE.name);
            region_states.extend(rows.filter_map(|row| from_row::<RegionState>(row).ok()));
            Ok(())
        });
        Ok((summary.await?, find_running(&cluster, &region_states).await))
    }

    /// Makes what is restored a cluster of its own, which has nothing to do with the original.
    pub fn fork(mut self) -> Result<Self, TransferError> {
        self.head.cluster = self.head.cluster.forked(&Process::real())?;
        Ok(self)
    }

    /// Fills an empty store, and writes any file of clicks to `clicks`. After an interruption, the same backup can be restored again. The last
    /// step before the store can be used is `keep_files`.
    pub async fn restore(
        self,
        store: Arc<dyn Store>,
        clicks: impl Write,
        on_rows: impl Fn(&'static str, usize),
        keep_files: impl FnOnce(&Summary) -> io::Result<()>,
    ) -> Result<Summary, TransferError> {
        let origin = format!("backup {}", self.head.id);
        let to = Arc::new(Destination::begin(store, self.head.cluster.clone(), origin).await?);
        let mut repairs = RestoreRepair::new(&to.db, self.head.made_at);
        // One batch is written while the next is read.
        let mut writing = JoinSet::new();
        let summary = self.read_all(clicks, async |table, rows| {
            on_rows(table.name, rows.len());
            let (to, rows) = (to.clone(), repairs.repair(table, rows)?);
            written(&mut writing).await?;
            writing.spawn(async move { to.put(table, rows).await });
            Ok(())
        });
        let summary = summary.await?;
        written(&mut writing).await?;
        to.put(Heartbeat::TABLE, repairs.into_heartbeats()).await?;
        keep_files(&summary)?;
        to.finish().await.map(|()| summary)
    }

    /// Its file of clicks, to take the place of `clicks` in the cluster that `store` holds. It lacks
    /// the visits of links that have been erased since.
    pub async fn take_clicks(
        self,
        store: Arc<dyn Store>,
        clicks: &Sqlite,
    ) -> Result<(Summary, File), TransferError> {
        let Source { db, cluster } = Source::open(store).await?;
        if cluster.identity().cluster != self.cluster() {
            return Err(TransferError::Unreadable("it is a backup of another cluster".into()));
        }
        let staged = StagedClicks::beside(clicks)?;
        let summary = self.read_all(staged.open_to_fill()?, async |_, _| Ok(())).await?;
        if summary.click_bytes == 0 {
            return Err(TransferError::Unreadable("it has no clicks".into()));
        }
        let erased = Redaction::since(&db, summary.made_at - CLOCK_ERROR).await?;
        Ok((summary, staged.without(erased.links()).await?))
    }

    async fn read_all(
        mut self,
        mut clicks: impl Write,
        mut take: impl AsyncFnMut(&'static Table, Vec<Row>) -> Result<(), TransferError>,
    ) -> Result<Summary, TransferError> {
        let mut table = Cluster::TABLE;
        let mut batch = Vec::new();
        let (mut bytes, mut click_bytes) = (0, 0);
        let mut rows = BTreeMap::<String, u64>::new();
        let listed = loop {
            let (name, row) = match self.lines.next().and_then(parse_line)? {
                BackupLine::Row(name, row) => (name, row),
                BackupLine::Clicks(text) => {
                    let piece = BASE64_STANDARD.decode(text).map_err(damaged)?;
                    click_bytes += piece.len() as u64;
                    clicks.write_all(&piece)?;
                    continue;
                }
                BackupLine::End(listed) => break listed,
            };
            if name != table.name || bytes >= BATCH_BYTES {
                take(table, std::mem::take(&mut batch)).await?;
                let known = TABLES.iter().find(|table| table.name == name);
                table = known.ok_or_else(|| newer(&format!("its table {name}")))?;
                bytes = 0;
            }
            if let Some(field) = row
                .iter()
                .map(|(field, _)| field)
                .find(|&field| table.columns().all(|(known, _)| known != field))
            {
                return Err(newer(&format!("the field {field} of its table {name}")));
            }
            *rows.entry(name).or_default() += 1;
            bytes += self.lines.last.len();
            batch.push(row);
        };
        // gzip's checksum is compared only at the very end.
        if !self.lines.input.fill_buf().map_err(read_failed)?.is_empty() || listed != rows {
            return Err(damaged("its rows are not those that it lists"));
        }
        take(table, batch).await?;
        let cluster = self.cluster();
        Ok(Summary {
            made_at: self.head.made_at,
            rows,
            files: self.head.files,
            click_bytes,
            cluster,
        })
    }
}

async fn written(writing: &mut JoinSet<Result<(), StoreError>>) -> Result<(), TransferError> {
    Ok(writing.join_next().await.transpose().map_err(io::Error::other)?.unwrap_or(Ok(()))?)
}

struct Lines<R> {
    input: BufReader<GzDecoder<R>>,
    last: Vec<u8>,
}

impl<R: Read> Lines<R> {
    fn next(&mut self) -> Result<&[u8], TransferError> {
        self.last.clear();
        let mut input = self.input.by_ref().take(LINE_BYTES_MAX);
        input.read_until(b'\n', &mut self.last).map_err(read_failed)?;
        Ok(&self.last)
    }
}

/// It is not generic, and so is compiled here, with more optimisation than the command gets.
fn parse_line(line: &[u8]) -> Result<BackupLine<String>, TransferError> {
    parse(line)
}

fn parse<T: DeserializeOwned>(line: &[u8]) -> Result<T, TransferError> {
    // The parser's own words could quote a secret.
    serde_json::from_slice(line).map_err(|_| damaged("a line is not whole"))
}

fn read_failed(error: io::Error) -> TransferError {
    if error.raw_os_error().is_some() { error.into() } else { damaged(error) }
}

fn damaged(cause: impl std::fmt::Display) -> TransferError {
    TransferError::Unreadable(format!("it is damaged or cut short: {cause}"))
}

fn newer(part: &str) -> TransferError {
    TransferError::Unreadable(format!(
        "{part} is unknown to this release: it is damaged, or needs a newer atalho"
    ))
}
