//! The calls that concern regions.

use std::sync::Arc;

use atalho_model::{ApiError, Caller, Event, Role};
use atalho_protocol::v1;
use atalho_protocol::v1::Amendment;

use crate::service::Service;

type Regions = Result<v1::ListRegionsResponse, ApiError>;

impl Service {
    pub(crate) async fn list_regions(&self, caller: &Caller, _: v1::ListRegionsRequest) -> Regions {
        self.call("list_regions", caller, Role::Admin, async {
            Ok(self.instance.list_regions().await)
        })
        .await
    }

    pub(crate) async fn add_region(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::AddRegionRequest,
    ) -> Regions {
        let amendment = Amendment { add: vec![request.name], ..Amendment::default() };
        self.call("add_region", caller, Role::Admin, self.amend("region.added", caller, amendment))
            .await
    }

    pub(crate) async fn remove_regions(
        self: &Arc<Self>,
        caller: &Caller,
        v1::RemoveRegionsRequest { names, lost }: v1::RemoveRegionsRequest,
    ) -> Regions {
        let amendment = Amendment { add: Vec::new(), remove: names, lost };
        let kind = if lost { "region.lost" } else { "region.removed" };
        self.call("remove_regions", caller, Role::Admin, self.amend(kind, caller, amendment)).await
    }

    async fn amend(&self, kind: &str, caller: &Caller, amendment: Amendment) -> Regions {
        let names = amendment.add.iter().chain(&amendment.remove).cloned();
        let names = std::collections::BTreeSet::from_iter(names);
        let regions = self.instance.amend_regions(amendment).await?;
        let event = |name| Event::new(&self.instance.process, kind, &caller.actor(), name);
        self.instance.record(names.into_iter().map(event).collect()).await?;
        Ok(regions)
    }
}
