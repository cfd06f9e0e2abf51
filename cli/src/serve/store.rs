//! From `--store` to a store.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use atalho_store::{Store, StoreError};
use atalho_store_sqlite::Sqlite;

#[derive(Clone)]
pub(super) enum StoreUrl {
    Sqlite(PathBuf),
}

impl StoreUrl {
    pub(super) fn default_in(data: &Path) -> Self {
        Self::Sqlite(data.join("atalho.db"))
    }

    pub(super) fn open(&self) -> Result<Arc<dyn Store>, StoreError> {
        match self {
            Self::Sqlite(path) => Ok(Arc::new(Sqlite::open(path)?)),
        }
    }
}

impl FromStr for StoreUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Made absolute, so that SQLite cannot take it for ":memory:" or a "file:" URI.
        let path = text.strip_prefix("sqlite://").and_then(|path| std::path::absolute(path).ok());
        path.map(Self::Sqlite).ok_or("expected sqlite://PATH, the one store that this release has")
    }
}
