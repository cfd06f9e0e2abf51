//! Regions and status, as `atalho.v1.Cluster`.

use std::sync::Arc;

use atalho_protocol::v1::{self, cluster_server};
use tonic::Request;

use super::grpc::{Reply, open};
use crate::links::Links;

pub(super) struct Adapter(pub(super) Arc<Links>);

#[tonic::async_trait]
impl cluster_server::Cluster for Adapter {
    async fn get_status(&self, request: Request<v1::GetStatusRequest>) -> Reply<v1::ClusterStatus> {
        Ok(self.0.status(&open(request)?.0).await?.into())
    }

    async fn add_region(
        &self,
        request: Request<v1::AddRegionRequest>,
    ) -> Reply<v1::ListRegionsResponse> {
        let (caller, request) = open(request)?;
        Ok(self.0.add_region(&caller, request).await?.into())
    }

    async fn list_regions(
        &self,
        request: Request<v1::ListRegionsRequest>,
    ) -> Reply<v1::ListRegionsResponse> {
        Ok(self.0.list_regions(&open(request)?.0).await?.into())
    }

    async fn remove_regions(
        &self,
        request: Request<v1::RemoveRegionsRequest>,
    ) -> Reply<v1::ListRegionsResponse> {
        let (caller, request) = open(request)?;
        Ok(self.0.remove_regions(&caller, request).await?.into())
    }
}
