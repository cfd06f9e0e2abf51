//! Webhooks, as REST.

use atalho_model::ApiError;
use atalho_protocol::v1;
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use utoipa_axum::routes;

use super::extract::{Body, Optional, Parameters, Segment};
use super::{Answer, Routes, Serving, Who};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_webhook, list_webhooks))
        .routes(routes!(remove_webhook))
        .routes(routes!(enable_webhook))
        .routes(routes!(list_failed_events))
        .routes(routes!(resend_events))
}

/// Post every event from now on to a URL
#[utoipa::path(post, path = "/v1/webhooks", request_body = v1::CreateWebhookRequest,
    responses((status = 201, description = "The webhook, with its secret this once", body = v1::Webhook)))]
async fn create_webhook(
    State(services): Serving,
    Extension(caller): Who,
    Body(request): Body<v1::CreateWebhookRequest>,
) -> Result<(StatusCode, Json<v1::Webhook>), ApiError> {
    Ok((StatusCode::CREATED, Json(services.webhooks.create_webhook(&caller, request).await?)))
}

/// List the webhooks
#[utoipa::path(get, path = "/v1/webhooks",
    responses((status = 200, description = "All of them", body = v1::ListWebhooksResponse)))]
async fn list_webhooks(
    State(services): Serving,
    Extension(caller): Who,
) -> Answer<v1::ListWebhooksResponse> {
    services.webhooks.list_webhooks(&caller, v1::ListWebhooksRequest {}).await.map(Json)
}

/// Remove a webhook, and drop what it is owed
#[utoipa::path(delete, path = "/v1/webhooks/{id}", params(("id" = String, Path)),
    responses((status = 200, description = "The webhook", body = v1::Webhook)))]
async fn remove_webhook(
    State(services): Serving,
    Extension(caller): Who,
    Segment(id): Segment,
) -> Answer<v1::Webhook> {
    services.webhooks.remove_webhook(&caller, v1::RemoveWebhookRequest { id }).await.map(Json)
}

/// Let a webhook that is disabled go on from where it was
#[utoipa::path(post, path = "/v1/webhooks/{id}/enable", params(("id" = String, Path)),
    responses((status = 200, description = "The webhook", body = v1::Webhook)))]
async fn enable_webhook(
    State(services): Serving,
    Extension(caller): Who,
    Segment(id): Segment,
) -> Answer<v1::Webhook> {
    services.webhooks.enable_webhook(&caller, v1::EnableWebhookRequest { id }).await.map(Json)
}

/// List the events that a webhook would not take, oldest first
#[utoipa::path(get, path = "/v1/webhooks/{id}/failures", params(("id" = String, Path), v1::ListFailedEventsRequest),
    responses((status = 200, description = "A page", body = v1::ListFailedEventsResponse)))]
async fn list_failed_events(
    State(services): Serving,
    Extension(caller): Who,
    Segment(id): Segment,
    Parameters(request): Parameters<v1::ListFailedEventsRequest>,
) -> Answer<v1::ListFailedEventsResponse> {
    services
        .webhooks
        .list_failed_events(&caller, v1::ListFailedEventsRequest { id, ..request })
        .await
        .map(Json)
}

/// Post a page of those events again
///
/// Repeat it with each `next_page_token`.
#[utoipa::path(post, path = "/v1/webhooks/{id}/resend", params(("id" = String, Path)), request_body = Option<v1::ResendEventsRequest>,
    responses((status = 200, description = "What became of them", body = v1::ResendEventsResponse)))]
async fn resend_events(
    State(services): Serving,
    Extension(caller): Who,
    Segment(id): Segment,
    Optional(request): Optional<v1::ResendEventsRequest>,
) -> Answer<v1::ResendEventsResponse> {
    services
        .webhooks
        .resend_events(&caller, v1::ResendEventsRequest { id, ..request })
        .await
        .map(Json)
}
