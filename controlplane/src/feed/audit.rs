//! A slow scan that holds the store against the replica, and logs any row that the replica lacks:
//! a token whose writer died before the log, or a row that was put in from outside. It also spreads
//! the last rows of a lost region, which may have reached only some of the others.

use std::sync::Arc;
use std::time::Duration;

use atalho_model::{Event, Record, short_id};
use atalho_snapshot::View;
use atalho_store::{Segment, StoreError};
use futures_util::future::join_all;
use rand::RngExt;
use tokio::time::sleep;

use super::mirror::Mirror;
use crate::instance::{Instance, Job};
use crate::region::{Roster, State};

const SEGMENTS: u32 = 16;
/// A row that is younger than this is probably on its way.
const SETTLED_AFTER: Duration = Duration::from_secs(2);
/// Far more than two clocks of one region should ever differ by.
const CLOCK_ERROR: Duration = Duration::from_secs(3 * 60 * 60);

pub(crate) async fn audit(instance: Arc<Instance>, mirror: Arc<Mirror>) {
    // It starts anywhere, so that frequent restarts do not starve the last segments.
    let first = instance.process.draw(|random| random.random_range(0..SEGMENTS as usize));
    for index in (0..SEGMENTS).cycle().skip(first) {
        sleep(mirror.options.scrub_pause / 4).await;
        let lacking = |records| {
            let view = mirror.view();
            let looked = tokio::task::spawn_blocking(move || Some(lacking(&*view?, records)));
            async { looked.await.ok().flatten().unwrap_or_default() }
        };
        instance.audit(Segment { index, count: SEGMENTS }, lacking).await;
    }
}

impl Instance {
    /// Scans one segment, for as long as the job is ours. `lacking` picks the rows to log.
    pub(crate) async fn audit<F>(&self, segment: Segment, lacking: impl Fn(Vec<Record>) -> F)
    where
        F: Future<Output = Vec<Record>>,
    {
        if self.holds(Job::Auditor) {
            self.process
                .workers
                .insist("adopt the policies of a lost region", || self.adopt_policies(segment))
                .await;
        }
        let mut from = None;
        while self.holds(Job::Auditor) {
            let (mut records, next) = self
                .process
                .workers
                .insist("hold the store against the replica", || {
                    self.db.scan::<Record>(segment, from.clone())
                })
                .await;
            let seconds = records.len() as f64 / f64::from(self.settings.scan_rate.get());
            sleep(Duration::from_secs_f64(seconds)).await;
            let now = self.process.now();
            records.retain(|record| {
                let changed = record.link.version.changed_at();
                now.since(changed).max(changed.since(now)) >= SETTLED_AFTER
            });
            let ours = self.regions.ours();
            for record in &records {
                if may_be_orphan(record, &ours) {
                    self.process
                        .workers
                        .insist("adopt the links of a lost region", || self.adopt(record))
                        .await;
                }
            }
            let lacking = lacking(records).await;
            self.metrics.audit_repairs.inc_by(lacking.len() as u64);
            let creation = |record: &Record| {
                Event::of_claim(record)
                    .filter(|_| record.link.version.changed_at() == record.created_at)
            };
            join_all(Vec::from_iter(
                lacking.iter().map(|record| self.announce(record, creation(record))),
            ))
            .await;
            let Some(next) = next else { break };
            from = Some(next);
        }
    }

    /// Logs a link and writes it into our own row, which tells the next pass that this is done.
    async fn adopt(&self, orphan: &Record) -> Result<(), StoreError> {
        let region = self.regions.name.clone();
        let ours = match self.db.get::<Record>(&short_id(&orphan.link.key), &region).await {
            // It waits for an admin, and the scan goes on.
            Err(StoreError::BadRow(_)) => return Ok(()),
            ours => ours?,
        };
        if orphan.link.supersedes(ours.as_ref().map(|ours| ours.link.version)) {
            self.announce(orphan, None).await;
            let expected = ours.as_ref().map(|ours| &*ours.request_id);
            self.db.swap(&Record { region, ..orphan.clone() }, expected).await?;
            self.metrics.copied_links.inc();
        }
        Ok(())
    }
}

/// Whether it is the row of a lost region, from after the last checkpoint that we have of that.
fn may_be_orphan(record: &Record, ours: &Roster) -> bool {
    let mut lost = ours.membership.those(|state| state == State::Lost);
    lost.any(|region| {
        ours.membership.name(region) == record.region
            && record.link.version.changed_at() + CLOCK_ERROR > ours.heard(region).at
    })
}

fn lacking(view: &View, mut records: Vec<Record>) -> Vec<Record> {
    records.retain(|Record { link, .. }| {
        view.get(&link.key).is_ok_and(|held| link.supersedes(held.map(|held| held.version)))
    });
    records
}
