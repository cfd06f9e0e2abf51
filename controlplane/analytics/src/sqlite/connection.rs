//! Opening the file, for the one writer and for readers.

use std::fs::File;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use atalho_link::Timestamp;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::Result;
use super::dictionary::Encoder;
use crate::engine::{LOST_BEFORE, REBUILD};

const FORMAT: u32 = 1;
/// For another process that writes to the same file.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Writer {
    db: Connection,
    encoder: Encoder,
    /// It changes when another connection has written.
    data_version: i64,
}

/// Keeps the writer between writes, and notices when its file has been moved, emptied or replaced.
#[derive(Default)]
pub(super) struct WriterSlot {
    /// None before the first write, and after one that failed.
    pub(super) writer: Option<Writer>,
    /// The file that the path last led to.
    file: Option<FileId>,
}

/// A device and an inode.
type FileId = (u64, u64);

/// None if there is no such file, or it is empty.
pub(super) fn file_id(path: &Path) -> Option<FileId> {
    path.metadata().ok().filter(|file| file.len() > 0).map(|file| (file.dev(), file.ino()))
}

impl WriterSlot {
    /// A writer of the file that is at `path` now.
    pub(super) fn take(&mut self, path: &Path) -> Result<Writer> {
        let found = file_id(path);
        let is_another = self.file.is_some() && self.file != found;
        match self.writer.take() {
            Some(writer) if !is_another => return Ok(writer),
            // The write-ahead log stays behind, so a moved file takes that along. A damaged one may not.
            Some(writer) => drop(writer.close()),
            None => self.file = self.file.or(found),
        }
        let writer = Writer::open(path, is_another)?;
        if is_another {
            tracing::warn!(
                "{} has been moved, emptied or replaced: stats lack the clicks of the old file",
                path.display()
            );
        }
        self.file = file_id(path);
        Ok(writer)
    }
}

impl Writer {
    /// Creates the file, for its owner's eyes only, and its tables. A file that `replaces` another
    /// asks for its catalogue to be filled and, if it is new, records since when it has counted.
    fn open(path: &Path, replaces: bool) -> Result<Self> {
        if !path.exists() {
            File::options().append(true).create(true).mode(0o600).open(path)?;
        }
        let db = Connection::open(path)?;
        db.busy_timeout(BUSY_TIMEOUT)?;
        db.set_prepared_statement_cache_capacity(64);
        // FULL syncs at every commit, after which a node deletes its batch.
        db.execute_batch(
            "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             PRAGMA cache_size = -16384; PRAGMA secure_delete = FAST;
             PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 8388608;",
        )?;
        let mut writer = Self { db, encoder: Encoder::default(), data_version: 0 };
        writer.transaction(|db, _| {
            let is_new =
                format_of(db)? == 0 && !db.prepare("SELECT 1 FROM sqlite_schema")?.exists([])?;
            if is_new {
                db.execute_batch(include_str!("schema.sql"))?;
            }
            check_format(db)?;
            let set = |row: [&str; 2]| db.execute("REPLACE INTO offsets VALUES (?, ?)", row);
            if replaces {
                set([REBUILD, ""])?;
            }
            if replaces && is_new {
                set([LOST_BEFORE, &Timestamp::now().to_string()])?;
            }
            Ok(())
        })?;
        Ok(writer)
    }

    /// After a failure the writer must be dropped, since it may remember ids that were rolled back.
    pub(super) fn transaction<T>(
        &mut self,
        work: impl FnOnce(&Connection, &mut Encoder) -> Result<T>,
    ) -> Result<T> {
        let db = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let version = db.prepare_cached("PRAGMA data_version")?.query_one([], |row| row.get(0))?;
        if std::mem::replace(&mut self.data_version, version) != version {
            self.encoder = Encoder::default();
        }
        let outcome = work(&db, &mut self.encoder)?;
        db.commit()?;
        Ok(outcome)
    }

    /// Writes the file anew, since rows leave copies behind when they move between pages.
    pub(super) fn vacuum(&self) -> Result<()> {
        self.db.execute_batch("VACUUM")?;
        self.checkpoint()
    }

    pub(super) fn close(self) -> Result<()> {
        self.checkpoint()
    }

    fn checkpoint(&self) -> Result<()> {
        let is_busy = self.db.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        if is_busy { Err("a reader still holds the write-ahead log".into()) } else { Ok(()) }
    }
}

/// A connection that sees the file as it is now, whoever writes to it.
pub(super) fn reader(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.execute_batch("BEGIN")?;
    check_format(&db)?;
    Ok(db)
}

fn format_of(db: &Connection) -> Result<u32> {
    Ok(db.query_one("PRAGMA user_version", [], |row| row.get(0))?)
}

fn check_format(db: &Connection) -> Result<()> {
    match format_of(db)? {
        FORMAT => Ok(()),
        0 => Err("it is not a file of clicks, which must be one of their own".into()),
        _ => Err("a later release has written it".into()),
    }
}
