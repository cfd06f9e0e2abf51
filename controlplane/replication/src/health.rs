//! What a control plane says of itself, in `/readyz` and in its heartbeat.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use atalho_store::{BadRow, Db, Process};
use serde::{Deserialize, Serialize};

use crate::region::MemberState;
use crate::regions::Regions;

/// A heartbeat must stay a small row.
const DAMAGED_ROWS_NAMED_MAX: usize = 20;
const CAUSE_CHARACTERS_MAX: usize = 300;

/// What is wrong with one control plane. All is well if it is empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    /// A sentence each, for an operator.
    pub problems: Vec<String>,
    /// Of each, its table, its two keys, and what is wrong with it.
    pub damaged_rows: Vec<[String; 4]>,
}

/// Tells whether this control plane takes writes, and what is wrong with it.
pub struct HealthCheck {
    db: Db,
    process: Arc<Process>,
    regions: Arc<Regions>,
    /// The store has turned out to hold an older cluster than ours.
    pub(crate) is_superseded: AtomicBool,
}

impl HealthCheck {
    pub(crate) fn new(regions: &Arc<Regions>) -> Arc<Self> {
        Arc::new(Self {
            db: regions.db.clone(),
            process: regions.db.process.clone(),
            regions: regions.clone(),
            is_superseded: AtomicBool::new(false),
        })
    }

    /// None if it takes writes.
    pub fn why_no_writes(&self) -> Option<String> {
        let state = self.regions.ours().membership.state(self.regions.here);
        self.why_region_takes_no_writes(state).or_else(|| {
            self.db
                .is_unavailable()
                .then(|| format!("the store failed: {}", self.db.unavailable_error()))
        })
    }

    /// None if our region takes writes in `state`. It does not ask whether the store is away.
    pub fn why_region_takes_no_writes(&self, state: MemberState) -> Option<String> {
        if self.is_superseded.load(Relaxed) {
            return Some("the store belongs to an older cluster; see the log".into());
        }
        let name = &self.regions.name;
        (state != MemberState::Active)
            .then(|| format!("region {name} is {}, and takes no writes", state.name()))
    }

    pub(crate) fn report(&self) -> Health {
        let failing = self.process.workers.failing().into_iter();
        let failing =
            failing.map(|(task, cause)| format!("cannot {task}: {cause:.CAUSE_CHARACTERS_MAX$}"));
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
}
