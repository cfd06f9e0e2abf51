//! The end of a link's life: a warning, expiry, grace, a tombstone, cool-down, and reuse.
//!
//! Each version of a link that is logged schedules its next step. A step is taken only if
//! that version is still the latest, so nothing ever has to be cancelled.

use std::time::Duration;

use atalho_link::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::EventKind;
use crate::record::{Record, short_id};

const WARNING: Duration = Duration::from_secs(24 * 60 * 60);

/// How long a link that has ended stays in each phase.
#[derive(Clone, Copy, Debug)]
pub struct Lifetimes {
    /// How long an expired or deleted link can be revived.
    pub grace: Duration,
    /// How long after that its slug stays its owner's.
    pub cooldown: Duration,
}

/// The steps at the end of a link's life, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LifecycleStep {
    /// An event says that it expires within a day.
    Warn,
    /// Nodes see to this by their own clocks, so it is only recorded. Grace begins.
    Expire,
    /// Grace ends, the target is forgotten, and cool-down begins.
    #[serde(rename = "bury")]
    Tombstone,
    /// Cool-down ends, and a token goes into the pool.
    Release,
}

impl LifecycleStep {
    /// When it falls due for `record`, if ever.
    pub fn time(self, record: &Record, lifetimes: Lifetimes) -> Option<Timestamp> {
        // A link that is paused does not expire.
        let expiry =
            record.link.behaviour.expires_at.filter(|_| !record.link.options.clauses().paused());
        let end = record.ended_at(Timestamp::MAX);
        match self {
            Self::Warn => Some(expiry? - WARNING),
            Self::Expire => expiry,
            Self::Tombstone => Some(end? + lifetimes.grace),
            Self::Release => Some(end? + lifetimes.grace + lifetimes.cooldown),
        }
    }

    /// The kind of event that tells of it.
    pub fn event(self) -> EventKind {
        match self {
            Self::Warn => EventKind::LinkExpiring,
            Self::Expire => EventKind::LinkExpired,
            Self::Tombstone => EventKind::LinkGraceEnded,
            Self::Release => EventKind::LinkReclaimed,
        }
    }
}

/// A link's `short_id`, the request id of one of its versions, that version's next step, and when
/// that is due.
#[derive(Clone, Serialize, Deserialize)]
pub struct LifecycleTask(pub String, pub String, pub LifecycleStep, pub Timestamp);

impl LifecycleTask {
    /// The first step for a version that has just been written. One that has `set_expiry` is warned
    /// of even if that is less than a day away.
    pub fn first(
        record: &Record,
        set_expiry: bool,
        lifetimes: Lifetimes,
    ) -> Option<(Timestamp, Self)> {
        let behaviour = &record.link.behaviour;
        let is_ahead = |step: LifecycleStep| {
            step.time(record, lifetimes) > Some(record.link.version.changed_at())
        };
        let step = if behaviour.withdrawn {
            return None;
        } else if behaviour.tombstone {
            LifecycleStep::Release
        } else if behaviour.deleted || !(is_ahead(LifecycleStep::Expire) || set_expiry) {
            LifecycleStep::Tombstone
        } else if set_expiry || is_ahead(LifecycleStep::Warn) {
            LifecycleStep::Warn
        } else {
            LifecycleStep::Expire
        };
        Self::new(record, step, lifetimes)
    }

    /// The task for `step`, and when it is due. None if it never is.
    pub fn new(
        record: &Record,
        step: LifecycleStep,
        lifetimes: Lifetimes,
    ) -> Option<(Timestamp, Self)> {
        let at = step.time(record, lifetimes)?;
        Some((at, Self(short_id(&record.link.key), record.request_id.clone(), step, at)))
    }
}

/// Where a link that nothing blocks stands at `now`, if its end is near or past.
pub fn phase(record: &Record, lifetimes: Lifetimes, now: Timestamp) -> Option<&'static str> {
    let is_past = |step: LifecycleStep| step.time(record, lifetimes).is_some_and(|at| at <= now);
    if record.ended_at(now).is_none() {
        (is_past(LifecycleStep::Warn) && !is_past(LifecycleStep::Expire)).then_some("expiring")
    } else if !is_past(LifecycleStep::Tombstone) && !record.link.behaviour.tombstone {
        Some("grace")
    } else {
        Some(if is_past(LifecycleStep::Release) { "reusable" } else { "cooldown" })
    }
}
