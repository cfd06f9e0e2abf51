//! A region's progress in adding up clicks.

use atalho_link::RegionId;
use atalho_store::{BatchHandle, Db, HexKey, Kind, REQUEST_ID, StoreError, Stored, Table};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct Ledger {
    cluster: HexKey,
    pub(crate) region_id: HexKey,
    request_id: String,
    pub(crate) round: u64,
    /// Its message batches, each with the count of tallies that were taken before. Empty once it is done.
    pub(crate) plan: Vec<(BatchHandle, usize)>,
    /// Of click totals, in the rounds that are done.
    pub(crate) pages: u64,
}

impl Stored for Ledger {
    const TABLE: &'static Table = &Table {
        name: "click_ledgers",
        conditional: true,
        partition: "cluster",
        sort: "region_id",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("round", Kind::Integer),
            ("plan", Kind::Json),
            ("pages", Kind::Integer),
        ],
    };

    /// The round's pieces are then taken again, unless they have their receipts.
    fn fallback_fields() -> serde_json::Value {
        serde_json::json!({"plan": []})
    }
}

impl Ledger {
    pub(crate) async fn of(db: &Db, region: RegionId) -> Result<Self, StoreError> {
        let cluster = db.cluster;
        let region_id = HexKey(region.0.into());
        let stored = db.get(&cluster.to_string(), &region_id.to_string()).await?;
        Ok(stored.unwrap_or(Self {
            cluster,
            region_id,
            request_id: String::new(),
            round: 0,
            plan: Vec::new(),
            pages: 0,
        }))
    }

    /// False if another worker has been at it.
    pub(crate) async fn save(&mut self, db: &Db) -> Result<bool, StoreError> {
        let expected = std::mem::replace(&mut self.request_id, db.process.request_id());
        db.compare_and_set_over(self, &expected).await
    }
}
