//! Reading the rows of one key, which every region that has written it has.

use atalho_link::Key;
use atalho_model::{Record, short_id};
use atalho_store::{BadRow, Db, REQUEST_ID, Range, StoreError, Stored};

/// What the store holds for one key.
pub(crate) struct KeyState {
    /// The highest version among the regions' rows.
    pub(crate) record: Option<Record>,
    /// The request id in our own region's row, which a conditional put must name.
    pub(crate) expected: Option<String>,
    /// The rows that could only be salvaged. Nobody's answer may rest on those.
    pub(crate) damaged: Vec<BadRow>,
}

impl KeyState {
    pub(crate) async fn stored(db: &Db, key: &Key, region: &str) -> Result<Self, StoreError> {
        let mut held = Self { record: None, expected: None, damaged: Vec::new() };
        for row in db.store.range(Record::TABLE, Range::all(short_id(key))).await? {
            if Record::TABLE.key_of(&row).1 == region {
                held.expected = row.get(REQUEST_ID).and_then(|id| id.as_str()).map(String::from);
            }
            let record = db.damage.decode(&row).map_err(|bad| held.damaged.push(*bad)).ok();
            held = held.or_higher(record.or_else(|| Record::salvage(row)));
        }
        Ok(held)
    }

    pub(crate) fn unless_damaged(mut self) -> Result<Self, StoreError> {
        self.damaged.pop().map_or(Ok(self), |bad| Err(Box::new(bad).into()))
    }

    pub(crate) fn covers(&self, record: &Record) -> bool {
        !record.link.supersedes(self.record.as_ref().map(|held| held.link.version))
    }

    pub(crate) fn or_higher(self, other: Option<Record>) -> Self {
        let higher = other.filter(|other| !self.covers(other));
        Self { record: higher.or(self.record), ..self }
    }
}
