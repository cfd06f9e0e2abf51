//! New keys, many at once. They take the steps of any write, each step for all of them together.
//!
//! Imports have at most one entry waiting for the log and one slice of puts at the store, so that
//! is all that another write can queue behind.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use atalho_model::{ApiError, Code, Intent, Item, Record};
use atalho_store::StoreError;
use futures_util::future::{join_all, try_join_all};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep};

use super::row::Row;
use super::run::Runs;
use super::step::Step;
use super::{Import, Outcome, Placed};
use crate::links::held::Held;
use crate::log::{ENTRY_BYTES, Ticket};
use crate::owners::Rates;
use crate::service::Service;

/// Enough for each step to have one.
const BATCHES_AT_ONCE: usize = 6;
const ONE_BY_ONE: usize = 32;
/// Links at the store at once, while nobody else writes and while somebody does.
const SLICE_ALONE: usize = 1000;
const SLICE_IN_COMPANY: usize = 100;
const COMPANY_LASTS: Duration = Duration::from_secs(2);
/// How long a batch waits for its turn, and then for compaction.
const PATIENCE: Duration = Duration::from_secs(5);

/// What all of a control plane's imports share.
pub(crate) struct Budget {
    batches: Arc<Semaphore>,
    rates: Rates<String>,
    one_by_one: Semaphore,
    logging: Mutex<()>,
    storing: Mutex<()>,
    other_write_at: parking_lot::Mutex<Option<Instant>>,
    /// Files are read whole, and so one at a time.
    pub(super) files: Arc<Semaphore>,
    pub(super) runs: Runs,
}

impl Default for Budget {
    fn default() -> Self {
        let (rates, logging, storing, other_write_at) = Default::default();
        let [batches, files] =
            [BATCHES_AT_ONCE, 1].map(|permits| Arc::new(Semaphore::new(permits)));
        Self {
            batches,
            rates,
            one_by_one: Semaphore::new(ONE_BY_ONE),
            logging,
            storing,
            other_write_at,
            files,
            runs: Runs::default(),
        }
    }
}

impl Budget {
    pub(crate) fn note_other_write(&self) {
        *self.other_write_at.lock() = Some(Instant::now());
    }

    pub(super) async fn one_by_one(&self) -> Option<SemaphorePermit<'_>> {
        self.one_by_one.acquire().await.ok()
    }

    fn slice(&self) -> usize {
        let in_company = self.other_write_at.lock().is_some_and(|at| at.elapsed() < COMPANY_LASTS);
        if in_company { SLICE_IN_COMPANY } else { SLICE_ALONE }
    }
}

impl Service {
    /// Waits until there is room for a batch, here and in the replicas' overlays.
    pub(super) async fn turn_to_import(
        &self,
        owner: &String,
        links: usize,
    ) -> Result<OwnedSemaphorePermit, ApiError> {
        let rate = f64::from(self.settings().import_rate.get());
        self.imports.rates.admit(owner, rate, "the imports of one owner").map_err(|refusal| {
            let mut slower = Code::RateLimited
                .because(format_args!("one owner may import {rate} links a second"));
            slower.retry_after = refusal.retry_after;
            slower
        })?;
        self.imports.rates.charge(owner, rate, links.saturating_sub(1));
        let turn = tokio::time::timeout(PATIENCE, async {
            let turn = self.imports.batches.clone().acquire_owned().await.ok();
            while self.instance.is_compacting_late.load(Relaxed) {
                sleep(PATIENCE / 100).await;
            }
            self.instance.leases.wait_for_stragglers(self.instance.log.head(), PATIENCE / 5).await;
            turn
        });
        turn.await.ok().flatten().ok_or_else(|| {
            self.instance.metrics.overflow("imports");
            Code::Unavailable.because("imports come faster than they are stored and compacted")
        })
    }

