//! Loading policies whose rows are damaged.

use std::time::Duration;

use atalho_link::{Stamp, Timestamp};
use atalho_model::{Policy, name_in, strictest_policy};
use atalho_store::{Db, StoreError, Stored};
use serde::Deserialize;

use super::table::PolicyRow;

/// Corrects what has just been `loaded` for the rows that were passed over.
pub(super) async fn stand_in(db: &Db, loaded: &mut Vec<Policy>) -> Result<(), StoreError> {
    for bad in db.damage.rows().iter().filter(|bad| bad.table == PolicyRow::TABLE.name) {
        let Some(row) = db.store.get(PolicyRow::TABLE, &bad.partition, &bad.sort).await? else {
            continue;
        };
        let written = row.get("stamp").and_then(|stamp| Stamp::deserialize(stamp).ok());
        // Just below the row's own, so that the true state wins wherever it is still known.
        let stamp =
            Stamp(written.map_or(Timestamp::ZERO, |stamp| stamp.0 - Duration::from_millis(1)), 0);
        let name = name_in(&bad.sort);
        loaded.retain(|policy| policy.stamp > stamp || policy.kind.name() != name);
        loaded.extend(strictest_policy(name).map(|kind| Policy { stamp, kind }));
    }
    Ok(())
}
