//! The calls that concern the cluster, and no link.

use atalho_protocol::v1::{self, Amendment};

use super::Links;
use crate::error::ApiError;
use crate::keys::Caller;

type Regions = Result<v1::ListRegionsResponse, ApiError>;

impl Links {
    pub(crate) async fn status(&self, caller: &Caller) -> Result<v1::ClusterStatus, ApiError> {
        self.call("status", caller, self.instance.status()).await
    }

    pub(crate) async fn list_regions(&self, caller: &Caller) -> Regions {
        self.call("list_regions", caller, async { Ok(self.instance.list_regions().await) }).await
    }

    pub(crate) async fn add_region(
        &self,
        caller: &Caller,
        request: v1::AddRegionRequest,
    ) -> Regions {
        let amendment = Amendment { add: vec![request.name], ..Amendment::default() };
        self.call("add_region", caller, self.instance.amend_regions(amendment)).await
    }

    pub(crate) async fn remove_regions(
        &self,
        caller: &Caller,
        v1::RemoveRegionsRequest { names, lost }: v1::RemoveRegionsRequest,
    ) -> Regions {
        let amendment = Amendment { add: Vec::new(), remove: names, lost };
        self.call("remove_regions", caller, self.instance.amend_regions(amendment)).await
    }
}
