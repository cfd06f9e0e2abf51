//! The path of every write: conditional put, log, wait for the region's healthy nodes.

use std::collections::BTreeSet;
use std::slice;
use std::sync::Arc;

use atalho_link::{Key, Version};
use atalho_model::{Actor, Event, EventKind, Intent, LogItem, Record, short_id};
use atalho_replication::{Log, MemberState, Publisher, Regions, Replication, WriteGuard, Writer};
use atalho_store::{Batcher, Db, Process, StoreError, Stored};

use super::index::LinkIndex;
use super::key_state::{KeyRows, KeyState};
use crate::metrics::Metrics;

/// Of single links. While so many reads are under way, the links that come go together in the next.
const READS_AT_ONCE: usize = 16;

/// Reads links, commits changes to them, and stores those of other regions.
pub(crate) struct LinkRepo {
    db: Db,
    pub(super) process: Arc<Process>,
    regions: Arc<Regions>,
    log: Arc<Log>,
    writer: Arc<Writer>,
    publisher: Arc<Publisher>,
    metrics: Arc<Metrics>,
    index: Arc<LinkIndex>,
    reads: Batcher<String, Arc<KeyRows>>,
}

impl LinkRepo {
    pub(crate) fn new(
        replication: &Replication,
        metrics: &Arc<Metrics>,
        index: &Arc<LinkIndex>,
    ) -> Arc<Self> {
        Arc::new(Self {
            db: replication.db.clone(),
            process: replication.process.clone(),
            regions: replication.regions.clone(),
            log: replication.log.clone(),
            writer: replication.writer.clone(),
            publisher: replication.publisher.clone(),
            metrics: metrics.clone(),
            index: index.clone(),
            reads: Batcher::new(READS_AT_ONCE),
        })
    }

    /// The highest version of `key` in the store and among what other regions have sent.
    pub(crate) async fn get(&self, key: &Key) -> Result<KeyState, StoreError> {
        self.get_or_salvage(key).await?.unless_damaged()
    }

    /// The same for those who must go on, with what can be made of a damaged row.
    pub(crate) async fn get_or_salvage(&self, key: &Key) -> Result<KeyState, StoreError> {
        // In this order, because what has been sent is forgotten once it is in the store.
        let received = self.log.received(key);
        let short_id = short_id(key);
        let read = async |all: Arc<Vec<String>>| self.rows_of(all.to_vec()).await.map(Arc::new);
        let rows = self.reads.run([short_id.clone()], read).await?;
        Ok(rows.state_of(&self.db, &short_id, &self.regions.name).or_higher(received))
    }

    /// The same for each of `keys`.
    pub(crate) async fn get_or_salvage_all(
        &self,
        keys: &[&Key],
    ) -> Result<Vec<KeyState>, StoreError> {
        let received = Vec::from_iter(keys.iter().map(|key| self.log.received(key)));
        let stored = self.all_stored(keys).await?;
        Ok(stored.into_iter().zip(received).map(|(held, sent)| held.or_higher(sent)).collect())
    }

    /// What the store alone has for each of `keys`.
    pub(crate) async fn all_stored(&self, keys: &[&Key]) -> Result<Vec<KeyState>, StoreError> {
        let short_ids = Vec::from_iter(keys.iter().map(|key| short_id(key)));
        let rows = self.rows_of(short_ids.clone()).await?;
        Ok(short_ids.iter().map(|id| rows.state_of(&self.db, id, &self.regions.name)).collect())
    }

    async fn rows_of(&self, short_ids: Vec<String>) -> Result<KeyRows, StoreError> {
        let names = || {
            let members = self.regions.membership().regions.into_values();
            Vec::from_iter(BTreeSet::from_iter(members.map(|member| member.name)))
        };
        KeyRows::read(&self.db, short_ids, names).await
    }

    /// Makes a record a new write to our own row.
    pub(crate) fn stamp(&self, record: &mut Record) {
        record.region = self.regions.name.clone();
        record.request_id = self.process.request_id();
    }

    /// Writes a link whose key others may know. Says whether the row was still as `expected`.
    ///
    /// The intent goes ahead, so that if we die between the put and the log, recovery still gets
    /// the row to the nodes. Index rows go even before it: one that points at nothing is skipped.
    pub(crate) async fn commit(
        &self,
        guard: &WriteGuard<'_>,
        intent: &Intent,
        before: Option<&Record>,
    ) -> Result<bool, StoreError> {
        let Intent { record, expected, event } = intent;
        match before {
            Some(_) => self.index.add(record, before).await?,
            None => self.index.add_new(slice::from_ref(record)).await?,
        }
        guard.log_ahead([LogItem::Intent(intent.clone().into())]).await?;
        let applied = self.db.compare_and_set(record, expected.as_deref()).await?;
        if applied {
            self.publisher.publish(&log_items(record, event.clone())).await;
        }
        Ok(applied)
    }

    /// Claims a token. Says whether it was free.
    ///
    /// Nobody knows the token yet, so if we die before the log it is as if it had not been drawn,
    /// and it needs no intent.
    pub(crate) async fn commit_token(&self, record: &Record) -> Result<bool, StoreError> {
        let applied = self.db.compare_and_set(record, None).await?;
        if applied {
            let list = || self.index.add_new(slice::from_ref(record));
            let items = log_items(record, Some(Event::creation(record)));
            futures_util::join!(
                self.publisher.publish(&items),
                self.process.workers.retry("list a link", list)
            );
        }
        Ok(applied)
    }

