//! Blocks and the audit trail, as REST.

use atalho_protocol::v1;
use axum::extract::State;
use axum::{Extension, Json};
use utoipa_axum::routes;

use super::extract::{Parameters, Segment, Why};
use super::{Answer, Routes, Serving, Who};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(block_host))
        .routes(routes!(unblock_host))
        .routes(routes!(block_owner))
        .routes(routes!(unblock_owner))
        .routes(routes!(list_blocks))
        .routes(routes!(list_events))
}

/// Stop every link to a host and its subdomains
#[utoipa::path(post, path = "/v1/hosts/{host}/block", params(("host" = String, Path)), request_body = Option<Why>,
    responses((status = 200, description = "The block", body = v1::Block)))]
async fn block_host(
    State(services): Serving,
    Extension(caller): Who,
    Segment(name): Segment,
    Why { reason }: Why,
) -> Answer<v1::Block> {
    services.moderation.block_host(&caller, v1::BlockRequest { name, reason }).await.map(Json)
}

/// Lift the block of a host
#[utoipa::path(post, path = "/v1/hosts/{host}/unblock", params(("host" = String, Path)), request_body = Option<Why>,
    responses((status = 200, description = "The block", body = v1::Block)))]
async fn unblock_host(
    State(services): Serving,
    Extension(caller): Who,
    Segment(name): Segment,
    Why { reason }: Why,
) -> Answer<v1::Block> {
    services.moderation.unblock_host(&caller, v1::BlockRequest { name, reason }).await.map(Json)
}

/// Stop every link of an owner, and its writes
#[utoipa::path(post, path = "/v1/owners/{owner}/block", params(("owner" = String, Path)), request_body = Option<Why>,
    responses((status = 200, description = "The block", body = v1::Block)))]
async fn block_owner(
    State(services): Serving,
    Extension(caller): Who,
    Segment(name): Segment,
    Why { reason }: Why,
) -> Answer<v1::Block> {
    services.moderation.block_owner(&caller, v1::BlockRequest { name, reason }).await.map(Json)
}

/// Lift the block of an owner
#[utoipa::path(post, path = "/v1/owners/{owner}/unblock", params(("owner" = String, Path)), request_body = Option<Why>,
    responses((status = 200, description = "The block", body = v1::Block)))]
async fn unblock_owner(
    State(services): Serving,
    Extension(caller): Who,
    Segment(name): Segment,
    Why { reason }: Why,
) -> Answer<v1::Block> {
    services.moderation.unblock_owner(&caller, v1::BlockRequest { name, reason }).await.map(Json)
}

/// List the blocked hosts and owners
#[utoipa::path(get, path = "/v1/blocks", params(v1::ListBlocksRequest),
    responses((status = 200, description = "A page", body = v1::ListBlocksResponse)))]
async fn list_blocks(
    State(services): Serving,
    Extension(caller): Who,
    Parameters(request): Parameters<v1::ListBlocksRequest>,
) -> Answer<v1::ListBlocksResponse> {
    services.moderation.list_blocks(&caller, request).await.map(Json)
}

/// List who changed what, newest first
#[utoipa::path(get, path = "/v1/audit", params(v1::ListEventsRequest),
    responses((status = 200, description = "A page", body = v1::ListEventsResponse)))]
async fn list_events(
    State(services): Serving,
    Extension(caller): Who,
    Parameters(request): Parameters<v1::ListEventsRequest>,
) -> Answer<v1::ListEventsResponse> {
    services.audit.list_events(&caller, request).await.map(Json)
}
