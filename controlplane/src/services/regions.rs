//! Listing, adding and removing regions.

use std::sync::Arc;

use atalho_model::{ApiError, Caller, Event, EventKind, Role};
use atalho_protocol::v1::{self, Amendment};
use atalho_replication::{RegionAdmin, Writer};
use atalho_store::Process;

use super::status::ClusterStatus;
use crate::handles::Handles;
use crate::services::shared::{Calls, Shared};

type Answer = Result<v1::ListRegionsResponse, ApiError>;

pub(crate) struct RegionService {
    process: Arc<Process>,
    writer: Arc<Writer>,
    region_admin: Arc<RegionAdmin>,
    calls: Arc<Calls>,
    status: Arc<ClusterStatus>,
}

impl RegionService {
    pub(crate) fn new(
        handles: &Handles,
        shared: &Shared,
        status: &Arc<ClusterStatus>,
    ) -> Arc<Self> {
        Arc::new(Self {
            process: handles.replication.process.clone(),
            writer: handles.replication.writer.clone(),
            region_admin: handles.replication.region_admin.clone(),
            calls: shared.calls.clone(),
            status: status.clone(),
        })
    }

    pub(crate) async fn list_regions(&self, caller: &Caller, _: v1::ListRegionsRequest) -> Answer {
        self.calls
            .run("list_regions", caller, Role::Admin, async { Ok(self.status.region_list().await) })
            .await
    }

    pub(crate) async fn add_region(
        self: &Arc<Self>,
        caller: &Caller,
        request: v1::AddRegionRequest,
    ) -> Answer {
        let amendment = Amendment { add: vec![request.name], ..Amendment::default() };
        self.calls
            .run(
                "add_region",
                caller,
                Role::Admin,
                self.change_as(EventKind::RegionAdded, caller, amendment),
            )
            .await
    }

    pub(crate) async fn remove_regions(
        self: &Arc<Self>,
        caller: &Caller,
        v1::RemoveRegionsRequest { names, lost }: v1::RemoveRegionsRequest,
    ) -> Answer {
        let amendment = Amendment { add: Vec::new(), remove: names, lost };
        let kind = if lost { EventKind::RegionLost } else { EventKind::RegionRemoved };
        let remove = async {
            if lost {
                self.region_admin.check_are_silent(&amendment.remove).await?;
            }
            self.change_as(kind, caller, amendment).await
        };
        self.calls.run("remove_regions", caller, Role::Admin, remove).await
    }

    async fn change_as(&self, kind: EventKind, caller: &Caller, amendment: Amendment) -> Answer {
        let names = amendment.add.iter().chain(&amendment.remove).cloned();
        let names = std::collections::BTreeSet::from_iter(names);
        let regions = self.change(amendment).await?;
        let event = |name| Event::new(&self.process, kind.clone(), &caller.actor(), name);
        self.writer.log_events(names.into_iter().map(event).collect()).await?;
        Ok(regions)
    }

    /// Returns the regions after the change.
    pub(crate) async fn change(&self, amendment: Amendment) -> Answer {
        self.region_admin.change(amendment).await?;
        Ok(self.status.region_list().await)
    }
}
