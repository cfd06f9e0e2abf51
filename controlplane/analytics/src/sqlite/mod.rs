//! The default engine: one SQLite file. A batch is one transaction, with its id.

mod block;
mod catalogue;
mod clicks;
mod connection;
mod dictionary;
mod dump;
mod erase;
mod expire;
mod filter;
mod insert;
mod matcher;
mod search;
mod stats;
mod sums;
mod totals;
mod trigrams;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use atalho_link::{DomainId, Timestamp};
use connection::{Writer, WriterSlot, file_id, reader};
use dictionary::Encoder;
pub(crate) use dump::Piece;
use rusqlite::{Connection, OptionalExtension, params};
use sums::Counts;
use tokio::sync::{Mutex, OnceCell, Semaphore};
use tokio::task::spawn_blocking;

use crate::calendar::{QUARTER_MILLIS, Span};
use crate::engine::{CatalogueEntry, Engine, EngineError, Retention};
use crate::query::{ClickPage, Position, Query, Report, Totals};
use crate::search::{Matches, Paging, Search};
use crate::visit::{Batch, LinkRef};

/// At once. Others wait.
const READS_MAX: usize = 8;

type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

/// Clicks in a SQLite file.
pub struct Sqlite {
    path: Arc<Path>,
    host: String,
    writer: Arc<Mutex<WriterSlot>>,
    created: OnceCell<()>,
    reads: Arc<Semaphore>,
}

impl Sqlite {
    /// The file at `path` of the machine `host`. It is opened, or created, by the first call.
    pub fn new(path: PathBuf, host: String) -> Self {
        let reads = Semaphore::new(READS_MAX).into();
        Self { path: path.into(), host, writer: Arc::default(), created: OnceCell::new(), reads }
    }

    /// Where its file is, or will be.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether its file is there, and not empty.
    pub fn exists(&self) -> bool {
        file_id(&self.path).is_some()
    }

    /// Its file, and those that SQLite keeps beside it, as far as they are there.
    pub fn files(&self) -> Vec<PathBuf> {
        let named = |end| {
            let mut name = self.path.as_os_str().to_owned();
            name.push(end);
            PathBuf::from(name)
        };
        ["", "-wal", "-shm"].map(named).into_iter().filter(|path| path.exists()).collect()
    }

    /// Whether it has any. It creates no file.
    pub async fn has_visits(&self) -> Result<bool, EngineError> {
        let look = |path: &Path| Ok(reader(path)?.prepare("SELECT 1 FROM blocks")?.exists([])?);
        Ok(self.exists() && self.read(look).await?)
    }

    /// Copies it as it is at this moment, whoever writes to it, to a file that is missing or empty.
    /// It fails if ours is damaged.
    pub async fn copy_to(&self, to: &Path) -> Result<(), EngineError> {
        let name = to.to_string_lossy().into_owned();
        self.read(move |path| {
            let db = reader(path)?;
            // VACUUM copies some damage without noticing it.
            let check: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            if check != "ok" {
                return Err("database disk image is malformed".into());
            }
            db.execute_batch("COMMIT")?;
            Ok(db.execute("VACUUM INTO ?", [name]).map(drop)?)
        })
        .await
    }

    /// Leaves all that it has written in its one file, and none in the write-ahead log.
    pub async fn close(self) -> Result<(), EngineError> {
        let writer = self.writer.lock().await.writer.take();
        self.off_thread(|_| writer.map_or(Ok(()), Writer::close)).await
    }

    async fn with_writer<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer) -> Result<T> + Send + 'static,
    ) -> Result<T, EngineError> {
        let mut held = self.writer.clone().lock_owned().await;
        self.off_thread(move |path| {
            let mut writer = held.take(path)?;
            let outcome = work(&mut writer)?;
            held.writer = Some(writer);
            Ok(outcome)
        })
        .await
    }

    async fn write(
        &self,
        work: impl FnOnce(&Connection, &mut Encoder) -> Result<()> + Send + 'static,
    ) -> Result<(), EngineError> {
        self.with_writer(|writer| writer.transaction(work)).await
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> Result<T> + Send + 'static,
    ) -> Result<T, EngineError> {
        let create = || self.with_writer(|_| Ok(()));
        self.created.get_or_try_init(create).await?;
        if !self.exists() {
            create().await?;
        }
        // The permit goes with the work, which goes on if the caller hangs up.
        let permit = self.reads.clone().acquire_owned().await;
        self.off_thread(move |path| (work(path), permit).0).await
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> Result<T> + Send + 'static,
    ) -> Result<T, EngineError> {
        let path = self.path.clone();
        let outcome =
            spawn_blocking(move || work(&path)).await.unwrap_or_else(|end| Err(end.into()));
        outcome.map_err(|cause| EngineError(format!("{}: {cause}", self.path.display())))
    }
}

#[async_trait::async_trait]
impl Engine for Sqlite {
    fn location(&self) -> String {
        let folder = self.path.parent().and_then(|folder| folder.canonicalize().ok());
        let path = folder.zip(self.path.file_name()).map(|(folder, name)| folder.join(name));
        format!("{} on {}", path.as_deref().unwrap_or(&self.path).display(), self.host)
    }

