//! Makes sure that what other regions have logged is in our own store.
//!
//! The store's replication nearly always gets there first, and then this only reads. Where it has
//! not, we write the link into our own row and copy the entry. So what a node has been sent
//! outlasts the loss of the region that it came from.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use atalho_model::Record;
use atalho_snapshot::Cursor;
use atalho_store::StoreError;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::instance::Instance;
use crate::links::Held;
use crate::log::{Entry, read_entry};

/// Replication usually takes under a second. A copy made sooner would waste a row.
const PATIENCE: Duration = Duration::from_secs(5);
/// Entries checked side by side, and links within each.
const ENTRIES_AT_ONCE: usize = 16;
const LINKS_AT_ONCE: usize = 8;

impl Instance {
    /// Returns how far the other regions' logs are now in the store.
    pub(super) async fn absorb(&self) -> Result<Cursor, StoreError> {
        let (mut stored, waiting) = self.log.unstored();
        for (writer, entries, closes_at) in waiting {
            stored.advance(writer, 1);
            // One by one, since the checks below are dropped when an earlier one ends the round.
            let links = entries.iter().flat_map(|entry| &entry.row.links);
            for record in Vec::from_iter(links.filter(|record| is_block(record))) {
                self.pass_block_on(record).await?;
            }
            let each = Vec::from_iter(entries.into_iter().map(|entry| self.absorb_entry(entry)));
            let mut absorbed = pin!(stream::iter(each).buffered(ENTRIES_AT_ONCE));
            while let Some(Some(sequence)) = absorbed.try_next().await? {
                stored.advance(writer, sequence);
            }
            if closes_at == Some(stored.get(writer)) {
                stored.advance(writer, Cursor::CLOSED);
            }
        }
        Ok(stored)
    }

    /// Returns the entry's number, unless part of it is missing and may still come by itself.
    async fn absorb_entry(&self, entry: Arc<Entry>) -> Result<Option<u64>, StoreError> {
        let overdue = entry.since.elapsed() >= PATIENCE;
        let link_is_there = async |index: usize| {
            let record = &entry.row.links[index];
            if record.link.behaviour.tombstone {
                self.forget_target(record).await?;
            }
            if overdue {
                return self.keep(record).await.map(|()| true);
            }
            Ok(Held::stored(&self.db, &record.link.key, &self.regions.name).await?.covers(record))
        };
        let each = Vec::from_iter((0..entry.row.links.len()).map(link_is_there));
        if !stream::iter(each).buffered(LINKS_AT_ONCE).try_all(std::future::ready).await? {
            return Ok(None);
        }
        for policy in &entry.row.policies {
            self.keep_policy(policy).await?;
        }
        self.follow_erasures(&entry.row.events).await?;
        self.keep_sign_outs(&entry.row.events).await?;
        if read_entry(&self.db, entry.position).await?.is_none() {
            if !overdue {
                return Ok(None);
            }
            // An entry changes only by losing what is erased, so it does no harm that two regions write it.
            self.db.swap(&entry.row, None).await?;
        }
        Ok(Some(entry.position.sequence))
    }
}

fn is_block(Record { link, .. }: &Record) -> bool {
    link.behaviour.blocked && link.version.moderated == link.version.changed_at()
}
