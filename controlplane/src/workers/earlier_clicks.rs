//! Moves the counts that an earlier release kept in the store into the analytics engine.
//!
//! Each row becomes a batch with an id of its own, and is deleted once the engine has that. So it
//! can be interrupted anywhere.

use std::sync::Arc;
use std::time::Duration;

use atalho_analytics::Batch;
use atalho_link::{RegionId, Timestamp};
use atalho_model::sha256;
use atalho_replication::{Job, Leadership, Regions, Worker, Writer};
use atalho_store::{
    Db, HexKey, MessageBatch, Range, Segment, StoreError, Stored, TICK, try_join_bounded,
};

use crate::clicks::format1::{DayRow, Format1, Ledger, Piece, Receipt, rollup_queue};
use crate::clicks::{Analytics, PIECE_VISITS};
use crate::handles::Handles;

const WHOLE: Segment = Segment { index: 0, count: 1 };
const PIECES_AT_ONCE: u32 = 128;
/// A row that is inserted and not yet deleted counts once if the move goes on within this time.
const ROW_REMEMBERED: Duration = Duration::from_hours(365 * 24);

pub(crate) struct EarlierClicks {
    db: Db,
    regions: Arc<Regions>,
    leadership: Arc<Leadership>,
    writer: Arc<Writer>,
    analytics: Arc<Analytics>,
    format1: Arc<Format1>,
    /// Where our clicks are.
    location: String,
}

impl EarlierClicks {
    pub(crate) fn new(handles: &Handles) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            regions: handles.replication.regions.clone(),
            leadership: handles.replication.leadership.clone(),
            writer: handles.replication.writer.clone(),
            analytics: handles.analytics.clone(),
            format1: handles.format1.clone(),
            location: handles.settings.clicks_location(),
        })
    }
}

impl Worker for EarlierClicks {
    const NAME: &str = "move the clicks of an earlier release";

    fn pause(&self) -> Duration {
        TICK / 4
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        if self.format1.is_moved().await? {
            return Ok(());
        } else if self.format1.may_grow() {
            return self.name_our_location().await;
        }
        let membership = self.regions.membership();
        if !self.leadership.is_leader(Job::Maintenance) || membership.primary != self.regions.here {
            return Ok(());
        }
        for region in membership.regions.keys() {
            self.move_open_round(*region).await?;
        }
        for region in membership.regions.keys() {
            self.move_queues(*region).await?;
        }
        self.db.for_each_page(WHOLE, |receipts| self.move_receipts(receipts)).await?;
        self.db.for_each_page(WHOLE, |rows| self.move_days(rows)).await?;
        for row in self.db.store.range(Ledger::TABLE, Range::all(self.db.cluster)).await? {
            let (cluster, region) = Ledger::TABLE.key_of(&row);
            self.db.delete::<Ledger>(cluster, region).await?;
        }
        tracing::info!("the clicks of the earlier release are now in {}", self.location);
        Ok(())
    }
}

impl EarlierClicks {
    /// The earlier release leaves it out whenever it writes the registry, and we would then pass for that.
    async fn name_our_location(&self) -> Result<(), StoreError> {
        let (id, ours) = (self.writer.id(), self.regions.ours());
        let listed =
            ours.registries.get(&self.regions.here).and_then(|registry| registry.writers.get(&id));
        if listed.is_none_or(|listed| listed.clicks == self.location) {
            return Ok(());
        }
        let named = self.regions.update(|state| {
            state.update_registry(|registry| {
                registry
                    .writers
                    .entry(id)
                    .and_modify(|listed| listed.clicks.clone_from(&self.location));
            });
        });
        named.await
    }

    /// A round that was cut short has added its pieces to some rows, and not to others.
    async fn move_open_round(&self, region: RegionId) -> Result<(), StoreError> {
        let db = &self.db;
        let ledger =
            db.get::<Ledger>(&db.cluster.to_string(), &HexKey(region.0.into()).to_string()).await?;
        let Some(Ledger { round, plan }) = ledger else { return Ok(()) };
        for (handle, taken) in plan {
            let Some(mut queued) = Piece::queue(db, region).get(&handle).await? else { continue };
            for tally in queued.items.iter_mut().flat_map(|piece| &mut piece.tallies) {
                let Some((scope, day)) = tally.as_ref().map(|tally| tally.row(region)) else {
                    continue;
                };
                let row = db.store.get(DayRow::TABLE, &scope, &day).await?;
                tally.take_if(|_| row.and_then(|row| row.get("round")?.as_u64()) >= Some(round));
            }
            self.move_piece(region, &queued, taken).await?;
        }
        Ok(())
    }

    async fn move_queues(&self, region: RegionId) -> Result<(), StoreError> {
        let is_foreign = region != self.regions.here;
        let pieces = Piece::queue(&self.db, region).replicated(is_foreign);
        while let all @ [_, ..] = &*pieces.due(Timestamp::MAX, PIECES_AT_ONCE).await? {
            for queued in all {
                let id = queued.items.first().map_or("-", |piece| &piece.id);
                let receipts = self.db.range::<Receipt>(Range::all(id)).await?;
                let taken = receipts.iter().map(|receipt| receipt.taken).max();
                self.move_piece(region, queued, taken.unwrap_or(0)).await?;
            }
        }
        let rollups = rollup_queue(&self.db, region).replicated(is_foreign);
        while let all @ [_, ..] = &*rollups.due(Timestamp::MAX, PIECES_AT_ONCE).await? {
            try_join_bounded(all.iter().map(|queued| rollups.remove(queued))).await?;
        }
        Ok(())
    }