    /// Settles the rows that need no write or only a claim here. Returns the others.
    pub(super) async fn import_in_bulk<'a>(
        &self,
        import: &Import,
        rows: Vec<Placed<Row<'a>>>,
        outcomes: &mut Vec<Placed<Outcome>>,
    ) -> Result<Vec<Placed<Row<'a>>>, ApiError> {
        let (ticket, mut held) = (self.ticket()?, Vec::with_capacity(rows.len()));
        for slice in rows.chunks(self.imports.slice()) {
            held.extend(
                try_join_all(Vec::from_iter(
                    slice.iter().map(|(_, row)| self.held_if_plain(import, row)),
                ))
                .await?,
            );
        }
        let (mut left, mut claiming, mut records) = (Vec::new(), Vec::new(), Vec::new());
        for ((index, row), held) in rows.into_iter().zip(held) {
            let Some(held) = held else {
                left.push((index, row));
                continue;
            };
            let is_ours =
                || import.is_dry || ticket.roster.slots.contains(self.slot(&row.record.link.key));
            let is_plain = held.record.is_none() && !row.depends_on_order() && is_ours();
            match self.step(import, &row, held.record.as_ref()) {
                Ok(Step::Keep(old)) => outcomes.push((index, import.keep(old))),
                Ok(Step::Claim(record)) if is_plain => {
                    claiming.push((index, row));
                    records.push(*record);
                }
                Ok(_) => left.push((index, row)),
                Err(error) => outcomes.push((index, Err(error))),
            }
        }
        let claimed = if let Some(run) = import.dry_run() {
            records
                .iter()
                .map(|record| run.links.put(record).map(|()| true))
                .collect::<Result<_, _>>()?
        } else {
            self.claim_all(import, &ticket, &records).await?
        };
        for ((row, record), is_ours) in claiming.into_iter().zip(records).zip(claimed) {
            if is_ours { outcomes.push((row.0, Ok(("created", record)))) } else { left.push(row) }
        }
        Ok(left)
    }

    /// What is held under its key. None if it will be refused, which is left to the way of a single link.
    async fn held_if_plain(
        &self,
        import: &Import,
        row: &Row<'_>,
    ) -> Result<Option<Held>, StoreError> {
        let key = &row.record.link.key;
        let held = import.pretend(key, self.instance.held_or_salvaged(key).await?)?;
        let is_clear = self.refuse_shadowing_by(import, row, held.record.as_ref()).await.is_ok();
        Ok((is_clear && held.damaged.is_empty()).then_some(held))
    }

    /// Says of each whether its key was still free.
    async fn claim_all(
        &self,
        import: &Import,
        ticket: &Ticket<'_>,
        records: &[Record],
    ) -> Result<Vec<bool>, StoreError> {
        let (instance, budget) = (&self.instance, &self.imports);
        for slice in records.chunks(budget.slice()) {
            futures_util::try_join!(
                instance.index.add_all(slice, None),
                import.journal.note_claims(slice, false)
            )?;
        }
        let intent = |record: &Record| {
            Item::Intent(Box::new(Intent { record: record.clone(), expected: None, event: None }))
        };
        for entry in entries(records.iter().map(intent)) {
            let _logging = budget.logging.lock().await;
            ticket.log_ahead(entry).await?;
        }
        let mut puts = Vec::with_capacity(records.len());
        for slice in records.chunks(budget.slice()) {
            let _storing = budget.storing.lock().await;
            puts.extend(
                join_all(Vec::from_iter(slice.iter().map(|record| instance.db.swap(record, None))))
                    .await,
            );
        }
        // Whatever has failed, what is stored must be logged.
        let stored = records.iter().zip(&puts).filter(|(_, put)| matches!(put, Ok(true)));
        let mut last = None;
        for entry in entries(stored.map(|(record, _)| Item::Link(record.clone()))) {
            let _logging = budget.logging.lock().await;
            last = Some(
                instance
                    .process
                    .workers
                    .insist("write to the log", || instance.writer.log(&entry))
                    .await,
            );
        }
        if let Some(position) = last {
            instance.wait_until_served(position).await;
        }
        instance
            .metrics
            .imported_links
            .inc_by(puts.iter().filter(|put| matches!(put, Ok(true))).count() as u64);
        puts.into_iter().collect()
    }
}

fn entries(items: impl Iterator<Item = Item>) -> Vec<Vec<Item>> {
    let (mut entries, mut bytes) = (Vec::<Vec<_>>::new(), 0);
    for item in items {
        bytes += item.weight();
        match entries.last_mut() {
            Some(last) if bytes <= ENTRY_BYTES => last.push(item),
            _ => {
                bytes = item.weight();
                entries.push(vec![item]);
            }
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use atalho_limits::limit;
    use atalho_store::Process;

    use super::*;

    #[tokio::test]
    async fn a_batch_that_gets_no_turn_is_refused() {
        let (instance, _folder) = crate::fixture::instance(Process::real()).await;
        let (service, owner, mut turns) = (Service::start(instance), "ann".into(), Vec::new());
        let [at_once, seconds] = limit("Calls of all imports under way").values();
        for _ in 0..at_once {
            turns.push(service.turn_to_import(&owner, 1).await.unwrap());
        }
        tokio::time::pause();
        let began = tokio::time::Instant::now();
        assert_eq!(service.turn_to_import(&owner, 1).await.unwrap_err().code, Code::Unavailable);
        assert_eq!(began.elapsed().as_secs(), seconds as u64);
    }
}
