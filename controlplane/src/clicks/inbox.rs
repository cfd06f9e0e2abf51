//! Clicks that a region has accepted and not yet added up, and the receipts of those that it has.

use std::sync::Arc;
use std::time::Duration;

use atalho_link::{Country, DomainId, Key, OTHER, REFERRER_BYTES_MAX, RegionId, Timestamp};
use atalho_model::{ApiError, Code, InField, short_id};
use atalho_protocol::v1;
use atalho_protocol::v1::Visit;
use atalho_replication::{Cluster, Replication};
use atalho_store::{
    Db, Kind, PURGE_AT, Process, Queue, Range, StoreError, Stored, Table, try_join_bounded,
};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::days::Counted;
use crate::metrics::Metrics;

/// With the longest slugs and referrers, a piece is 260 KB. An edge's log is known again by its
/// pieces, so this number is part of the store's format.
pub(crate) const PIECE_TALLIES: usize = 400;
const BATCH_TALLIES_MAX: usize = 200_000;
const ID_BYTES_MAX: usize = 64;
/// A node that died with a batch in flight must be back within this time, or it may count twice.
const BATCH_REMEMBERED: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// With an older piece waiting, no more are taken, and nodes keep theirs.
const BACKLOG_MAX: Duration = Duration::from_secs(10 * 60);

/// A link, an hour, a kind of visit by its name, a country, a referrer and a count.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tally(
    pub(crate) Counted,
    pub(crate) u32,
    pub(crate) String,
    pub(crate) String,
    pub(crate) String,
    pub(crate) u64,
);

impl Tally {
    /// Keeps what is sound of it. A clock that is ahead puts no click in the future.
    pub(crate) fn check(tally: v1::Tally, now: Timestamp) -> Option<Self> {
        let (visit, slug) = (Visit::try_from(tally.visit).ok()?, tally.slug.parse().ok()?);
        let link =
            Counted(short_id(&Key { domain: DomainId(tally.domain), slug }), tally.generation);
        let country =
            Country::parse(tally.country.as_bytes()).map(|country| country.as_str().into());
        let is_plain = tally.referrer.len() <= REFERRER_BYTES_MAX
            && tally
                .referrer
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        let referrer = if is_plain { tally.referrer } else { OTHER.into() };
        let (country, referrer) = if visit.is_click() {
            (country.unwrap_or_default(), referrer)
        } else {
            Default::default()
        };
        Some(Self(
            link,
            tally.hour.min(now.hour()),
            visit.name().into(),
            country,
            referrer,
            tally.count,
        ))
    }
}

/// Part of a batch or a log. If the same id comes again, only the tallies past those taken count.
#[derive(Serialize, Deserialize)]
pub(crate) struct Piece {
    pub(crate) id: String,
    /// None keeps the place of one that counts for nothing.
    pub(crate) tallies: Vec<Option<Tally>>,
    pub(crate) remembered_until: Timestamp,
}

impl Piece {
    pub(crate) fn queue(db: &Db, region: RegionId) -> Queue<Self> {
        Queue::new(db, format_args!("clicks/{}", region.0)).one_per_batch()
    }
}

/// How many tallies of a piece one region has taken.
#[derive(Serialize, Deserialize)]
pub(crate) struct Receipt {
    piece: String,
    /// The region and the count, so that a worker who is late lowers no receipt.
    claim: String,
    taken: usize,
    purge_at: u64,
}

impl Stored for Receipt {
    const TABLE: &'static Table = &Table {
        name: "click_receipts",
        conditional: false,
        partition: "piece",
        sort: "claim",
        fields: &[("taken", Kind::Integer), (PURGE_AT, Kind::Integer)],
    };
}

impl Receipt {
    pub(crate) fn new(piece: &Piece, region: RegionId) -> Self {
        let purge_at = piece.remembered_until.seconds_rounded_up();
        Self {
            piece: piece.id.clone(),
            claim: format!("{}/{}", region.0, piece.tallies.len()),
            taken: piece.tallies.len(),
            purge_at,
        }
    }

    /// By any region, as far as the store has told us.
    pub(crate) async fn taken(db: &Db, piece: &str) -> Result<usize, StoreError> {
        Ok(db
            .range::<Self>(Range::all(piece))
            .await?
            .iter()
            .map(|receipt| receipt.taken)
            .max()
            .unwrap_or(0))
    }
}