    /// For an answer that rests on someone else's write, which may not have come so far: not to
    /// the log, or not yet to this region's store.
    pub(crate) async fn read_repair(&self, record: &Record) -> Result<(), StoreError> {
        self.ensure_stored(record).await?;
        self.announce(record, None).await;
        Ok(())
    }

    /// Logs and indexes a stored link.
    pub(crate) async fn announce(&self, record: &Record, event: Option<Event>) {
        let items = log_items(record, event);
        futures_util::join!(
            self.publisher.publish(&items),
            self.process.workers.retry("list a link", || self.index.add(record, None))
        );
    }

    /// Makes sure that our store has `record` or a higher version, if need be in our own row.
    pub(crate) async fn ensure_stored(&self, record: &Record) -> Result<(), StoreError> {
        loop {
            let held = KeyState::stored(&self.db, &record.link.key, &self.regions.name).await?;
            if held.covers(record) {
                return Ok(());
            } else if let Some(block) =
                held.record.as_ref().filter(|held| held.is_block_before(record))
            {
                // Its writer may have died before the log, and recovery would not find it any more.
                self.writer.log(&[LogItem::from(block.clone())]).await?;
            }
            self.index
                .add(record, held.record.as_ref().filter(|held| held.id == record.id))
                .await?;
            let copy = Record { region: self.regions.name.clone(), ..record.clone() };
            if self.db.compare_and_set(&copy, held.expected.as_deref()).await? {
                self.metrics.copied_links.inc();
            }
        }
    }

    /// Writes another region's tombstone over our own row, if that still has the target.
    pub(crate) async fn forget_target(&self, tombstone: &Record) -> Result<(), StoreError> {
        let short_id = short_id(&tombstone.link.key);
        let region = &self.regions.name;
        while let Some(row) = self.db.store.get(Record::TABLE, &short_id, region).await?
            && let Some(ours) = self.db.damage.decode(&row).ok().or_else(|| Record::salvage(row))
            && tombstone.link.supersedes(Some(ours.link.version))
        {
            let copy = Record { region: region.clone(), ..tombstone.clone() };
            self.db.compare_and_set(&copy, Some(&ours.request_id)).await?;
        }
        Ok(())
    }

    /// An owner who could not know of a block may have created the slug anew, and a later generation
    /// wins whole. So the block is made again on the new link.
    pub(crate) async fn pass_block_on(&self, blocked: &Record) -> Result<(), StoreError> {
        let theirs = blocked.link.version;
        loop {
            let guard = self.writer.begin_write();
            let KeyState { record, expected, .. } = self.get_or_salvage(&blocked.link.key).await?;
            let escaped = |held: &Record| {
                blocked.is_block_before(held)
                    && (held.owner == blocked.owner && !held.link.behaviour.blocked)
            };
            let Some(before) = record.filter(escaped) else { return Ok(()) };
            let mut record = before.clone();
            record.link.behaviour.blocked = true;
            record.link.version = Version {
                moderated: theirs.moderated,
                region: self.regions.here,
                ..before.link.version
            };
            self.stamp(&mut record);
            let event =
                Event::of_link(EventKind::LinkBlocked, &Actor::internal("replication"), &record);
            let intent = Intent { record, expected, event: Some(event) };
            self.commit(&guard, &intent, Some(&before)).await?;
        }
    }

    /// Writes the latest version over the rows of the regions that are gone, since nobody is left
    /// there to forget an erased target. Deleting them could take the only copy of a later link.
    ///
    /// Replication must have settled, or this could undo a row that only another region has got yet.
    pub(crate) async fn update_rows_of_gone_regions(&self, key: &Key) -> Result<(), StoreError> {
        let membership = self.regions.membership();
        let gone = membership.ids_where(MemberState::is_gone);
        let gone = gone.filter(|&region| membership.named(membership.name(region)) == Some(region));
        for name in Vec::from_iter(gone.map(|region| membership.name(region))) {
            while let KeyState { record: Some(latest), expected: Some(held), damaged } =
                KeyState::stored(&self.db, key, name).await?
                && damaged.is_empty()
                && held != latest.request_id
            {
                let copy = Record { region: name.into(), ..latest };
                self.db.compare_and_set(&copy, Some(&held)).await?;
            }
        }
        Ok(())
    }

    /// Those that are damaged now, since a region may have written its row anew during a slow write.
    pub(crate) async fn drop_damaged_rows_of_others(&self, key: &Key) -> Result<(), StoreError> {
        let ours = &self.regions.name;
        for row in KeyState::stored(&self.db, key, ours).await?.damaged {
            if row.sort != *ours {
                self.db.delete::<Record>(&row.partition, &row.sort).await?;
            }
        }
        Ok(())
    }
}

fn log_items(record: &Record, event: Option<Event>) -> Vec<LogItem> {
    [LogItem::from(record.clone())].into_iter().chain(event.map(LogItem::from)).collect()
}
