//! The log's entries in the store.

use atalho_model::{EntryRow, Position};
use atalho_store::{Db, Range, StoreError, Stored, to_row};

/// Entries read at a time: at most 12 MiB.
const READ_ENTRIES: u32 = 32;

/// Stores it again, less what has been taken out of it. An entry that has been trimmed stays gone.
pub async fn rewrite_entry(db: &Db, entry: &EntryRow) -> Result<(), StoreError> {
    db.store.amend(EntryRow::TABLE, to_row(entry)).await
}

/// None if it has been trimmed, or is not in our store yet.
pub async fn read_entry(db: &Db, position: Position) -> Result<Option<EntryRow>, StoreError> {
    db.get(&position.partition(), &position.sort()).await
}

pub(crate) async fn delete_entry(db: &Db, position: Position) -> Result<(), StoreError> {
    db.delete::<EntryRow>(&position.partition(), &position.sort()).await
}

/// Some entries from `first` on, without a gap. None if `first` is not there.
pub async fn read_entries(db: &Db, first: Position) -> Result<Vec<EntryRow>, StoreError> {
    let after = Some(Position { sequence: first.sequence.saturating_sub(1), ..first }.sort());
    let range = Range { after, limit: READ_ENTRIES, ..Range::all(first.partition()) };
    let numbered = db.range::<EntryRow>(range).await?.into_iter().zip(first.sequence..);
    Ok(numbered
        .map_while(|(entry, expected)| (entry.sequence.0 == expected).then_some(entry))
        .collect())
}
