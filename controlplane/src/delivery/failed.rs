//! The events that a webhook would not take. They are set aside, so that later ones need not wait.

use std::sync::Arc;
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_model::{Event, EventKind};
use atalho_outbound::Refusal;
use atalho_replication::Replication;
use atalho_store::{Db, HexKey, Kind, PURGE_AT, Process, Range, StoreError, Stored, Table, Writes};
use serde::{Deserialize, Serialize};

use crate::settings::Settings;

/// For an answer that blames the event, and for any other while the receiver takes other events.
const TRIES_IF_REJECTED: u32 = 3;
const TRIES_IF_SINGLED_OUT: u32 = 8;
/// A receiver that takes nothing is down, and is waited for this long.
const OUTAGE_MAX: Duration = Duration::from_secs(3 * 24 * 60 * 60);

/// What has become of one event so far.
#[derive(Default)]
pub(crate) struct Tries {
    pub(crate) count: u32,
    /// Another event has arrived since its first failure.
    pub(crate) is_singled_out: bool,
}

impl Tries {
    /// Whether to set aside an event of this `age` that has just met `refusal`.
    pub(crate) fn are_over(&self, refusal: &Refusal, age: Duration) -> bool {
        // A receiver whose route or credentials are broken says 401, 403 or 404 to all.
        let is_rejected = matches!(refusal.status, Some(400 | 402 | 406 | 409 | 411..=424));
        (self.count >= TRIES_IF_REJECTED && (is_rejected || age > OUTAGE_MAX))
            || (self.count >= TRIES_IF_SINGLED_OUT
                && self.is_singled_out
                && refusal.status != Some(429))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FailedEventRow {
    pub(crate) webhook_id: String,
    /// The event's time and id.
    pub(crate) place: String,
    pub(crate) event: Event,
    pub(crate) failure: String,
    pub(crate) tries: u32,
    pub(crate) failed_at: Timestamp,
    purge_at: u64,
}

impl Stored for FailedEventRow {
    const TABLE: &'static Table = &Table {
        name: "failed_events",
        writes: Writes::Plain,
        partition: "webhook_id",
        sort: "place",
        fields: &[
            ("event", Kind::Json),
            ("failure", Kind::Text),
            ("tries", Kind::Integer),
            ("failed_at", Kind::Integer),
            (PURGE_AT, Kind::Integer),
        ],
    };
}

/// Sets events aside, and lists them by webhook.
pub(crate) struct FailedEvents {
    db: Db,
    process: Arc<Process>,
    retention: Duration,
    click_retention: Duration,
}

impl FailedEvents {
    pub(crate) fn new(replication: &Replication, settings: &Settings) -> Arc<Self> {
        Arc::new(Self {
            db: replication.db.clone(),
            process: replication.process.clone(),
            retention: settings.audit_retention,
            click_retention: settings.click_event_retention,
        })
    }

    pub(crate) async fn set_aside(
        &self,
        webhook_id: &str,
        event: Event,
        failure: String,
        tries: u32,
    ) -> Result<(), StoreError> {
        let kept_for = if event.kind == EventKind::LinkClicked {
            self.click_retention
        } else {
            self.retention
        };
        let row = FailedEventRow {
            webhook_id: webhook_id.into(),
            place: format!("{}.{}", HexKey(event.at.millis()), event.id),
            purge_at: (self.process.now() + kept_for).seconds_rounded_up(),
            event,
            failure,
            tries,
            failed_at: self.process.now(),
        };
        self.db.put(&[row]).await
    }

    /// Some of a webhook's, and the token of the next.
    pub(crate) async fn page(
        &self,
        webhook_id: &str,
        after: Option<&str>,
        limit: u32,
    ) -> Result<(Vec<FailedEventRow>, Option<String>), StoreError> {
        let range =
            Range { after: after.map(String::from), limit: limit + 1, ..Range::all(webhook_id) };
        let mut rows = self.db.range::<FailedEventRow>(range).await?;
        let has_more = rows.len() > limit as usize;
        rows.truncate(limit as usize);
        let next = rows.last().filter(|_| has_more).map(|last| last.place.clone());
        Ok((rows, next))
    }
}
