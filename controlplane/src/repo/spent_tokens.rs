//! The sign-in codes that have been used, and the sessions that have been signed out of.

use std::sync::Arc;
use std::time::Duration;

use atalho_model::{Event, TokenId};
use atalho_replication::{Regions, Replication};
use atalho_store::{
    Db, Kind, PURGE_AT, Process, REQUEST_ID, Range, StoreError, Stored, Table, Writes,
};
use serde::{Deserialize, Serialize};

/// For the clocks of two control planes.
pub(crate) const CLOCK_ERROR: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Serialize, Deserialize)]
pub(crate) struct SpentToken {
    token_id: String,
    region: String,
    request_id: String,
    purge_at: u64,
}

impl Stored for SpentToken {
    const TABLE: &'static Table = &Table {
        name: "spent_tokens",
        writes: Writes::ConditionalInEveryRegion,
        partition: "token_id",
        sort: "region",
        fields: &[(REQUEST_ID, Kind::Text), (PURGE_AT, Kind::Integer)],
    };
}

pub(crate) struct SpentTokens {
    db: Db,
    process: Arc<Process>,
    regions: Arc<Regions>,
}

impl SpentTokens {
    pub(crate) fn new(replication: &Replication) -> Arc<Self> {
        Arc::new(Self {
            db: replication.db.clone(),
            process: replication.process.clone(),
            regions: replication.regions.clone(),
        })
    }

    pub(crate) async fn is_spent(&self, id: &TokenId) -> Result<bool, StoreError> {
        Ok(!self.db.store.range(SpentToken::TABLE, Range::all(id.text())).await?.is_empty())
    }

    /// False if our region had already.
    pub(crate) async fn spend(&self, id: &TokenId) -> Result<bool, StoreError> {
        let row = SpentToken {
            token_id: id.text(),
            region: self.regions.name.clone(),
            request_id: self.process.request_id(),
            purge_at: (id.ends + CLOCK_ERROR).seconds_rounded_up(),
        };
        self.db.compare_and_set(&row, None).await
    }

    /// Stores another region's sign-outs, since its own rows may be slow to come.
    pub(crate) async fn store_sign_outs(&self, events: &[Event]) -> Result<(), StoreError> {
        for id in Vec::from_iter(events.iter().filter_map(Event::ended_session)) {
            self.spend(&id).await?;
        }
        Ok(())
    }
}
