//! Opening the file, for the one writer and for readers.

use std::fs::File;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use atalho_link::Timestamp;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::Result;
use super::dictionary::Encoder;
use crate::engine::LOST_BEFORE;

const FORMAT: u32 = 1;
/// For another process that writes to the same file.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Writer {
    db: Connection,
    encoder: Encoder,
    /// It changes when another connection has written.
    data_version: i64,
    file: Option<FileId>,
}

/// A device and an inode.
type FileId = (u64, u64);

/// None if there is no such file, or it is empty.
pub(super) fn file_id(path: &Path) -> Option<FileId> {
    path.metadata().ok().filter(|file| file.len() > 0).map(|file| (file.dev(), file.ino()))
}

impl Writer {
    /// Creates the file, for its owner's eyes only, and its tables. If it `replaces_lost` clicks,
    /// it records since when it has counted.
    pub(super) fn open(path: &Path, replaces_lost: bool) -> Result<Self> {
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
        let mut writer = Self { db, encoder: Encoder::default(), data_version: 0, file: None };
        writer.transaction(|db, _| match format_of(db)? {
            0 if !db.prepare("SELECT 1 FROM sqlite_schema")?.exists([])? => {
                db.execute_batch(include_str!("schema.sql"))?;
                if replaces_lost {
                    let row = [LOST_BEFORE, &Timestamp::now().to_string()];
                    db.execute("INSERT INTO offsets VALUES (?, ?)", row)?;
                }
                Ok(())
            }
            _ => check_format(db),
        })?;
        Ok(Self { file: file_id(path), ..writer })
    }

    /// None if `path` no longer leads to its file, so that what it wrote would be lost.
    pub(super) fn unless_moved(self, path: &Path) -> Option<Self> {
        if self.file == file_id(path) {
            return Some(self);
        }
        // The write-ahead log stays behind, so the file takes that along. A damaged one may not.
        drop(self.close());
        None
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
