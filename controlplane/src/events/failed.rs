//! The events that a webhook would not take. They are set aside, so that later ones need not wait,
//! and an admin can send them again.

use std::sync::Arc;
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_model::{
    ApiError, CLICKED, Caller, Code, Event, Role, Series, bad_token, given, page_size,
};
use atalho_outbound::{Refusal, Sink};
use atalho_protocol::v1;
use atalho_store::{Kind, Numeral, PURGE_AT, Range, StoreError, Stored, Table, all};
use serde::{Deserialize, Serialize};

use super::poster::Poster;
use crate::instance::Instance;
use crate::service::Service;

/// For an answer that blames the event, and for any other while the receiver takes other events.
const TRIES_IF_REJECTED: u32 = 3;
const TRIES_IF_SINGLED_OUT: u32 = 8;
/// A receiver that takes nothing is down, and is waited for this long.
const OUTAGE_MAX: Duration = Duration::from_secs(3 * 24 * 60 * 60);
const RESENT_PER_CALL: u32 = 100;

/// What has become of one event so far.
#[derive(Default)]
pub(super) struct Tries {
    pub(super) count: u32,
    /// Another event has arrived since its first failure.
    pub(super) is_singled_out: bool,
}

impl Tries {
    /// Whether to set aside an event of this `age` that has just met `refusal`.
    pub(super) fn are_over(&self, refusal: &Refusal, age: Duration) -> bool {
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
    webhook_id: String,
    /// The event's time and id.
    place: String,
    event: Event,
    failure: String,
    tries: u32,
    failed_at: Timestamp,
    purge_at: u64,
}

impl Stored for FailedEventRow {
    const TABLE: &'static Table = &Table {
        name: "failed_events",
        conditional: false,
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

impl Instance {
    pub(super) async fn set_aside(
        &self,
        webhook_id: &str,
        event: Event,
        failure: String,
        tries: u32,
    ) -> Result<(), StoreError> {
        let row = FailedEventRow {
            webhook_id: webhook_id.into(),
            place: format!("{}.{}", Numeral(event.at.millis()), event.id),
            purge_at: self.purge_at(if event.kind == CLICKED {
                Series::Clicks
            } else {
                Series::Changes
            }),
            event,
            failure,
            tries,
            failed_at: self.process.now(),
        };
        self.db.put(&[row]).await
    }

    /// Some of a webhook's, and the token of the next.
    pub(super) async fn failed_events(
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

impl Service {
    pub(crate) async fn list_failed_events(
        &self,
        caller: &Caller,
        request: v1::ListFailedEventsRequest,
    ) -> Result<v1::ListFailedEventsResponse, ApiError> {
        self.call("list_failed_events", caller, Role::Admin, async {
            let (size, after) = (page_size(request.page_size)?, place(&request.page_token)?);
            self.find_webhook(&request.id).await?;
            let (rows, next_page_token) =
                self.instance.failed_events(&request.id, after, size).await?;
            Ok(v1::ListFailedEventsResponse {
                events: self.present_failed(rows).await?,
                next_page_token,
            })
        })
        .await
    }

    pub(crate) async fn resend_events(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::ResendEventsRequest,
    ) -> Result<v1::ResendEventsResponse, ApiError> {
        self.call("resend_events", caller, Role::Admin, async {
            let (instance, webhook) = (&self.instance, self.find_webhook(&request.id).await?);
            if let Some(cause) = webhook.why_disabled(instance.cluster.fork_id()) {
                return Err(Code::Conflict.because(format_args!(
                    "the webhook is disabled, since {cause}: enable it first"
                )));
            }
            let (rows, next_page_token) = self.to_resend(&request).await?;
            let mut left =
                self.cloud_events(Vec::from_iter(rows.iter().map(|row| row.event.clone()))).await?;
            let refusals = Poster::new(webhook, instance.process.clone())
                .deliver(&mut left)
                .await
                .err()
                .unwrap_or_default();
            let (mut failed, delivered): (Vec<_>, Vec<_>) =
                rows.into_iter().partition(|row| left.iter().any(|event| event.id == row.event.id));
            all(delivered
                .iter()
                .map(|row| instance.db.delete::<FailedEventRow>(&row.webhook_id, &row.place)))
            .await?;
            for row in &mut failed {
                if let Some(last) = refusals
                    .iter()
                    .find(|last| last.event_id.as_ref().is_none_or(|id| *id == row.event.id))
                {
                    (row.failure, row.tries, row.failed_at) =
                        (last.refusal.cause.clone(), row.tries + 1, instance.process.now());
                    instance.db.put(std::slice::from_ref(row)).await?;
                }
            }
            let delivered = delivered.len().try_into().unwrap_or(u32::MAX);
            Ok(v1::ResendEventsResponse {
                delivered,
                failed: self.present_failed(failed).await?,
                next_page_token,
            })
        })
        .await
    }

    async fn to_resend(
        &self,
        request: &v1::ResendEventsRequest,
    ) -> Result<(Vec<FailedEventRow>, Option<String>), ApiError> {
        let mut after = place(&request.page_token)?.map(String::from);
        loop {
            let (mut rows, next) =
                self.instance.failed_events(&request.id, after.as_deref(), RESENT_PER_CALL).await?;
            let Some(wanted) = given(&request.event_id) else { return Ok((rows, next)) };
            rows.retain(|row| row.event.id == wanted);
            if !rows.is_empty() {
                return Ok((rows, None));
            }
            after = Some(next.ok_or_else(|| {
                Code::NotFound.because("no event with that id has been set aside")
            })?);
        }
    }

    async fn present_failed(
        &self,
        rows: Vec<FailedEventRow>,
    ) -> Result<Vec<v1::FailedEvent>, StoreError> {
        let events =
            self.cloud_events(Vec::from_iter(rows.iter().map(|row| row.event.clone()))).await?;
        let present = |(row, event): (FailedEventRow, _)| v1::FailedEvent {
            event: Some(event),
            failure: row.failure,
            tries: row.tries,
            failed_at: row.failed_at.to_string(),
        };
        Ok(rows.into_iter().zip(events).map(present).collect())
    }
}

fn place(token: &Option<String>) -> Result<Option<&str>, ApiError> {
    match given(token) {
        Some(text) if text.len() > 256 || !text.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Err(bad_token())
        }
        token => Ok(token),
    }
}
