//! The care of all the logs: following other writers, recovering dead ones, and trimming.

use std::sync::{Arc, Once};
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_snapshot::{Cursor, WriterId};
use atalho_store::{Range, StoreError};
use futures_util::future::try_join_all;

use super::rows::WriterKey;
use super::{Appender, EntryRow, FloorRow, Intent, Log, Position, WriterRow};
use crate::db::request_id;
use crate::leases::{Grantor, Leases};
use crate::metrics::Metrics;
use crate::record::Held;

const POLL_EVERY: Duration = Duration::from_secs(1);
/// Nodes retry more often than this, so after any outage the first write still waits for them.
const RECONNECT_GRACE: Duration = Duration::from_secs(1);
/// A predecessor cannot claim to be alive this long after we started.
const RIVAL_AFTER: Duration = Duration::from_secs(5);
/// Entries removed at a time.
const TRIM_ENTRIES: u64 = 256;

pub(crate) struct Janitor {
    pub(crate) log: Arc<Log>,
    pub(crate) appender: Appender,
    pub(crate) leases: Arc<Leases>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) region: String,
    pub(crate) retention: Duration,
    pub(crate) started_at: Timestamp,
}

impl Janitor {
    /// Runs for ever. `applied` says how far the replica has come; nothing past that is trimmed.
    pub(crate) async fn run(self, applied: impl Fn() -> Cursor) {
        let recovering = every(POLL_EVERY, "follow the other writers", || async {
            for dead in self.survey().await? {
                self.recover(dead).await?;
            }
            Ok(())
        });
        let pause = (self.retention / 8).clamp(POLL_EVERY, 60 * POLL_EVERY);
        tokio::join!(recovering, every(pause, "trim the log", || self.trim(applied())));
    }

    /// Reads every writer's row and tail, and returns the dead writers that are ours to recover.
    pub(crate) async fn survey(&self) -> Result<Vec<WriterRow>, StoreError> {
        let mut peers = self.log.refresh().await?;
        peers.retain(|row| {
            !row.sealed && row.region == self.region && row.writer_id.0 != self.appender.writer()
        });
        let until = |row: &WriterRow| {
            Timestamp::from_millis(row.alive_until).max(self.started_at + RECONNECT_GRACE)
        };
        let grantor = |row: &WriterRow| Grantor {
            nodes: row.leased_nodes.clone(),
            until: until(row),
            serving: row.serving.clone(),
        };
        if peers
            .iter()
            .any(|row| Timestamp::from_millis(row.alive_until) > self.started_at + RIVAL_AFTER)
        {
            static TOLD: Once = Once::new();
            TOLD.call_once(|| {
                tracing::warn!("another control plane is using this store, which makes writes slow")
            });
        }
        self.leases.set_peers(peers.iter().map(grantor).collect());
        peers.retain(|row| until(row) < Timestamp::now());
        Ok(peers)
    }

    /// Ends a dead writer's log, and finishes what it had begun. Every step is safe to repeat, and
    /// safe too if the writer was only paused.
    async fn recover(&self, row: WriterRow) -> Result<(), StoreError> {
        let (db, writer) = (&self.log.db, row.writer_id.0);
        let seal = self.seal(writer).await?;
        let mut next = seal.oldest_open;
        while next < seal.sequence.0 {
            let entries = EntryRow::run_from(db, Position { writer, sequence: next }).await?;
            // Only entries older than any write can last are trimmed, so a gap hides no intent.
            next += entries.len().max(1) as u64;
            try_join_all(entries.iter().flat_map(|entry| &entry.intents).map(|i| self.repeat(i)))
                .await?;
        }
        let expected = row.request_id.clone();
        let (last_sequence, leased_nodes, serving) =
            (seal.sequence.0, [].into(), Cursor::default());
        let sealed = WriterRow {
            request_id: request_id(),
            sealed: true,
            last_sequence,
            leased_nodes,
            serving,
            ..row
        };
        db.swap(&sealed, Some(&expected)).await.map(drop)
    }

    async fn seal(&self, writer: WriterId) -> Result<EntryRow, StoreError> {
        loop {
            let last = self.log.poll_tail(writer).await?;
            let next = Position { writer, sequence: last.sequence + 1 };
            let oldest_open = match EntryRow::get(&self.log.db, last).await? {
                Some(entry) if entry.seal => return Ok(entry),
                entry => entry.map_or(next.sequence, |entry| entry.oldest_open),
            };
            let mut seal = EntryRow::empty(next, oldest_open);
            seal.seal = true;
            self.log.db.swap(&seal, None).await?;
        }
    }

    /// Tries the put again, and logs whatever the row then holds.
    async fn repeat(&self, Intent { record, expected }: &Intent) -> Result<(), StoreError> {
        self.log.db.swap(record, expected.as_deref()).await?;
        if let Some(found) = Held::read(&self.log.db, &record.link.key, &self.region).await?.record
        {
            self.appender.link(&found).await?;
        }
        self.metrics.recovered_intents.inc();
        Ok(())
    }

    async fn trim(&self, applied: Cursor) -> Result<(), StoreError> {
        let db = &self.log.db;
        let floors = db.range::<FloorRow>(Range::all(FloorRow::PARTITION)).await?;
        for row in db.range::<WriterRow>(Range::all(WriterRow::PARTITION)).await? {
            let writer = row.writer_id.0;
            if row.region == self.region && (row.sealed || writer == self.appender.writer()) {
                // The last entry stays: it may be the seal, which must outlast any pause.
                let limit = applied.get(writer).min(row.last_sequence.saturating_sub(1));
                let floor = floors.iter().find(|floor| floor.writer_id.0 == writer).cloned();
                self.trim_one(writer, floor, limit).await?;
            }
        }
        Ok(())
    }

    /// Each round raises the floor, and then removes the entries below it.
    async fn trim_one(
        &self,
        writer: WriterId,
        mut floor: Option<FloorRow>,
        limit: u64,
    ) -> Result<(), StoreError> {
        let db = &self.log.db;
        let at = |sequence| Position { writer, sequence };
        loop {
            let (sequence, removed) = floor.as_ref().map_or((0, 0), |f| (f.sequence, f.removed));
            try_join_all((removed + 1..=sequence).map(|n| EntryRow::delete(db, at(n)))).await?;
            self.metrics.trimmed_entries.inc_by(sequence.saturating_sub(removed));
            let candidate = limit.min(sequence + TRIM_ENTRIES);
            let is_old = |e: EntryRow| {
                Timestamp::from_millis(e.written_at) + self.retention < Timestamp::now()
            };
            let rises =
                candidate > sequence && EntryRow::get(db, at(candidate)).await?.is_some_and(is_old);
            if !rises && removed == sequence {
                return Ok(());
            }
            let raised = FloorRow {
                list: FloorRow::PARTITION.into(),
                writer_id: WriterKey(writer),
                request_id: request_id(),
                sequence: if rises { candidate } else { sequence },
                removed: sequence,
            };
            if !db.swap(&raised, floor.as_ref().map(|floor| &*floor.request_id)).await? {
                return Ok(());
            }
            floor = Some(raised);
        }
    }
}

async fn every<F: Future<Output = Result<(), StoreError>>>(
    pause: Duration,
    job: &str,
    round: impl Fn() -> F,
) {
    let mut failing = false;
    loop {
        tokio::time::sleep(pause).await;
        let outcome = round().await;
        if let (Err(error), false) = (&outcome, failing) {
            tracing::warn!("cannot {job}: {error}");
        }
        failing = outcome.is_err();
    }
}
