//! Links that are in no store: those that a dry run would have written.

use atalho_link::Key;
use atalho_model::{Record, short_id};
use atalho_store::StoreError;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension};

/// A temporary SQLite file, so that any number of links take a few megabytes of memory. It goes when this does.
pub(crate) struct Scratch(Mutex<Connection>);

impl Scratch {
    pub(crate) fn new() -> Result<Self, StoreError> {
        let file = Connection::open("").map_err(unavailable)?;
        file.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -4000; BEGIN; CREATE TABLE links (short_id TEXT PRIMARY KEY, record TEXT)",
        )
        .map_err(unavailable)?;
        Ok(Self(Mutex::new(file)))
    }

    pub(crate) fn get(&self, key: &Key) -> Result<Option<Record>, StoreError> {
        let file = self.0.lock();
        let mut select = file
            .prepare_cached("SELECT record FROM links WHERE short_id = ?")
            .map_err(unavailable)?;
        let json: Option<String> =
            select.query_row([short_id(key)], |row| row.get(0)).optional().map_err(unavailable)?;
        json.map(|json| serde_json::from_str(&json)).transpose().map_err(unavailable)
    }

    pub(crate) fn put(&self, record: &Record) -> Result<(), StoreError> {
        let (json, file) = (serde_json::to_string(record).map_err(unavailable)?, self.0.lock());
        let mut replace =
            file.prepare_cached("REPLACE INTO links VALUES (?, ?)").map_err(unavailable)?;
        replace.execute([short_id(&record.link.key), json]).map(drop).map_err(unavailable)
    }
}

fn unavailable(cause: impl std::fmt::Display) -> StoreError {
    StoreError::Unavailable(format!("cannot use an import's temporary file: {cause}"))
}
