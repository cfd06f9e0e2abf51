//! The keys under which visitors are hashed: one for each day, which is then forgotten.

use std::sync::Arc;
use std::time::Duration;

use atalho_link::{Timestamp, VisitorKey};
use atalho_replication::{Regions, Replication};
use atalho_store::{
    Db, HexKey, Kind, PURGE_AT, REQUEST_ID, Range, StoreError, Stored, Table, Writes,
};
use rand::RngExt;
use serde::{Deserialize, Serialize};

/// After its day, so that the logs of edges can still arrive.
const KEPT_FOR: Duration = Duration::from_hours(6);

/// A key that one region has drawn. Of several for one day, the first holds.
#[derive(Serialize, Deserialize)]
pub(crate) struct VisitorKeyRow {
    cluster: HexKey,
    /// The day, a space, and the region.
    name: String,
    request_id: String,
    secret: [u8; 16],
    drawn_at: Timestamp,
    purge_at: u64,
}

impl Stored for VisitorKeyRow {
    const TABLE: &'static Table = &Table {
        name: "visitor_keys",
        writes: Writes::ConditionalInEveryRegion,
        partition: "cluster",
        sort: "name",
        fields: &[
            (REQUEST_ID, Kind::Text),
            ("secret", Kind::Json),
            ("drawn_at", Kind::Integer),
            (PURGE_AT, Kind::Integer),
        ],
    };
}

pub(crate) struct VisitorKeys {
    db: Db,
    regions: Arc<Regions>,
}

impl VisitorKeys {
    pub(crate) fn new(replication: &Replication) -> Arc<Self> {
        Arc::new(Self { db: replication.db.clone(), regions: replication.regions.clone() })
    }

    /// Today's and tomorrow's, by day. So regions have a day in which to agree on each.
    pub(crate) async fn current(&self) -> Result<[(u32, VisitorKey); 2], StoreError> {
        let today = self.db.process.now().day();
        Ok([(today, self.of(today).await?), (today + 1, self.of(today + 1).await?)])
    }

    /// A day whose key is forgotten gets a new one.
    pub(crate) async fn of(&self, day: u32) -> Result<VisitorKey, StoreError> {
        let (db, prefix) = (&self.db, format!("{day} "));
        let name = format!("{prefix}{}", self.regions.name);
        loop {
            let rows = db.range::<VisitorKeyRow>(Range::all(db.cluster)).await?;
            let of_day = rows.into_iter().filter(|row| row.name.starts_with(&prefix));
            if let Some(first) = of_day.min_by_key(|row| row.drawn_at) {
                return Ok(VisitorKey(first.secret));
            }
            let now = db.process.now();
            let row = VisitorKeyRow {
                cluster: db.cluster,
                name: name.clone(),
                request_id: db.process.request_id(),
                secret: db.process.draw(|random| random.random()),
                drawn_at: now,
                purge_at: (now.max(Timestamp::from_day(day + 1)) + KEPT_FOR).seconds_rounded_up(),
            };
            if !db.compare_and_set(&row, None).await? {
                // It fails if what is there is damaged.
                db.get::<VisitorKeyRow>(&db.cluster.to_string(), &name).await?;
            }
        }
    }

    /// Deletes those that are over, since a store can take days to purge a row by itself.
    pub(crate) async fn forget_old(&self) -> Result<(), StoreError> {
        let (db, second) = (&self.db, self.db.process.earliest_now().millis() / 1000);
        for row in db.range::<VisitorKeyRow>(Range::all(db.cluster)).await? {
            if row.purge_at <= second {
                db.delete::<VisitorKeyRow>(&db.cluster.to_string(), &row.name).await?;
            }
        }
        Ok(())
    }
}
