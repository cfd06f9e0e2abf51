//! Webhooks, as REST.

use atalho_protocol::v1;
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use utoipa_axum::routes;

use super::extract::{Body, Segment};
use super::{Answer, Routes, Serving, Who};
use crate::error::ApiError;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(create_webhook, list_webhooks)).routes(routes!(remove_webhook))
}

/// Post every event from now on to a URL
#[utoipa::path(post, path = "/v1/webhooks", request_body = v1::CreateWebhookRequest,
    responses((status = 201, description = "The webhook, with its secret this once", body = v1::Webhook)))]
async fn create_webhook(
    State(service): Serving,
    Extension(caller): Who,
    Body(request): Body<v1::CreateWebhookRequest>,
) -> Result<(StatusCode, Json<v1::Webhook>), ApiError> {
    Ok((StatusCode::CREATED, Json(service.create_webhook(&caller, request).await?)))
}

/// List the webhooks
#[utoipa::path(get, path = "/v1/webhooks",
    responses((status = 200, description = "All of them", body = v1::ListWebhooksResponse)))]
async fn list_webhooks(
    State(service): Serving,
    Extension(caller): Who,
) -> Answer<v1::ListWebhooksResponse> {
    service.list_webhooks(&caller, v1::ListWebhooksRequest {}).await.map(Json)
}

/// Remove a webhook, and drop what it is owed
#[utoipa::path(delete, path = "/v1/webhooks/{id}", params(("id" = String, Path)),
    responses((status = 200, description = "The webhook", body = v1::Webhook)))]
async fn remove_webhook(
    State(service): Serving,
    Extension(caller): Who,
    Segment(id): Segment,
) -> Answer<v1::Webhook> {
    service.remove_webhook(&caller, v1::RemoveWebhookRequest { id }).await.map(Json)
}
