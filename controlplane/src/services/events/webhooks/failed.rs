//! Listing the events that a webhook would not take, and sending them again.

use std::sync::Arc;

use atalho_model::{ApiError, Caller, Code, Role, bad_token, given, page_size};
use atalho_outbound::Sink;
use atalho_protocol::v1;
use atalho_store::{StoreError, try_join_bounded};

use super::Webhooks;
use crate::delivery::{FailedEventRow, WebhookSink};

const RESENT_PER_CALL: u32 = 100;

impl Webhooks {
    pub(crate) async fn list_failed_events(
        &self,
        caller: &Caller,
        request: v1::ListFailedEventsRequest,
    ) -> Result<v1::ListFailedEventsResponse, ApiError> {
        self.calls
            .run("list_failed_events", caller, Role::Admin, async {
                let (size, after) =
                    (page_size(request.page_size)?, check_page_token(&request.page_token)?);
                self.find_webhook(&request.id).await?;
                let (rows, next_page_token) =
                    self.failed_events.page(&request.id, after, size).await?;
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
        self.calls
            .run("resend_events", caller, Role::Admin, async {
                let webhook = self.find_webhook(&request.id).await?;
                if let Some(cause) = webhook.why_disabled(self.cluster.fork_id()) {
                    return Err(Code::Conflict.because(format_args!(
                        "the webhook is disabled, since {cause}: enable it first"
                    )));
                }
                let (rows, next_page_token) = self.to_resend(&request).await?;
                let mut left = self
                    .event_reader
                    .cloud_events(Vec::from_iter(rows.iter().map(|row| row.event.clone())))
                    .await?;
                let refusals = WebhookSink::new(webhook, self.process.clone())
                    .deliver(&mut left)
                    .await
                    .err()
                    .unwrap_or_default();
                let (mut failed, delivered): (Vec<_>, Vec<_>) = rows
                    .into_iter()
                    .partition(|row| left.iter().any(|event| event.id == row.event.id));
                try_join_bounded(
                    delivered
                        .iter()
                        .map(|row| self.db.delete::<FailedEventRow>(&row.webhook_id, &row.place)),
                )
                .await?;
                for row in &mut failed {
                    if let Some(last) = refusals
                        .iter()
                        .find(|last| last.event_id.as_ref().is_none_or(|id| *id == row.event.id))
                    {
                        (row.failure, row.tries, row.failed_at) =
                            (last.refusal.cause.clone(), row.tries + 1, self.process.now());
                        self.db.put(std::slice::from_ref(row)).await?;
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
        let mut after = check_page_token(&request.page_token)?.map(String::from);
        loop {
            let (mut rows, next) =
                self.failed_events.page(&request.id, after.as_deref(), RESENT_PER_CALL).await?;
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
        let events = self
            .event_reader
            .cloud_events(Vec::from_iter(rows.iter().map(|row| row.event.clone())))
            .await?;
        let present = |(row, event): (FailedEventRow, _)| v1::FailedEvent {
            event: Some(event),
            failure: row.failure,
            tries: row.tries,
            failed_at: row.failed_at.to_string(),
        };
        Ok(rows.into_iter().zip(events).map(present).collect())
    }
}

fn check_page_token(token: &Option<String>) -> Result<Option<&str>, ApiError> {
    match given(token) {
        Some(text) if text.len() > 256 || !text.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Err(bad_token())
        }
        token => Ok(token),
    }
}