/// Checks batches of clicks, and queues them for the aggregator.
pub(crate) struct Inbox {
    db: Db,
    process: Arc<Process>,
    cluster: Arc<Cluster>,
    metrics: Arc<Metrics>,
    /// Our own region's, which lives as long as the process so that its partitions stay short.
    queue: Queue<Piece>,
}

impl Inbox {
    pub(crate) fn new(replication: &Replication, metrics: &Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self {
            db: replication.db.clone(),
            process: replication.process.clone(),
            cluster: replication.cluster.clone(),
            metrics: metrics.clone(),
            queue: Piece::queue(&replication.db, replication.regions.here),
        })
    }

    pub(crate) async fn accept_batch(&self, batch: v1::ClickBatch) -> Result<(), ApiError> {
        if batch.cluster != self.cluster.identity().cluster {
            return Err(Code::Conflict.because("the node belongs to another cluster"));
        } else if !(1..=ID_BYTES_MAX).contains(&batch.id.len())
            || !batch.id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        {
            return Err(ApiError::invalid(
                "id",
                format_args!("expected 1 to {ID_BYTES_MAX} letters and digits"),
            ));
        }
        let (now, mut rest, mut tallies) = (self.process.now(), batch.tallies, Vec::new());
        while !rest.is_empty() {
            tallies.push(Tally::check(
                v1::Tally::decode_length_delimited(&mut rest).in_field("tallies")?,
                now,
            ));
            if tallies.len() > BATCH_TALLIES_MAX {
                return Err(ApiError::invalid(
                    "tallies",
                    format_args!("there are over {BATCH_TALLIES_MAX}"),
                ));
            }
        }
        let piece = |(index, tallies): (usize, &[_])| Piece {
            id: format!("{}/{index}", batch.id),
            tallies: tallies.into(),
            remembered_until: now + BATCH_REMEMBERED,
        };
        self.accept(tallies.chunks(PIECE_TALLIES).enumerate().map(piece).collect()).await
    }

    pub(crate) async fn accept(&self, pieces: Vec<Piece>) -> Result<(), ApiError> {
        if !self.queue.due(self.process.earliest_now() - BACKLOG_MAX, 1).await?.is_empty() {
            self.metrics.overflow("clicks");
            return Err(Code::Unavailable.because("clicks come faster than they are added up"));
        }
        let pieces = pieces.into_iter().filter_map(|mut piece| {
            // The last line of a log may be half written.
            piece.tallies.truncate(piece.tallies.iter().rposition(Option::is_some)? + 1);
            Some(async {
                // A growing log is sent whole each time, and most of it has been counted.
                match Receipt::taken(&self.db, &piece.id).await? < piece.tallies.len() {
                    true => self.queue.push(vec![(Timestamp::ZERO, piece)]).await,
                    false => Ok(()),
                }
            })
        });
        try_join_bounded(pieces).await?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use atalho_limits::limit;
    use parking_lot::Mutex;
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;

    #[tokio::test]
    async fn no_clicks_are_taken_while_the_worker_is_far_behind() {
        let start = Timestamp::now();
        let clock = Arc::new(Mutex::new(start));
        let reading = clock.clone();
        let process = Process::new(move || *reading.lock(), StdRng::seed_from_u64(1));
        // The fixture does not start the worker, so nothing is ever added up.
        let (core, _folder) = crate::fixture::start(process, |_| {}).await;
        core.handles.replication.process.clock.resume(None, Duration::ZERO);
        let accept_after = async |wait: Duration| {
            *clock.lock() = start + wait;
            let tally = v1::Tally { slug: "a".into(), count: 1, ..Default::default() };
            let tallies = vec![Tally::check(tally, start)];
            let piece = Piece { id: "p".into(), tallies, remembered_until: Timestamp::MAX };
            core.handles.inbox.accept(vec![piece]).await.map_err(|refusal| refusal.code)
        };
        let longest = limit("Wait to be added up").duration();
        assert_eq!(accept_after(Duration::ZERO).await, Ok(()));
        assert_eq!(accept_after(longest - Duration::from_millis(1)).await, Ok(()));
        assert_eq!(accept_after(longest).await, Err(Code::Unavailable));
    }
}
