//! The path of every write: conditional put, log, wait for the healthy nodes.

use super::Links;
use crate::db::insist;
use crate::error::ApiError;
use crate::log::Intent;
use crate::record::Record;

impl Links {
    /// Writes a link whose key others may know. Says whether the row was still as `expected`.
    ///
    /// The intent goes ahead, so that if we die between the put and the log, recovery still gets
    /// the row to the nodes. Index rows go even before it: one that points at nothing is skipped.
    pub(super) async fn commit(
        &self,
        intent: &Intent,
        before: Option<&Record>,
    ) -> Result<bool, ApiError> {
        let Intent { record, expected } = intent;
        self.index.add(record, before).await?;
        let _open = self.appender.intent(intent).await?;
        let applied = self.db.swap(record, expected.as_deref()).await?;
        if applied {
            let receipt = insist(|| self.appender.link(record)).await;
            self.leases.wait_for(receipt.position).await;
        }
        Ok(applied)
    }

    /// Claims a token. Says whether it was free.
    ///
    /// Nobody knows the token yet, so if we die before the log it is as if it had not been drawn,
    /// and it needs no intent.
    pub(super) async fn commit_token(&self, record: &Record) -> Result<bool, ApiError> {
        let applied = self.db.swap(record, None).await?;
        if applied {
            self.announce(record).await;
        }
        Ok(applied)
    }

    /// Logs and indexes a stored link. An answer that rests on someone else's write goes through
    /// this too, because that write may not have come so far.
    pub(crate) async fn announce(&self, record: &Record) {
        let receipt = insist(|| self.appender.link(record)).await;
        tokio::join!(
            self.leases.wait_for(receipt.position),
            insist(|| self.index.add(record, None))
        );
    }
}
