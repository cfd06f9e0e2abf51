//! The default store: one SQLite file.
//!
//! One thread writes. It takes every write that is waiting into one transaction and answers them
//! after its `fsync`, so the disk's latency is shared and not added up. A few others read.

mod space;
mod sql;
mod threads;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use atalho_store::{Outcome, Page, Range, Row, Segment, Store, StoreError, Table};
use threads::{Readers, Writer, failure};

/// A store in a SQLite file.
pub struct Sqlite {
    readers: Readers,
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
            let writer = Writer::start(sql::connect_to_write(path)?)?;
            Ok(Self { readers: Readers::start(path)?, writer })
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
        self.readers.hold_this_moment().await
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
        self.readers.run(move |db| sql::get(db, table, key)).await
    }

    async fn get_all(
        &self,
        table: &'static Table,
        partitions: Vec<String>,
        _: &[String],
    ) -> Result<Vec<Row>, StoreError> {
        self.readers.run(move |db| sql::get_all(db, table, partitions)).await
    }

    async fn put_if(
        &self,
        table: &'static Table,
        row: Row,
        expected: Option<&str>,
    ) -> Result<Outcome, StoreError> {
        let expected = expected.map(String::from);
        outcome(self.writer.run(move |db| sql::put_if(db, table, &row, expected)).await)
    }

    async fn put_all_if_absent(
        &self,
        table: &'static Table,
        rows: Vec<Row>,
    ) -> Vec<Result<Outcome, StoreError>> {
        let count = rows.len();
        match self.writer.run(move |db| sql::put_all_if_absent(db, table, &rows)).await {
            Ok(Ok(puts)) => {
                puts.into_iter().map(|put| outcome(put.map(Ok).map_err(|e| failure(&e)))).collect()
            }
            uncertain_or_failed => {
                vec![outcome(uncertain_or_failed.map(|put| put.map(|_| false))); count]
            }
        }
    }

    async fn put(&self, table: &'static Table, rows: Vec<Row>) -> Result<(), StoreError> {
        self.writer.run(move |db| sql::put(db, table, &rows)).await?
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
        self.readers.run(move |db| sql::range(db, table, range)).await
    }

    async fn scan(
        &self,
        table: &'static Table,
        segment: Segment,
        from: Option<String>,
    ) -> Result<Page, StoreError> {
        self.readers.run(move |db| sql::scan(db, table, segment, from)).await
    }

    async fn purge(&self, _: &[&'static Table], second: u64) -> Result<bool, StoreError> {
        let second = second.try_into().unwrap_or(i64::MAX);
        let has_more = self.writer.run(move |db| sql::purge(db, second)).await??;
        Ok(has_more || self.writer.run_alone(space::shrink).await?)
    }

    async fn overwrite_deleted(&self) -> Result<(), StoreError> {
        self.writer.run_alone(space::overwrite_deleted).await
    }
}

fn outcome(put: Result<Result<bool, StoreError>, StoreError>) -> Result<Outcome, StoreError> {
    Ok(match put? {
        Ok(true) => Outcome::Applied,
        Ok(false) => Outcome::Conflict,
        Err(_uncertain_commit) => Outcome::Unknown,
    })
}
