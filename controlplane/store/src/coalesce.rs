//! A read that many callers need, and that one can do for all.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::backend::StoreError;

/// Lets the callers that wait at the same time share one read.
#[derive(Default)]
pub struct Coalesced {
    /// How many reads have begun, and the number of the last that succeeded.
    begun: AtomicU64,
    last: tokio::sync::Mutex<u64>,
}

impl Coalesced {
    /// Returns once a read has succeeded that began after this call.
    pub async fn run(
        &self,
        read: impl Future<Output = Result<(), StoreError>>,
    ) -> Result<(), StoreError> {
        let begun_before = self.begun.load(SeqCst);
        let mut last = self.last.lock().await;
        if *last <= begun_before {
            let number = self.begun.fetch_add(1, SeqCst) + 1;
            read.await?;
            *last = number;
        }
        Ok(())
    }
}
