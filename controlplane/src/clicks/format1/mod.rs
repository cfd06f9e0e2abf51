//! Clicks as format 1 has them: sums by the hour, in the store and in spools. They are only ever
//! read, to be moved into the engine.

mod tables;
mod visits;

use std::sync::Arc;
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_replication::{Log, Regions, Replication};
use atalho_store::{Db, Range, StoreError, Stored};
pub(crate) use tables::{DayRow, Ledger, Piece, Receipt, Tally, rollup_queue};
use tokio::sync::SetOnce;
use tokio::time::timeout;

/// A small store's counts are moved within this time after a start, even where the earlier
/// release's writers have to be fenced first, as after a restore.
const WAIT_MAX: Duration = Duration::from_secs(8);

/// Tells whether any such counts are left in the store.
pub(crate) struct Format1 {
    db: Db,
    regions: Arc<Regions>,
    log: Arc<Log>,
    moved: SetOnce<()>,
}

impl Format1 {
    pub(crate) fn new(replication: &Replication) -> Arc<Self> {
        Arc::new(Self {
            db: replication.db.clone(),
            regions: replication.regions.clone(),
            log: replication.log.clone(),
            moved: SetOnce::new(),
        })
    }

    /// Whether a control plane that writes them may be running.
    pub(crate) fn may_grow(&self) -> bool {
        let membership = self.regions.membership();
        let regions = membership.ids_where(|state| !state.is_gone());
        let mut writers = regions.flat_map(|region| self.log.open_writers(region));
        writers.any(|(_, writer)| writer.may_be_of_release_0_1())
    }

    /// The ledgers are the last to go.
    pub(crate) async fn is_moved(&self) -> Result<bool, StoreError> {
        if self.moved.initialized() {
            return Ok(true);
        } else if self.may_grow() {
            return Ok(false);
        }
        for region in self.regions.membership().regions.into_keys() {
            if !Piece::queue(&self.db, region).due(Timestamp::MAX, 1).await?.is_empty() {
                return Ok(false);
            }
        }
        let ledgers = self.db.store.range(Ledger::TABLE, Range::all(self.db.cluster)).await?;
        if ledgers.is_empty() {
            self.moved.set(()).ok();
        }
        Ok(ledgers.is_empty())
    }

    /// Fails unless they are moved within a moment. Meanwhile only the worker that moves them looks.
    pub(crate) async fn wait_until_moved(&self) -> Result<(), StoreError> {
        if self.is_moved().await? || timeout(WAIT_MAX, self.moved.wait()).await.is_ok() {
            return Ok(());
        }
        Err(StoreError::Unavailable("the counts of an earlier release are being moved".into()))
    }
}
