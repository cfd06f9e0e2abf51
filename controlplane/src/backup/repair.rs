//! A backup's tables were read one after another, perhaps long ago, in one region. This makes them
//! agree with each other and with the present, as they come in the order of [`crate::TABLES`].

use std::time::Duration;

use atalho_link::Timestamp;
use atalho_replication::{Heartbeat, RegionState};
use atalho_store::{Db, PURGE_AT, Row, StoreError, Stored, Table, to_row};
use serde_json::Value;

use crate::clicks::format1::Receipt;
use crate::fleet::NodeRow;

pub(super) struct RestoreRepair {
    db: Db,
    now: Timestamp,
    age: Duration,
    heartbeats: Vec<Heartbeat>,
    region_states: Vec<RegionState>,
}

impl RestoreRepair {
    pub(super) fn new(db: &Db, made_at: Timestamp) -> Self {
        let now = db.process.now();
        Self {
            db: db.clone(),
            now,
            age: now.since(made_at),
            heartbeats: Vec::new(),
            region_states: Vec::new(),
        }
    }

    /// The rows to store in the place of these.
    pub(super) fn repair(&mut self, table: &Table, rows: Vec<Row>) -> Result<Vec<Row>, StoreError> {
        let repaired =
            rows.into_iter().filter_map(|row| self.repair_one(table.name, row).transpose());
        repaired.collect()
    }

    fn repair_one(&mut self, table: &str, mut row: Row) -> Result<Option<Row>, StoreError> {
        let purge_at = |row: &Row| row.get(PURGE_AT).and_then(Value::as_u64);
        if table == Heartbeat::TABLE.name {
            self.heartbeats.push(self.db.decode(row)?);
            return Ok(None);
        } else if table == RegionState::TABLE.name {
            let mut region_state: RegionState = self.db.decode(row)?;
            let region = region_state.region();
            region_state.update_registry(|registry| registry.mark_restored(region, self.now));
            row = to_row(&region_state);
            self.region_states.push(region_state);
        } else if table == NodeRow::TABLE.name {
            // Those that are still there introduce themselves again.
            return Ok(None);
        } else if table == Receipt::TABLE.name {
            // Clicks that wait in the queue may have been counted, and only these say so.
            if let Some(second) = purge_at(&row) {
                row.insert(PURGE_AT, second.saturating_add(self.age.as_secs()).into());
            }
        }
        Ok(Some(row))
    }

    /// A heartbeat may have been replicated before the entries that it tells of. So each now tells
    /// only of those that every other region had stored, and the rest are found by reading on.
    pub(super) fn into_heartbeats(self) -> Vec<Row> {
        let repair = |mut heartbeat: Heartbeat| {
            let region = heartbeat.writer().region();
            let is_another = |region_state: &&RegionState| {
                let is_gone =
                    |known: &RegionState| known.membership.state(region_state.region()).is_gone();
                region_state.region() != region && !self.region_states.iter().any(is_gone)
            };
            for other in self.region_states.iter().filter(is_another) {
                heartbeat.head = heartbeat.head.intersection(&other.stored);
            }
            to_row(&heartbeat)
        };
        self.heartbeats.iter().cloned().map(repair).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use atalho_link::RegionId;
    use atalho_replication::Membership;
    use atalho_snapshot::{Cursor, WriterId};
    use atalho_store::{HexKey, Process, from_row};
    use serde_json::json;

    use super::*;

    #[test]
    fn receipts_outlast_the_wait_and_nothing_tells_of_what_the_backup_lacks() {
        let folder = tempfile::tempdir().unwrap();
        let store = atalho_store_sqlite::Sqlite::open(&folder.path().join("db")).unwrap();
        let process =
            Process::new(|| Timestamp::from_millis(900_000), rand::SeedableRng::seed_from_u64(1));
        let db = Db::new(Arc::new(store), process);
        let mut repairs = RestoreRepair::new(&db, Timestamp::from_millis(100_000));
        let mut repair = |table, row: Value| {
            repairs.repair(table, vec![serde_json::from_value(row).unwrap()]).unwrap()
        };

        let writer = WriterId::new(RegionId(1), Timestamp::ZERO);
        let mut heartbeat = Heartbeat::blank(&db, writer);
        let mut region_state =
            RegionState::first(HexKey(0), RegionId(0), Membership::founded_by("eu"));
        (heartbeat.head, region_state.stored) =
            (Cursor::from_iter([(writer, 9)]), Cursor::from_iter([(writer, 7)]));
        assert!(repair(Heartbeat::TABLE, json!(heartbeat)).is_empty());
        repair(RegionState::TABLE, json!(region_state));

        assert_eq!(repair(Receipt::TABLE, json!({PURGE_AT: 150}))[0][PURGE_AT], 950);
        assert_eq!(
            from_row::<Heartbeat>(&repairs.into_heartbeats().remove(0)).unwrap().head.get(writer),
            7
        );
    }
}
