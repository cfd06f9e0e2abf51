//! The path of every write: conditional put, log, wait for the region's healthy nodes.

use atalho_link::Key;
use atalho_store::StoreError;

use crate::db::insist;
use crate::instance::Instance;
use crate::log::{Intent, Ticket};
use crate::record::{Held, Record};

impl Instance {
    /// The highest version of `key` in the store and among what other regions have sent.
    pub(super) async fn held(&self, key: &Key) -> Result<Held, StoreError> {
        // In this order, because what has been sent is forgotten once it is in the store.
        let received = self.log.received(key);
        Ok(Held::stored(&self.db, key, &self.regions.name).await?.or_higher(received))
    }

    /// Writes a link whose key others may know. Says whether the row was still as `expected`.
    ///
    /// The intent goes ahead, so that if we die between the put and the log, recovery still gets
    /// the row to the nodes. Index rows go even before it: one that points at nothing is skipped.
    pub(super) async fn commit(
        &self,
        ticket: &Ticket<'_>,
        intent: &Intent,
        before: Option<&Record>,
    ) -> Result<bool, StoreError> {
        let Intent { record, expected } = intent;
        self.index.add(record, before).await?;
        ticket.log_intent(intent).await?;
        let applied = self.db.swap(record, expected.as_deref()).await?;
        if applied {
            self.publish(record).await;
        }
        Ok(applied)
    }

    /// Claims a token. Says whether it was free.
    ///
    /// Nobody knows the token yet, so if we die before the log it is as if it had not been drawn,
    /// and it needs no intent.
    pub(super) async fn commit_token(&self, record: &Record) -> Result<bool, StoreError> {
        let applied = self.db.swap(record, None).await?;
        if applied {
            self.announce(record).await;
        }
        Ok(applied)
    }

    /// For an answer that rests on someone else's write, which may not have come so far: not to
    /// the log, or not yet to this region's store.
    pub(super) async fn vouch_for(&self, record: &Record) -> Result<(), StoreError> {
        self.keep(record).await?;
        self.announce(record).await;
        Ok(())
    }

    /// Logs and indexes a stored link.
    pub(crate) async fn announce(&self, record: &Record) {
        futures_util::join!(self.publish(record), insist(|| self.index.add(record, None)));
    }

    /// Makes sure that our store has `record` or a higher version, if need be in our own row.
    pub(crate) async fn keep(&self, record: &Record) -> Result<(), StoreError> {
        loop {
            let held = Held::stored(&self.db, &record.link.key, &self.regions.name).await?;
            if held.covers(record) {
                return Ok(());
            }
            self.index
                .add(record, held.record.as_ref().filter(|held| held.id == record.id))
                .await?;
            let copy = Record { region: self.regions.name.clone(), ..record.clone() };
            if self.db.swap(&copy, held.expected.as_deref()).await? {
                self.metrics.copied_links.inc();
            }
        }
    }

    async fn publish(&self, record: &Record) {
        let position = insist(|| self.writer.log_link(record)).await;
        insist(|| self.regions.read_ours()).await;
        self.leases.wait_for(position).await;
        self.wait_for_siblings(position).await;
    }
}
