//! Reads or writes of many callers, that one can do for all.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};

use crate::backend::StoreError;

/// Gathers the items that come together, or while other batches are under way, into the next batch.
pub struct Batcher<T, R = ()> {
    gathering: Mutex<Arc<Batch<T, R>>>,
    under_way: Semaphore,
}

struct Batch<T, R> {
    items: Mutex<Arc<Vec<T>>>,
    outcome: OnceCell<Result<R, StoreError>>,
}

impl<T: Clone, R: Clone> Batcher<T, R> {
    /// It has up to so many batches under way.
    pub fn new(at_once: usize) -> Self {
        Self { gathering: Mutex::new(Batch::new()), under_way: Semaphore::new(at_once) }
    }

    /// Returns what came of a `work`, this caller's or another's, that began later and had these items.
    pub async fn run<F>(
        &self,
        items: impl IntoIterator<Item = T>,
        work: impl FnOnce(Arc<Vec<T>>) -> F,
    ) -> Result<R, StoreError>
    where
        F: Future<Output = Result<R, StoreError>>,
    {
        let batch = {
            let gathering = self.gathering.lock();
            Arc::make_mut(&mut gathering.items.lock()).extend(items);
            gathering.clone()
        };
        // Any of those who wait can do it, so none depends on another not being cancelled.
        let outcome = batch.outcome.get_or_init(|| async {
            // Those who were woken with us get their turn to join.
            tokio::task::yield_now().await;
            let _permit = self.under_way.acquire().await;
            {
                let mut gathering = self.gathering.lock();
                if Arc::ptr_eq(&gathering, &batch) {
                    *gathering = Batch::new();
                }
            }
            let items = batch.items.lock().clone();
            work(items).await
        });
        outcome.await.clone()
    }
}

impl<T, R> Batch<T, R> {
    fn new() -> Arc<Self> {
        Arc::new(Self { items: Mutex::default(), outcome: OnceCell::new() })
    }
}