    async fn insert(&self, batches: Vec<Batch>, retention: Retention) -> Result<(), EngineError> {
        self.write(move |db, encoder| insert::insert(db, encoder, &batches, retention)).await
    }

    async fn taken(&self, ids: Vec<String>) -> Result<BTreeMap<String, u64>, EngineError> {
        self.read(move |path| {
            let (db, mut found) = (reader(path)?, BTreeMap::new());
            for id in ids {
                found.extend(insert::taken(&db, &id)?.map(|taken| (id, taken as u64)));
            }
            Ok(found)
        })
        .await
    }

    async fn stats(&self, query: Query, names: usize, top: usize) -> Result<Report, EngineError> {
        self.read(move |path| stats::stats(&|| reader(path), &query, names, top)).await
    }

    async fn totals(
        &self,
        links: Vec<LinkRef>,
        day: Option<u32>,
    ) -> Result<Vec<Totals>, EngineError> {
        self.write(|db, _| totals::apply_pending(db)).await?;
        self.read(move |path| totals::of(&reader(path)?, &links, day)).await
    }

    async fn clicks(
        &self,
        query: Query,
        with_bots: bool,
        positions: RangeInclusive<Position>,
        limit: usize,
    ) -> Result<ClickPage, EngineError> {
        self.read(move |path| clicks::page(&reader(path)?, &query, with_bots, positions, limit))
            .await
    }

    async fn misses(
        &self,
        span: Span,
        domain: Option<DomainId>,
        top: usize,
    ) -> Result<Vec<(String, u64)>, EngineError> {
        let [start, end] = [span.start, span.end].map(|time| time.millis() / QUARTER_MILLIS);
        self.read(move |path| {
            let db = reader(path)?;
            let mut select = db.prepare(
                "SELECT path, sum(count) FROM misses
                 WHERE quarter >= ? AND quarter < ? AND domain = coalesce(?, domain)
                 GROUP BY path ORDER BY 2 DESC, 1 LIMIT ?",
            )?;
            let domain = domain.map(|domain| domain.0);
            let rows = select.query_map(params![start, end, domain, top], |row| row.try_into())?;
            Ok(rows.collect::<rusqlite::Result<_>>()?)
        })
        .await
    }

    async fn catalogue(&self, entries: Vec<CatalogueEntry>) -> Result<(), EngineError> {
        self.write(move |db, _| catalogue::put_all(db, &entries)).await
    }

    async fn search(&self, search: Search, paging: Paging) -> Result<Matches, EngineError> {
        const EVER: Span = Timestamp::ZERO..Timestamp::MAX;
        if paging.order.span() == Some(&EVER) {
            self.write(|db, _| totals::apply_pending(db)).await?;
        }
        self.read(move |path| {
            let clicks = match paging.order.span() {
                None => Counts::default(),
                Some(span) if *span == EVER => totals::clicks_by_link(&reader(path)?)?,
                Some(span) => stats::clicks_by_link(&|| reader(path), span)?,
            };
            search::search(&reader(path)?, &search, &paging, &clicks)
        })
        .await
    }

    async fn tags(&self, search: Search, most: usize) -> Result<Vec<(String, u64)>, EngineError> {
        self.read(move |path| search::tags(&reader(path)?, &search, most)).await
    }

    async fn owners(
        &self,
        search: Search,
        after: String,
        most: usize,
    ) -> Result<Vec<(String, u64)>, EngineError> {
        self.read(move |path| search::owners(&reader(path)?, &search, &after, most)).await
    }

    async fn clear_catalogue(&self) -> Result<(), EngineError> {
        self.write(|db, _| catalogue::clear(db)).await
    }

    async fn offset(&self, consumer: &str) -> Result<Option<String>, EngineError> {
        let (consumer, select) =
            (consumer.to_owned(), "SELECT value FROM offsets WHERE consumer = ?");
        self.read(move |path| {
            Ok(reader(path)?.query_one(select, [consumer], |row| row.get(0)).optional()?)
        })
        .await
    }

    async fn set_offset(&self, consumer: &str, offset: String) -> Result<(), EngineError> {
        let row = [consumer.to_owned(), offset];
        self.write(|db, _| Ok(db.execute("REPLACE INTO offsets VALUES (?, ?)", row).map(drop)?))
            .await
    }

    async fn erase(&self, links: Vec<LinkRef>) -> Result<(), EngineError> {
        self.write(move |db, encoder| {
            *encoder = Encoder::default();
            erase::erase(db, &links)
        })
        .await
    }

    async fn overwrite_erased(&self) -> Result<(), EngineError> {
        self.write(|db, encoder| {
            *encoder = Encoder::default();
            trigrams::rebuild(db)?;
            erase::delete_unused_texts(db)
        })
        .await?;
        self.with_writer(|writer| writer.vacuum()).await
    }

    async fn expire(&self, retention: Retention) -> Result<bool, EngineError> {
        self.with_writer(move |writer| writer.transaction(|db, _| expire::expire(db, retention)))
            .await
    }
}
