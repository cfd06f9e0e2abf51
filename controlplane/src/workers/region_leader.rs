//! Makes sure that what other regions have logged is in our own store.
//!
//! The store's replication nearly always gets there first, and then this only reads. Where it has
//! not, we write the link into our own row and copy the entry. So what a node has been sent
//! outlasts the loss of the region that it came from.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use atalho_model::Record;
use atalho_replication::{Checkpointer, Entry, Log, Regions, Worker, read_entry};
use atalho_snapshot::Cursor;
use atalho_store::{Db, StoreError, TICK};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::handles::Handles;
use crate::repo::policies::PolicyRepo;
use crate::repo::{KeyState, LinkRepo, SpentTokens};
use crate::services::Services;
use crate::services::erasure::Erasures;

/// Replication usually takes under a second. A copy made sooner would waste a row.
const WAIT_MAX: Duration = Duration::from_secs(5);
/// Entries checked side by side, and links within each.
const ENTRIES_AT_ONCE: usize = 16;
const LINKS_AT_ONCE: usize = 8;

/// Applies the other regions' logs. Each round ends in a checkpoint, which tells them how far it is.
pub(crate) struct RegionLeader {
    db: Db,
    regions: Arc<Regions>,
    log: Arc<Log>,
    link_repo: Arc<LinkRepo>,
    policy_repo: Arc<PolicyRepo>,
    spent_tokens: Arc<SpentTokens>,
    erasures: Arc<Erasures>,
    checkpointer: Arc<Checkpointer>,
}

impl RegionLeader {
    pub(crate) fn new(handles: &Handles, services: &Services) -> Arc<Self> {
        Arc::new(Self {
            db: handles.replication.db.clone(),
            regions: handles.replication.regions.clone(),
            log: handles.replication.log.clone(),
            link_repo: handles.link_repo.clone(),
            policy_repo: handles.policy_repo.clone(),
            spent_tokens: handles.spent_tokens.clone(),
            erasures: services.erasures.clone(),
            checkpointer: Checkpointer::new(&handles.replication),
        })
    }
}

impl Worker for RegionLeader {
    const NAME: &str = "keep the region's state";

    fn pause(&self) -> Duration {
        TICK
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        if self.regions.membership().regions.len() == 1 {
            return Ok(());
        }
        let stored = self.apply_remote().await?;
        self.checkpointer.publish(stored).await
    }
}

impl RegionLeader {
    /// Returns how far the other regions' logs are now in the store.
    pub(super) async fn apply_remote(&self) -> Result<Cursor, StoreError> {
        let (mut stored, waiting) = self.log.unstored();
        for (writer, entries, closes_at) in waiting {
            stored.advance(writer, 1);
            // One by one, since the checks below are dropped when an earlier one ends the round.
            let links = entries.iter().flat_map(|entry| &entry.row.links);
            for record in Vec::from_iter(links.filter(|record| is_block(record))) {
                self.link_repo.pass_block_on(record).await?;
            }
            let each =
                Vec::from_iter(entries.into_iter().map(|entry| self.apply_remote_entry(entry)));
            let mut applied = pin!(stream::iter(each).buffered(ENTRIES_AT_ONCE));
            while let Some(Some(sequence)) = applied.try_next().await? {
                stored.advance(writer, sequence);
            }
            if closes_at == Some(stored.get(writer)) {
                stored.advance(writer, Cursor::CLOSED);
            }
        }
        Ok(stored)
    }

    /// Returns the entry's number, unless part of it is missing and may still come by itself.
    async fn apply_remote_entry(&self, entry: Arc<Entry>) -> Result<Option<u64>, StoreError> {
        let overdue = entry.since.elapsed() >= WAIT_MAX;
        let link_is_there = async |index: usize| {
            let record = &entry.row.links[index];
            if record.link.behaviour.tombstone {
                self.link_repo.forget_target(record).await?;
            }
            if overdue {
                return self.link_repo.ensure_stored(record).await.map(|()| true);
            }
            Ok(KeyState::stored(&self.db, &record.link.key, &self.regions.name)
                .await?
                .covers(record))
        };
        let each = Vec::from_iter((0..entry.row.links.len()).map(link_is_there));
        if !stream::iter(each).buffered(LINKS_AT_ONCE).try_all(std::future::ready).await? {
            return Ok(None);
        }
        for policy in &entry.row.policies {
            self.policy_repo.ensure_stored(policy).await?;
        }
        self.erasures.follow_erasures(&entry.row.events).await?;
        self.spent_tokens.store_sign_outs(&entry.row.events).await?;
        if read_entry(&self.db, entry.position).await?.is_none() {
            if !overdue {
                return Ok(None);
            }
            // An entry changes only by losing what is erased, so it does no harm that two regions write it.
            self.db.compare_and_set(&entry.row, None).await?;
        }
        Ok(Some(entry.position.sequence))
    }
}

fn is_block(Record { link, .. }: &Record) -> bool {
    link.behaviour.blocked && link.version.moderated == link.version.changed_at()
}
