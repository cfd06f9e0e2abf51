//! What a control plane says of itself: in `/readyz`, its metrics and its heartbeat.

use std::sync::atomic::Ordering::Relaxed;

use atalho_store::{BadRow, StoreError, TICK};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::instance::{Instance, Job};
use crate::region::State;
use crate::schema::TABLES;

/// A heartbeat must stay a small row.
const DAMAGED_ROWS_NAMED_MAX: usize = 20;
const CAUSE_CHARACTERS_MAX: usize = 300;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Health {
    pub(crate) problems: Vec<String>,
    /// Of each, its table, its two keys, and what is wrong with it.
    pub(crate) damaged_rows: Vec<[String; 4]>,
}

impl Instance {
    /// None if it takes writes.
    pub(crate) fn why_no_writes(&self) -> Option<String> {
        let state = self.regions.ours().membership.state(self.regions.here);
        self.why_region_takes_no_writes(state).or_else(|| {
            self.db.is_away().then(|| format!("the store failed: {}", self.db.absence()))
        })
    }

    pub(crate) fn why_region_takes_no_writes(&self, state: State) -> Option<String> {
        if self.is_stray.load(Relaxed) {
            return Some("the store belongs to an older cluster; see the log".into());
        }
        let name = &self.regions.name;
        (state != State::Active)
            .then(|| format!("region {name} is {}, and takes no writes", state.name()))
    }

    pub(crate) fn health(&self) -> Health {
        let failing = self.process.workers.failing().into_iter();
        let failing =
            failing.map(|(chore, cause)| format!("cannot {chore}: {cause:.CAUSE_CHARACTERS_MAX$}"));
        let problems = self
            .why_no_writes()
            .into_iter()
            .chain(failing)
            .chain(self.process.clock.read().problem());
        let name =
            |BadRow { table, partition, sort, cause }| [table.into(), partition, sort, cause];
        let damaged = self.db.damage.rows().into_iter().take(DAMAGED_ROWS_NAMED_MAX);
        Health { problems: problems.collect(), damaged_rows: damaged.map(name).collect() }
    }

    /// Keeps the metrics that no work of ours would set, since they tell of work that is not done.
    pub(crate) async fn gauge_for_ever(&self) {
        let (metrics, workers) = (&self.metrics, &self.process.workers);
        let mut was_in_doubt = false;
        loop {
            metrics.store_away.set(self.db.is_away().into());
            metrics.damaged_rows.set(self.db.damage.rows().len().cast_signed() as i64);
            for ([chore, cause], count) in workers.take_failures() {
                metrics
                    .worker_failures
                    .get_or_create(&[("worker", chore), ("cause", cause)])
                    .inc_by(count);
            }
            let failing = workers.failing();
            for chore in workers.chores() {
                let is_failing = failing.iter().any(|(other, _)| *other == chore);
                metrics.worker_failing.get_or_create(&[("worker", chore)]).set(is_failing.into());
            }
            let clock = self.process.clock.read();
            metrics.clock_doubt_seconds.set(clock.doubt().as_secs().cast_signed());
            match (clock.problem(), std::mem::replace(&mut was_in_doubt, !clock.doubt().is_zero()))
            {
                (Some(problem), false) => tracing::warn!("{problem}"),
                (None, true) => tracing::info!("the clock is believed again"),
                _ => {}
            }
            self.gauge_regions();
            sleep(TICK).await;
        }
    }

    fn gauge_regions(&self) {
        let (ours, gauges) = (self.regions.ours(), &self.metrics.region_lag_seconds);
        gauges.clear();
        for region in ours.membership.those(|state| state == State::Active) {
            let lag = self.process.now().since(ours.heard(region).at).as_secs();
            let lag = if region == self.regions.here { 0 } else { lag.cast_signed() };
            gauges.get_or_create(&[("of", ours.membership.name(region).into())]).set(lag);
        }
    }

    pub(crate) async fn recheck_damage_for_ever(&self) {
        let round = || self.db.damage.recheck(&*self.db.store);
        self.process.workers.every(5 * TICK, "look at damaged rows", round).await;
    }

    /// Drops the rows whose time is over, by our clock and not by one that may have jumped.
    pub(crate) async fn drop_old_rows_for_ever(&self) {
        let round = async || {
            while self.holds(Job::Steward)
                && self.db.store.purge(TABLES, self.process.earliest_now().millis() / 1000).await?
            {
                sleep(TICK / 20).await;
            }
            Ok::<_, StoreError>(())
        };
        self.process.workers.every(5 * TICK, "drop old rows", round).await;
    }
}
