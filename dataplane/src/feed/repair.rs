//! Fetching shards: all of them at first, and later those that are damaged or have drifted.

use std::convert::Infallible;
use std::time::Duration;

use atalho_protocol::v1;
use atalho_snapshot::{Cursor, Delta, Error, Replica, ShardRange};
use futures_util::{TryStreamExt, stream};
use tokio::time::{Instant, sleep};

use super::{ANSWER_TIMEOUT, Failure, Upstream, within};

/// How soon damage is noticed.
const LOOK_EVERY: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(2);
/// Long enough to wait for a turn behind other nodes.
const STALL: Duration = Duration::from_secs(120);
/// One shard is installed while the next arrives. Each is held in memory.
const FETCHES_MAX: usize = 2;
/// Twice the most that a control plane sends.
const SHARD_BYTES_MAX: usize = 512 << 20;

impl Upstream {
    /// Watches over the shards for as long as the feed is followed.
    pub(super) async fn repair(&self) -> Infallible {
        let (mut compared_at, mut next_slot) = (Instant::now(), 0);
        loop {
            sleep(LOOK_EVERY).await;
            let outcome = if self.replica.stats().unavailable_shards > 0 {
                async { self.fetch_lacking(&self.describe().await?).await }.await
            } else if compared_at.elapsed() >= self.compare_every {
                (compared_at, next_slot) = (Instant::now(), next_slot + 1);
                self.compare(next_slot).await.and(self.fetch_rules(false).await)
            } else {
                continue;
            };
            if let Err(failure) = outcome {
                tracing::warn!("cannot check or fetch a shard from {}: {failure}", self.url);
                sleep(RETRY).await;
            }
        }
    }

    /// Brings every range to where the log can take over. A range that is there already, from an
    /// attempt that was cut short, is not asked for again.
    pub(super) async fn fetch_lacking(&self, catalog: &v1::Catalog) -> Result<(), Failure> {
        let ranges = catalog.ranges.iter().map(|&number| ShardRange::try_from(number));
        let mut ranges = ranges.collect::<Result<Vec<_>, _>>().map_err(Failure::Other)?;
        if !ShardRange::tile(ranges.iter().copied()) {
            return Err(Failure::Other("it is still building its own replica"));
        }
        let (view, floor) = (self.replica.view(), Cursor::from(catalog.floor.clone()));
        ranges.retain(|&range| catalog.ahead || !view.holds(range, &floor));
        drop(view);
        if catalog.ahead {
            tracing::warn!("this node has changes that the store does not, and will drop them");
        }
        if !ranges.is_empty() {
            tracing::info!(
                "fetching {} of {} shards from {}",
                ranges.len(),
                catalog.ranges.len(),
                self.url
            );
        }
        let ranges = stream::iter(ranges.into_iter().map(Ok));
        ranges
            .try_for_each_concurrent(FETCHES_MAX, |range| self.fetch(range, catalog.ahead))
            .await?;
        if catalog.ahead { self.off_thread(Replica::rewind).await } else { Ok(()) }
    }

    async fn fetch(&self, range: ShardRange, rewinding: bool) -> Result<(), Failure> {
        let asked_at = self.replica.view();
        let view = asked_at.clone();
        let digest = self.off_thread(move |_| Ok(view.digest(range).ok())).await?;
        let at_least = if rewinding { Cursor::default() } else { asked_at.cursor().clone() };
        let request = v1::FetchShardRequest {
            range: range.into(),
            cursor: (&at_least).into(),
            digest: digest.map(|d| d.0),
        };
        let mut pieces =
            within(STALL, self.client.clone().fetch_shard(request)).await?.into_inner();

        let first =
            within(STALL, pieces.message()).await?.ok_or(Failure::Other("it sent no shard"))?;
        let cursor = Cursor::from(first.cursor);
        if first.same {
            return self.off_thread(move |replica| replica.confirm(range, &cursor)).await;
        }
        let mut file = Vec::new();
        while let Some(piece) = within(STALL, pieces.message()).await? {
            file.extend_from_slice(&piece.data);
            if file.len() > SHARD_BYTES_MAX {
                return Err(Error::TooLarge(range).into());
            }
        }
        self.off_thread(move |replica| replica.install(range, &file, &cursor, &asked_at)).await?;
        self.counters.fetched_shards.add(1);
        Ok(())
    }

    /// Merges the control plane's rules into ours or, when `rewinding`, takes them instead.
    pub(super) async fn fetch_rules(&self, rewinding: bool) -> Result<(), Failure> {
        let view = self.replica.view();
        let request =
            v1::FetchRulesRequest { cursor: view.cursor().into(), digest: view.rules().digest() };
        drop(view);
        let mut pieces =
            within(ANSWER_TIMEOUT, self.client.clone().fetch_rules(request)).await?.into_inner();
        let mut deltas = Vec::new();
        while let Some(piece) = within(self.silence, pieces.message()).await? {
            deltas.push(Delta::decode(&piece.delta)?);
        }
        if rewinding && !deltas.is_empty() {
            let rules = deltas.into_iter().flat_map(|delta| delta.rules).collect();
            return self.off_thread(move |replica| replica.install_rules(&rules)).await;
        }
        self.off_thread(|replica| replica.apply(deltas)).await
    }

    /// Holds one shard's digest against the control plane's at the same cursor.
    async fn compare(&self, slot: usize) -> Result<(), Failure> {
        /// A digest costs a read for each link in the overlay. With more, it waits for compaction.
        const UNFOLDED_LINKS_MAX: u64 = 50_000;
        let view = self.replica.view();
        if self.replica.stats().overlay_links > UNFOLDED_LINKS_MAX * view.slots().len() as u64 {
            return Ok(());
        }
        let range = view.slots()[slot % view.slots().len()].range();
        let request = v1::DigestShardRequest { range: range.into(), cursor: view.cursor().into() };
        let Some(theirs) =
            within(STALL, self.client.clone().digest_shard(request)).await?.into_inner().digest
        else {
            return Ok(());
        };
        if self.off_thread(move |_| view.digest(range)).await?.0 == theirs {
            return Ok(());
        }
        tracing::warn!("shard {range} differs from the control plane's, and will be fetched again");
        self.counters.drifted_shards.add(1);
        self.fetch(range, false).await
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Replica) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Failure> {
        let replica = self.replica.clone();
        let done = tokio::task::spawn_blocking(move || work(&replica)).await;
        Ok(done.map_err(|_| Failure::Other("the node is stopping"))??)
    }
}
