//! Forgets the damaged rows that have been repaired, and drops the rows whose time is over.

use std::sync::Arc;
use std::time::Duration;

use atalho_replication::{Job, Leadership, Worker};
use atalho_store::{Db, Process, StoreError, TICK, Table};

use crate::handles::Handles;

/// Reads the damaged rows again, and forgets those that have been repaired.
pub(crate) struct DamageChecker {
    db: Db,
}

impl DamageChecker {
    pub(crate) fn new(handles: &Handles) -> Arc<Self> {
        Arc::new(Self { db: handles.replication.db.clone() })
    }
}

impl Worker for DamageChecker {
    const NAME: &str = "look at damaged rows";

    fn pause(&self) -> Duration {
        5 * TICK
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        self.db.damage.recheck(&*self.db.store).await
    }
}

/// Drops expired rows. It goes by our clock, and not by one that may have jumped.
pub(crate) struct RowExpiry {
    db: Db,
    process: Arc<Process>,
    leadership: Arc<Leadership>,
    tables: &'static [&'static Table],
}

impl RowExpiry {
    pub(crate) fn new(handles: &Handles) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            process: handles.replication.process.clone(),
            leadership: handles.replication.leadership.clone(),
            tables: handles.tables,
        })
    }
}

impl Worker for RowExpiry {
    const NAME: &str = "drop old rows";

    fn pause(&self) -> Duration {
        5 * TICK
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        while self.leadership.is_leader(Job::Maintenance)
            && self.db.store.purge(self.tables, self.process.earliest_now().millis() / 1000).await?
        {
            tokio::time::sleep(TICK / 20).await;
        }
        Ok(())
    }
}
