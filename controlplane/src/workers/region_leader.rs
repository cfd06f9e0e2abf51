//! Makes sure that what other regions have logged is in our own store.
//!
//! The store's replication nearly always gets there first, and then this only reads. Where it has
//! not, we write the link into our own row and copy the entry. So what a node has been sent
//! outlasts the loss of the region that it came from.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use atalho_replication::{Checkpointer, Entry, Log, Regions, Worker, read_entries};
use atalho_snapshot::Cursor;
use atalho_store::{Db, StoreError, TICK};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::handles::Handles;
use crate::repo::policies::PolicyRepo;
use crate::repo::{ClickCounts, KeyState, LinkRepo, SpentTokens};
use crate::services::Services;
use crate::services::erasure::Erasures;

/// Replication usually takes under a second. A copy made sooner would waste a row.
const WAIT_MAX: Duration = Duration::from_secs(5);
/// Entries that are looked for in one read, with their links in another, and such groups side by side.
const GROUP_ENTRIES: usize = 16;
const GROUPS_AT_ONCE: usize = 4;
const LINKS_AT_ONCE: usize = 8;

/// Applies the other regions' logs. Each round ends in a checkpoint, which tells them how far it is.
pub(crate) struct RegionLeader {
    db: Db,
    regions: Arc<Regions>,
    log: Arc<Log>,
    link_repo: Arc<LinkRepo>,
    policy_repo: Arc<PolicyRepo>,
    spent_tokens: Arc<SpentTokens>,
    click_counts: Arc<ClickCounts>,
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
            click_counts: handles.click_counts.clone(),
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
            for record in Vec::from_iter(links.filter(|record| record.is_block())) {
                self.link_repo.pass_block_on(record).await?;
            }
            let each =
                Vec::from_iter(entries.chunks(GROUP_ENTRIES).map(|group| self.apply_group(group)));
            let mut applied = pin!(stream::iter(each).buffered(GROUPS_AT_ONCE));
            while let Some((last, is_whole)) = applied.try_next().await? {
                stored.advance(writer, last);
                if !is_whole {
                    break;
                }
            }
            if closes_at == Some(stored.get(writer)) {
                stored.advance(writer, Cursor::CLOSED);
            }
        }
        Ok(stored)
    }

    /// Returns the number of the last entry that is stored with all before it, and whether that is the group's last.
    async fn apply_group(&self, group: &[Arc<Entry>]) -> Result<(u64, bool), StoreError> {
        let Some(first) = group.first().map(|entry| entry.position) else { return Ok((0, true)) };
        let records = group.iter().flat_map(|entry| &entry.row.links);
        let held = self
            .link_repo
            .all_stored(&Vec::from_iter(records.map(|record| &record.link.key)))
            .await?;
        let mut held = &held[..];
        let (mut last, mut read_up_to) = (first.sequence - 1, 0);
        for entry in group {
            if read_up_to <= last {
                read_up_to = last + read_entries(&self.db, entry.position).await?.len() as u64;
            }
            let links = held.split_off(..entry.row.links.len()).unwrap_or_default();
            if !self.apply_remote_entry(entry, links, read_up_to > last).await? {
                return Ok((last, false));
            }
            last = entry.position.sequence;
        }
        Ok((last, true))
    }

    /// Our store has `held` for its links' keys. False if part of it is missing, and may still come by itself.
    async fn apply_remote_entry(
        &self,
        entry: &Entry,
        held: &[KeyState],
        is_stored: bool,
    ) -> Result<bool, StoreError> {
        let overdue = entry.since.elapsed() >= WAIT_MAX;
        let link_is_there = async |index: usize| {
            let record = &entry.row.links[index];
            if record.link.behaviour.tombstone {
                self.link_repo.forget_target(record).await?;
            }
            if held.get(index).is_some_and(|held| held.covers(record)) {
                return Ok(true);
            } else if overdue {
                self.link_repo.ensure_stored(record).await?;
            }
            Ok::<_, StoreError>(overdue)
        };
        let each = Vec::from_iter((0..entry.row.links.len()).map(link_is_there));
        if !stream::iter(each).buffered(LINKS_AT_ONCE).try_all(std::future::ready).await? {
            return Ok(false);
        }
        for policy in &entry.row.policies {
            self.policy_repo.ensure_stored(policy, Some(entry.position)).await?;
        }
        self.erasures.follow_erasures(&entry.row.events).await?;
        self.spent_tokens.store_sign_outs(&entry.row.events).await?;
        self.click_counts.ensure_stored(&entry.row.click_counts).await?;
        if !is_stored && overdue {
            // An entry changes only by losing what is erased, so it does no harm that two regions write it.
            self.db.compare_and_set(&entry.row, None).await?;
        }
        Ok(is_stored || overdue)
    }
}
