//! Regions and status, as REST.

use atalho_protocol::v1;
use axum::extract::State;
use axum::{Extension, Json};

use super::extract::Body;
use super::{Service, Who};
use crate::error::ApiError;

type Regions = Result<Json<v1::ListRegionsResponse>, ApiError>;

/// Show every region, control plane and node, with its lag
#[utoipa::path(get, path = "/v1/status",
    responses((status = 200, description = "What this control plane knows", body = v1::ClusterStatus)))]
pub(super) async fn get_status(
    State(links): Service,
    Extension(caller): Who,
) -> Result<Json<v1::ClusterStatus>, ApiError> {
    links.status(&caller).await.map(Json)
}

/// List the regions
#[utoipa::path(get, path = "/v1/regions",
    responses((status = 200, description = "The regions", body = v1::ListRegionsResponse)))]
pub(super) async fn list_regions(State(links): Service, Extension(caller): Who) -> Regions {
    links.list_regions(&caller).await.map(Json)
}

/// Add a region
///
/// It becomes active when its first control plane has started.
#[utoipa::path(post, path = "/v1/regions", request_body = v1::AddRegionRequest,
    responses((status = 200, description = "The regions", body = v1::ListRegionsResponse)))]
pub(super) async fn add_region(
    State(links): Service,
    Extension(caller): Who,
    Body(request): Body<v1::AddRegionRequest>,
) -> Regions {
    links.add_region(&caller, request).await.map(Json)
}

/// Remove regions
#[utoipa::path(post, path = "/v1/regions:remove", request_body = v1::RemoveRegionsRequest,
    responses((status = 200, description = "The regions", body = v1::ListRegionsResponse)))]
pub(super) async fn remove_regions(
    State(links): Service,
    Extension(caller): Who,
    Body(request): Body<v1::RemoveRegionsRequest>,
) -> Regions {
    links.remove_regions(&caller, request).await.map(Json)
}
