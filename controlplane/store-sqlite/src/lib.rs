//! The default store: one SQLite file.
//!
//! One thread writes. It takes every write that is waiting into one transaction and answers them
//! after its `fsync`, so the disk's latency is shared and not added up. A second thread reads.

mod sql;
mod threads;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use atalho_store::{Outcome, Page, Range, Row, Segment, Store, StoreError, Table};
use threads::{Reader, Writer};

/// A store in a SQLite file.
pub struct Sqlite {
    reader: Reader,
    writer: Writer,
}

impl Sqlite {
    /// Opens the file, or creates it for its owner's eyes only.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let open = || -> Result<Self, Box<dyn std::error::Error>> {
            if let Some(log) = Self::orphaned_log(path) {
                let cause = format!(
                    "{} is left of another store, and may hold its newest links: put it beside that store",
                    log.display()
                );
                return Err(cause.into());
            } else if !path.exists() {
                File::options().append(true).create(true).mode(0o600).open(path)?;
            }
            let writer = Writer::start(sql::connect(path)?)?;
            Ok(Self { reader: Reader::start(sql::connect(path)?)?, writer })
        };
        open().map_err(|cause| {
            StoreError::Unavailable(format!("cannot open {}: {cause}", path.display()))
        })
    }

    /// Whether there is no store at `path`, or one to which nothing was ever written.
    pub fn is_missing(path: &Path) -> bool {
        path.metadata().map_or_else(
            |error| error.kind() == std::io::ErrorKind::NotFound,
            |file| file.len() == 0,
        )
    }

    /// The write-ahead log of a store that is no longer at `path`. A new store there would destroy it.
    pub fn orphaned_log(path: &Path) -> Option<PathBuf> {
        let mut log = path.as_os_str().to_owned();
        log.push("-wal");
        // The log first, since another process may be creating both.
        (!Self::is_missing(log.as_ref()) && Self::is_missing(path)).then(|| log.into())
    }

    /// From now on, reads see the store as it is at this moment, whoever writes to it.
    pub async fn hold_this_moment(&self) -> Result<(), StoreError> {
        self.reader.run(|db| db.execute_batch("BEGIN; PRAGMA schema_version;")).await
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn prepare(&self, tables: &[&'static Table]) -> Result<(), StoreError> {
        let tables = tables.to_vec();
        let prepare = move |db: &_| tables.iter().try_for_each(|table| sql::prepare(db, table));
        self.writer.run(prepare).await?
    }

    async fn get(
        &self,
        table: &'static Table,
        partition: &str,
        sort: &str,
    ) -> Result<Option<Row>, StoreError> {
        let key = [partition, sort].map(String::from);
        self.reader.run(move |db| sql::get(db, table, key)).await
    }

    async fn put_if(
        &self,
        table: &'static Table,
        row: Row,
        expected: Option<&str>,
    ) -> Result<Outcome, StoreError> {
        let expected = expected.map(String::from);
        let applied = self.writer.run(move |db| sql::put_if(db, table, &row, expected)).await?;
        Ok(match applied {
            Ok(true) => Outcome::Applied,
            Ok(false) => Outcome::Conflict,
            Err(_uncertain_commit) => Outcome::Unknown,
        })
    }

    async fn put(&self, table: &'static Table, rows: Vec<Row>) -> Result<(), StoreError> {
        self.writer.run(move |db| rows.iter().try_for_each(|row| sql::put(db, table, row))).await?
    }

    async fn delete(
        &self,
        table: &'static Table,
        partition: &str,
        sort: &str,
    ) -> Result<(), StoreError> {
        let key = [partition, sort].map(String::from);
        self.writer.run(move |db| sql::delete(db, table, key)).await?
    }

    async fn range(&self, table: &'static Table, range: Range) -> Result<Vec<Row>, StoreError> {
        self.reader.run(move |db| sql::range(db, table, range)).await
    }

    async fn scan(
        &self,
        table: &'static Table,
        segment: Segment,
        from: Option<String>,
    ) -> Result<Page, StoreError> {
        self.reader.run(move |db| sql::scan(db, table, segment, from)).await
    }

    async fn purge(&self, _: &[&'static Table], second: u64) -> Result<bool, StoreError> {
        self.writer.run(move |db| sql::purge(db, second.try_into().unwrap_or(i64::MAX))).await?
    }

    async fn overwrite_deleted(&self) -> Result<(), StoreError> {
        self.writer.run_alone(sql::overwrite_deleted).await
    }
}
