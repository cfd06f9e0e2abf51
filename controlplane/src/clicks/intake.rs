//! Checking batches of visits, and passing them to the engine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use atalho_analytics::{Batch, Client, LinkRef, Miss, Origin, Visit, Visitors};
use atalho_link::{DomainId, Key, SLUG_BYTES_MAX, Slug, TARGET_BYTES_MAX, Timestamp, Utm};
use atalho_model::{ApiError, Code, InField};
use atalho_protocol::v1;
use atalho_replication::{Cluster, Replication};
use atalho_store::Process;
use prost::Message;
use tokio::sync::Semaphore;

use super::analytics::Analytics;
use super::format1::{Format1, Tally};
use crate::metrics::Metrics;

/// An edge's log, and a spool of format 1, are known again by their pieces of so many. So this
/// number is part of the stored format.
pub(crate) const PIECE_VISITS: usize = 400;
const BATCH_VISITS_MAX: usize = 200_000;
const ID_BYTES_MAX: usize = 64;
/// Of any text but a target.
const TEXT_BYTES_MAX: usize = 1024;
/// A node that died with a batch in flight must be back within this time, or it may count twice.
const BATCH_REMEMBERED: Duration = Duration::from_hours(7 * 24);
/// Those that wait for the engine, each in memory. Nodes keep the rest.
const BATCHES_WAITING_MAX: usize = 64;
const TASK: &str = "store clicks";

pub(crate) struct ClickIntake {
    process: Arc<Process>,
    cluster: Arc<Cluster>,
    metrics: Arc<Metrics>,
    analytics: Arc<Analytics>,
    format1: Arc<Format1>,
    permits: Semaphore,
}

impl ClickIntake {
    pub(crate) fn new(
        replication: &Replication,
        metrics: &Arc<Metrics>,
        analytics: &Arc<Analytics>,
        format1: &Arc<Format1>,
    ) -> Arc<Self> {
        Arc::new(Self {
            process: replication.process.clone(),
            cluster: replication.cluster.clone(),
            metrics: metrics.clone(),
            analytics: analytics.clone(),
            format1: format1.clone(),
            permits: Semaphore::new(BATCHES_WAITING_MAX),
        })
    }

    pub(crate) async fn accept_visits(&self, sent: v1::VisitBatch) -> Result<(), ApiError> {
        self.check_batch(sent.cluster, &sent.id)?;
        let (now, mut rest) = (self.process.now(), sent.visits);
        let mut batch =
            Batch { id: sent.id, remembered_until: now + BATCH_REMEMBERED, ..Batch::default() };
        while !rest.is_empty() {
            let visits = v1::Visits::decode_length_delimited(&mut rest).in_field("visits")?;
            let longest = [visits.times.len(), visits.origins.len(), visits.link_slugs.len()]
                .into_iter()
                .max();
            check_length("visits", batch.visits.len() + longest.unwrap_or(0))?;
            add_visits(&mut batch, visits, now).ok_or_else(|| {
                ApiError::invalid("visits", "an index or a text is out of bounds")
            })?;
        }
        self.insert(vec![batch]).await
    }

    /// Takes a spool's file of format 1.
    pub(crate) async fn accept_tallies(&self, sent: v1::ClickBatch) -> Result<(), ApiError> {
        self.check_batch(sent.cluster, &sent.id)?;
        let (now, mut rest, mut visits) = (self.process.now(), sent.tallies, Vec::new());
        while !rest.is_empty() {
            let tally = v1::Tally::decode_length_delimited(&mut rest).in_field("tallies")?;
            visits.push(Tally::check(tally, now).and_then(|tally| tally.to_visit()));
            check_length("tallies", visits.len())?;
        }
        let piece = |(index, visits): (usize, &[_])| Batch {
            id: format!("{}/{index}", sent.id),
            visits: visits.into(),
            misses: Vec::new(),
            remembered_until: now + BATCH_REMEMBERED,
        };
        self.accept_pieces(visits.chunks(PIECE_VISITS).enumerate().map(piece).collect()).await
    }

    /// Takes pieces that an earlier release may have counted, once the engine knows which it has.
    pub(crate) async fn accept_pieces(&self, pieces: Vec<Batch>) -> Result<(), ApiError> {
        self.format1.wait_until_moved().await?;
        self.insert(pieces).await
    }

    /// How many visits have been taken of each of those pieces that are known.
    pub(crate) async fn taken(&self, ids: Vec<String>) -> Result<BTreeMap<String, u64>, ApiError> {
        self.format1.wait_until_moved().await?;
        Ok(self.analytics.call(|engine| engine.taken(ids)).await?)
    }

    async fn insert(&self, batches: Vec<Batch>) -> Result<(), ApiError> {
        let Ok(_permit) = self.permits.try_acquire() else {
            self.metrics.overflow("clicks");
            return Err(
                Code::Unavailable.because("clicks come faster than clicks.store takes them")
            );
        };
        let visits = batches.iter().map(|batch| batch.visits.len() as u64).sum();
        let retention = self.analytics.retention();
        if let Err(error) = self.analytics.call(|engine| engine.insert(batches, retention)).await {
            self.process.workers.failed(TASK, &error, Duration::ZERO);
            return Err(error.into());
        }
        self.process.workers.succeeded(TASK);
        self.metrics.click_rows.inc_by(visits);
        Ok(())
    }

