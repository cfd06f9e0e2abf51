//! Regions and status, as REST.

use atalho_protocol::v1;
use axum::extract::State;
use axum::{Extension, Json};
use utoipa_axum::routes;

use super::extract::Body;
use super::{Answer, Routes, Serving, Who};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_status))
        .routes(routes!(list_regions, add_region))
        .routes(routes!(remove_regions))
}

/// Show every region, control plane and node, with its lag
#[utoipa::path(get, path = "/v1/status",
    responses((status = 200, description = "What this control plane knows", body = v1::ClusterStatus)))]
async fn get_status(State(service): Serving, Extension(caller): Who) -> Answer<v1::ClusterStatus> {
    service.status(&caller, v1::GetStatusRequest {}).await.map(Json)
}

/// List the regions
#[utoipa::path(get, path = "/v1/regions",
    responses((status = 200, description = "The regions", body = v1::ListRegionsResponse)))]
async fn list_regions(
    State(service): Serving,
    Extension(caller): Who,
) -> Answer<v1::ListRegionsResponse> {
    service.list_regions(&caller, v1::ListRegionsRequest {}).await.map(Json)
}

/// Add a region
///
/// It becomes active when its first control plane has started.
#[utoipa::path(post, path = "/v1/regions", request_body = v1::AddRegionRequest,
    responses((status = 200, description = "The regions", body = v1::ListRegionsResponse)))]
async fn add_region(
    State(service): Serving,
    Extension(caller): Who,
    Body(request): Body<v1::AddRegionRequest>,
) -> Answer<v1::ListRegionsResponse> {
    service.add_region(&caller, request).await.map(Json)
}

/// Remove regions
#[utoipa::path(post, path = "/v1/regions:remove", request_body = v1::RemoveRegionsRequest,
    responses((status = 200, description = "The regions", body = v1::ListRegionsResponse)))]
async fn remove_regions(
    State(service): Serving,
    Extension(caller): Who,
    Body(request): Body<v1::RemoveRegionsRequest>,
) -> Answer<v1::ListRegionsResponse> {
    service.remove_regions(&caller, request).await.map(Json)
}
