//! Giving the file's free pages back, and overwriting what they held.

use rusqlite::{Connection, Error, Result};

use crate::sql::BUSY_TIMEOUT;

/// So many free pages stay for the next writes: a thirty-second of the file, and at least this.
const SPARE_PAGES_MIN: u64 = 64;
/// Writes wait for about 10 ms while these are moved.
const PAGES_PER_STEP: u64 = 512;
/// A file is written anew only if writes wait for about a second: 128 MiB.
const REWRITTEN_PAGES_MAX: u64 = 32_768;

/// Shortens the file by some of its free pages, and says whether there may be more. It cannot run
/// in a transaction.
pub(crate) fn shrink(db: &Connection) -> Result<bool> {
    let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, u64>(0));
    let (pages, free) = (pragma("page_count")?, pragma("freelist_count")?);
    if free <= SPARE_PAGES_MIN.max(pages / 32) {
        Ok(false)
    } else if pragma("auto_vacuum")? != 0 {
        db.pragma(None, "incremental_vacuum", PAGES_PER_STEP, |_| Ok(()))?;
        // The file itself is cut at a checkpoint.
        db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)").map(|()| true)
    } else if free >= pages / 4 && pages - free <= REWRITTEN_PAGES_MAX {
        // Release 0.1 made its files without the map that moving pages needs. A rewrite adds it.
        db.execute_batch("VACUUM; PRAGMA wal_checkpoint(PASSIVE)").map(|()| false)
    } else {
        Ok(false)
    }
}

/// Leaves no byte of a deleted row in the file or its write-ahead log. It cannot run in a transaction.
///
/// `secure_delete` clears a row where it lies, but not the copies that it left when it moved between
/// pages. Only writing the file anew is sure to.
pub(crate) fn overwrite_deleted(db: &Connection) -> Result<()> {
    db.execute_batch("VACUUM")?;
    // Writes wait meanwhile, so a long reader such as a backup is not waited for.
    db.busy_timeout(BUSY_TIMEOUT / 10)?;
    let is_busy = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
    db.busy_timeout(BUSY_TIMEOUT)?;
    let busy = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_BUSY);
    if is_busy? { Err(Error::SqliteFailure(busy, None)) } else { Ok(()) }
}