    fn check_batch(&self, cluster: u64, id: &str) -> Result<(), ApiError> {
        if cluster != self.cluster.identity().cluster {
            Err(Code::Conflict.because("the node belongs to another cluster"))
        } else if !(1..=ID_BYTES_MAX).contains(&id.len())
            || !id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        {
            Err(ApiError::invalid(
                "id",
                format_args!("expected 1 to {ID_BYTES_MAX} letters and digits"),
            ))
        } else {
            Ok(())
        }
    }
}

fn check_length(field: &'static str, length: usize) -> Result<(), ApiError> {
    if length > BATCH_VISITS_MAX {
        return Err(ApiError::invalid(field, format_args!("there are over {BATCH_VISITS_MAX}")));
    }
    Ok(())
}

/// A clock that is ahead puts no visit in the future. None if the columns do not fit together.
fn add_visits(batch: &mut Batch, sent: v1::Visits, now: Timestamp) -> Option<()> {
    let text = |index: u32, bytes_max| {
        sent.texts.get(index as usize).filter(|text| text.len() <= bytes_max)
    };
    let short = |index| text(index, TEXT_BYTES_MAX).cloned();
    let link = |(index, &slug): (usize, _)| {
        let slug = Slug::from_stored(text(slug, SLUG_BYTES_MAX)?);
        let key = Key { domain: DomainId(*sent.link_domains.get(index)?), slug };
        Some(Arc::new(LinkRef { key, generation: *sent.link_generations.get(index)? }))
    };
    let origin = |origin: &v1::Origin| {
        let client = Client {
            // A kind of a later release is a click of no known device.
            kind: origin.visit(),
            country: short(origin.country)?,
            browser: short(origin.browser)?,
            system: short(origin.system)?,
            scan: origin.scan,
            coarse: false,
        };
        let (campaign, source, medium) =
            (short(origin.campaign)?, short(origin.source)?, short(origin.medium)?);
        Some(Arc::new(Origin {
            client,
            referrer: short(origin.referrer)?,
            utm: Utm { campaign, source, medium },
        }))
    };
    let links: Vec<_> = sent.link_slugs.iter().enumerate().map(link).collect::<Option<_>>()?;
    let origins: Vec<_> = sent.origins.iter().map(origin).collect::<Option<_>>()?;
    let mut targets = vec![None::<Arc<str>>; sent.texts.len()];
    for (index, &after) in sent.times.iter().enumerate() {
        let (target, visitor) = (*sent.targets.get(index)?, *sent.visitors.get(index)?);
        let target_text = text(target, TARGET_BYTES_MAX)?;
        batch.visits.push(Some(Visit {
            time: Timestamp::from_millis(sent.base_millis.saturating_add_signed(after)).min(now),
            link: links.get(*sent.links.get(index)? as usize)?.clone(),
            origin: origins.get(*sent.origin_indexes.get(index)? as usize)?.clone(),
            target: targets[target as usize]
                .get_or_insert_with(|| target_text.as_str().into())
                .clone(),
            visitors: if visitor == 0 {
                Visitors::Counted(0)
            } else {
                Visitors::Hashed(visitor | 1 << 63)
            },
            count: 1,
        }));
    }
    for v1::Miss { domain, path, millis, count } in sent.misses {
        let time = Timestamp::from_millis(millis).min(now);
        let is_sound = count > 0 && path.len() <= TEXT_BYTES_MAX;
        batch.misses.push(is_sound.then_some(Miss {
            time,
            domain: DomainId(domain),
            path,
            count,
        })?);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use atalho_limits::limit;

    use super::*;

    #[tokio::test]
    async fn only_so_many_batches_wait_for_the_engine() {
        let (core, _folder) = crate::fixture::start(Process::real(), |_| {}).await;
        let (intake, most) = (
            &core.handles.click_intake,
            limit("Batches that wait for the analytics engine").value(),
        );
        let _waiting = intake.permits.try_acquire_many((most - 1).try_into().unwrap()).unwrap();
        let refusal = async || intake.insert(Vec::new()).await.unwrap_err().to_string();
        assert!(refusal().await.contains("there is none"));
        let _last = intake.permits.try_acquire().unwrap();
        assert!(refusal().await.contains("clicks come faster"));
    }

    #[test]
    fn columns_that_do_not_fit_together_are_refused_and_no_visit_is_in_the_future() {
        let sound = v1::Visits {
            texts: vec![String::new(), "slug".into(), "x".repeat(TARGET_BYTES_MAX)],
            link_domains: vec![0],
            link_slugs: vec![1],
            link_generations: vec![0],
            origins: vec![v1::Origin::default()],
            base_millis: 900,
            times: vec![-400, i64::MAX],
            links: vec![0, 0],
            origin_indexes: vec![0, 0],
            targets: vec![2, 0],
            visitors: vec![0, 5],
            misses: Vec::new(),
        };
        let times = |visits| {
            let mut batch = Batch::default();
            add_visits(&mut batch, visits, Timestamp::from_millis(1000))?;
            Some(Vec::from_iter(batch.visits.iter().flatten().map(|visit| visit.time.millis())))
        };
        assert_eq!(times(sound.clone()), Some(vec![500, 1000]));
        let faults: [fn(&mut v1::Visits); 7] = [
            |visits| visits.links[1] = 1,
            |visits| visits.origin_indexes[1] = 1,
            |visits| visits.targets[1] = 3,
            |visits| visits.visitors.truncate(1),
            |visits| visits.link_domains.clear(),
            |visits| visits.link_slugs[0] = 2,
            |visits| visits.origins[0].referrer = 2,
        ];
        for fault in faults {
            let mut visits = sound.clone();
            fault(&mut visits);
            assert_eq!(times(visits), None);
        }
    }
}