    /// Its first `taken` tallies are in the days' rows.
    async fn move_piece(
        &self,
        region: RegionId,
        queued: &MessageBatch<Piece>,
        taken: usize,
    ) -> Result<(), StoreError> {
        let batch = |piece: &Piece| {
            let tallies = piece.tallies.iter().enumerate();
            let visits =
                tallies.map(|(index, tally)| tally.as_ref().filter(|_| index >= taken)?.to_visit());
            let (id, remembered_until) = (piece.id.clone(), piece.remembered_until);
            Batch { id, visits: visits.collect(), misses: Vec::new(), remembered_until }
        };
        self.insert(queued.items.iter().map(batch).collect()).await?;
        Piece::queue(&self.db, region).remove(queued).await
    }

    /// So that a spool or an edge's log which is sent again is still known.
    async fn move_receipts(&self, receipts: Vec<Receipt>) -> Result<(), StoreError> {
        let batch = |receipt: &Receipt| Batch {
            id: receipt.piece.clone(),
            visits: vec![None; receipt.taken.min(PIECE_VISITS)],
            misses: Vec::new(),
            remembered_until: Timestamp::from_millis(receipt.purge_at.saturating_mul(1000)),
        };
        self.insert(receipts.iter().map(batch).collect()).await?;
        let deletes = receipts
            .iter()
            .map(|receipt| self.db.delete::<Receipt>(&receipt.piece, &receipt.claim));
        try_join_bounded(deletes).await.map(drop)
    }

    async fn move_days(&self, rows: Vec<DayRow>) -> Result<(), StoreError> {
        let batch = |row: &DayRow| {
            let name = [&*row.scope, &row.day, &row.request_id].concat();
            Some(Batch {
                id: format!("{:.32}", sha256(name.as_bytes())),
                visits: row.to_visits()?.into_iter().map(Some).collect(),
                misses: Vec::new(),
                remembered_until: self.db.process.now() + ROW_REMEMBERED,
            })
        };
        self.insert(rows.iter().filter_map(batch).collect()).await?;
        try_join_bounded(rows.iter().map(|row| self.db.delete::<DayRow>(&row.scope, &row.day)))
            .await
            .map(drop)
    }

    async fn insert(&self, batches: Vec<Batch>) -> Result<(), StoreError> {
        self.analytics.call(|engine| engine.insert(batches, self.analytics.retention())).await
    }
}

#[cfg(test)]
mod tests {
    use atalho_analytics::{Query, Scope, Sqlite, VisitKind};
    use atalho_store::{Process, Row};
    use serde_json::{Value, json};

    use super::*;

    #[tokio::test]
    async fn a_round_that_was_cut_short_counts_each_tally_once() {
        let folder = tempfile::tempdir().unwrap();
        let engine = Arc::new(Sqlite::new(folder.path().join("clicks.db"), String::new()));
        let (core, _folder) =
            crate::fixture::start(Process::real(), |settings| settings.clicks = Some(engine)).await;
        let (worker, region) = (EarlierClicks::new(&core.handles), RegionId(0));
        let db = &worker.db;
        let put = async |table: &'static atalho_store::Table, row: Value| {
            let row: Row = serde_json::from_value(row).unwrap();
            if table.is_conditional() {
                assert!(db.compare_and_set_row(table, &|| row.clone(), None).await.unwrap());
            } else {
                db.store.put(table, vec![row]).await.unwrap();
            }
        };
        let tally = |slug: &str, count: u64| json!([[slug, 0], 1, "other", "", "", count]);
        let push = async |id: &str, tallies: Value| {
            let piece = json!({"id": id, "tallies": tallies, "remembered_until": Timestamp::MAX});
            Piece::queue(db, region)
                .push(vec![(Timestamp::ZERO, serde_json::from_value(piece).unwrap())])
                .await
                .unwrap();
        };
        // An earlier round has added its first tally. This one has reached the row of a, and not that of b.
        let planned = json!([tally("b", 1), tally("a", 2), tally("b", 4), tally("c", 8)]);
        push("planned", planned.clone()).await;
        let handle = Piece::queue(db, region).due(Timestamp::MAX, 1).await.unwrap()[0].handle();
        let ledger = json!({"cluster": db.cluster, "region_id": HexKey(0), "request_id": "r", "round": 7, "plan": [[handle, 1]], "pages": 0});
        put(Ledger::TABLE, ledger).await;
        for (slug, round, count) in [("a", 7, 2), ("b", 6, 1 + 16)] {
            let (scope, figures) = (
                json!(["link", slug, 0]).to_string(),
                json!({"hours": {"1": {"visits": {"other": count}}}}),
            );
            let row = json!({"scope": scope, "day": "1970-01-01/0", "request_id": "r", "round": round, "rolled_up": false, "figures": figures});
            put(DayRow::TABLE, row).await;
        }
        push("planned", planned).await;
        push("grown", json!([tally("b", 16), tally("b", 32)])).await;
        put(
            Receipt::TABLE,
            json!({"piece": "grown", "claim": "0/1", "taken": 1, "purge_at": u32::MAX}),
        )
        .await;

        while !worker.format1.is_moved().await.unwrap() {
            worker.run_once().await.unwrap();
            tokio::time::sleep(TICK / 100).await;
        }
        let query =
            Query { scope: Scope::ALL, span: Timestamp::ZERO..Timestamp::MAX, filters: Vec::new() };
        let report = worker.analytics.call(|engine| engine.stats(query, 0, 0)).await.unwrap();
        assert_eq!(report.kinds, [(VisitKind::Other, 63)].into());
        assert!(db.scan::<DayRow>(WHOLE, None).await.unwrap().0.is_empty());
    }
}
