//! Regions and status, as REST.

use atalho_protocol::v1;
use axum::extract::State;
use axum::{Extension, Json};
use utoipa_axum::routes;

use super::extract::{Body, Parameters, Segment};
use super::{Answer, Routes, Serving, Who};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_status))
        .routes(routes!(forget_node))
        .routes(routes!(remove_damaged_row))
        .routes(routes!(list_regions, add_region))
        .routes(routes!(remove_regions))
}

/// Show every region, control plane and node, with its lag
#[utoipa::path(get, path = "/v1/status",
    responses((status = 200, description = "What this control plane knows", body = v1::ClusterStatus)))]
async fn get_status(State(services): Serving, Extension(caller): Who) -> Answer<v1::ClusterStatus> {
    services.status.status(&caller, v1::GetStatusRequest {}).await.map(Json)
}

/// Take a node that will not be back out of the status
#[utoipa::path(delete, path = "/v1/nodes/{id}", params(("id" = String, Path)),
    responses((status = 200, description = "The node", body = v1::NodeStatus)))]
async fn forget_node(
    State(services): Serving,
    Extension(caller): Who,
    Segment(id): Segment,
) -> Answer<v1::NodeStatus> {
    services.status.forget_node(&caller, v1::ForgetNodeRequest { id }).await.map(Json)
}

/// Delete a row of the store that the status shows as damaged
#[utoipa::path(delete, path = "/v1/damaged-rows", params(v1::RowKey),
    responses((status = 200, description = "The row's name", body = v1::DamagedRow)))]
async fn remove_damaged_row(
    State(services): Serving,
    Extension(caller): Who,
    Parameters(key): Parameters<v1::RowKey>,
) -> Answer<v1::DamagedRow> {
    services.status.remove_damaged_row(&caller, key).await.map(Json)
}

/// List the regions
#[utoipa::path(get, path = "/v1/regions",
    responses((status = 200, description = "The regions", body = v1::ListRegionsResponse)))]
async fn list_regions(
    State(services): Serving,
    Extension(caller): Who,
) -> Answer<v1::ListRegionsResponse> {
    services.region_service.list_regions(&caller, v1::ListRegionsRequest {}).await.map(Json)
}

/// Add a region
///
/// It becomes active when its first control plane has started.
#[utoipa::path(post, path = "/v1/regions", request_body = v1::AddRegionRequest,
    responses((status = 200, description = "The regions", body = v1::ListRegionsResponse)))]
async fn add_region(
    State(services): Serving,
    Extension(caller): Who,
    Body(request): Body<v1::AddRegionRequest>,
) -> Answer<v1::ListRegionsResponse> {
    services.region_service.add_region(&caller, request).await.map(Json)
}

/// Remove regions
#[utoipa::path(post, path = "/v1/regions:remove", request_body = v1::RemoveRegionsRequest,
    responses((status = 200, description = "The regions", body = v1::ListRegionsResponse)))]
async fn remove_regions(
    State(services): Serving,
    Extension(caller): Who,
    Body(request): Body<v1::RemoveRegionsRequest>,
) -> Answer<v1::ListRegionsResponse> {
    services.region_service.remove_regions(&caller, request).await.map(Json)
}
