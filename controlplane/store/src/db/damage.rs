//! Rows that cannot be decoded. Each is named once in the log, and in the status until it is
//! repaired or gone.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::Stored;
use crate::backend::{BadRow, Store, StoreError, Table};
use crate::row::Row;

/// Past it, a damaged row is still passed over, and is named once others have been repaired.
const REMEMBERED_MAX: usize = 1000;

/// The damaged rows that this process has met.
#[derive(Default)]
pub struct Damage(Mutex<BTreeMap<(&'static str, String, String), Known>>);

#[derive(Clone)]
struct Known {
    row: BadRow,
    table: &'static Table,
    is_readable: fn(&Row) -> bool,
}

impl Damage {
    /// Decodes a row, or notes that it cannot be.
    pub fn decode<T: Stored>(&self, row: &Row) -> Result<T, Box<BadRow>> {
        from_row(row).inspect_err(|bad| {
            let mut all = self.0.lock();
            let is_readable = |row: &Row| T::deserialize(row).is_ok();
            let known = Known { row: BadRow::clone(bad), table: T::TABLE, is_readable };
            if all.len() < REMEMBERED_MAX && all.insert(key_of(bad), known).is_none() {
                tracing::error!("{bad}");
            }
        })
    }

    /// Those that are remembered, by table and key.
    pub fn rows(&self) -> Vec<BadRow> {
        self.0.lock().values().map(|known| known.row.clone()).collect()
    }

    /// Forgets the rows that have been repaired or removed.
    pub async fn recheck(&self, store: &dyn Store) -> Result<(), StoreError> {
        let all = Vec::from_iter(self.0.lock().values().cloned());
        for Known { row, table, is_readable } in all {
            if store
                .get(table, &row.partition, &row.sort)
                .await?
                .is_none_or(|now| is_readable(&now))
            {
                self.0.lock().remove(&key_of(&row));
            }
        }
        Ok(())
    }
}

fn key_of(row: &BadRow) -> (&'static str, String, String) {
    (row.table, row.partition.clone(), row.sort.clone())
}

/// Decodes a row. Unlike [`Damage::decode`], it notes nothing.
pub fn from_row<T: Stored>(row: &Row) -> Result<T, Box<BadRow>> {
    T::deserialize(row).map_err(|error| {
        // The decoder's own words quote what a field holds, which may be a secret.
        let path =
            serde_path_to_error::deserialize::<_, T>(row).err().map(|error| error.path().clone());
        let cause = match path.as_ref().and_then(|path| path.iter().next()) {
            Some(field) => format!("its field {field} cannot be read"),
            None => format!("{:.200}", error.to_string()),
        };
        let (partition, sort) = T::TABLE.key_of(row);
        Box::new(BadRow {
            table: T::TABLE.name,
            partition: partition.into(),
            sort: sort.into(),
            cause,
        })
    })
}
