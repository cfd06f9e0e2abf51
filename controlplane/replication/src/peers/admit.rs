//! Whom to take for a peer. The cluster's key is not enough, since a copy of the store has it too.
//!
//! So a caller is never believed about itself. It must be registered in a region state that we have
//! read from our own store, or have been given at an address that such a state names.

use std::collections::BTreeSet;
use std::sync::Arc;

use atalho_link::RegionId;
use atalho_model::ApiError;
use atalho_protocol::v1;
use atalho_snapshot::WriterId;
use atalho_store::TICK;
use futures_util::future::join_all;
use tonic::{Request, Status};

use super::{Peers, decode, within};
use crate::log::Log;
use crate::region::RegionState;
use crate::regions::Regions;

/// The newest writers of a region, whose addresses are tried.
const CALLED_BACK_MAX: usize = 4;

/// Admits the callers that the store lists.
pub struct PeerAuth {
    regions: Arc<Regions>,
    log: Arc<Log>,
    peers: Arc<Peers>,
}

impl PeerAuth {
    pub(crate) fn new(regions: &Arc<Regions>, peers: &Arc<Peers>) -> Arc<Self> {
        Arc::new(Self { regions: regions.clone(), log: regions.log.clone(), peers: peers.clone() })
    }

    /// Fails unless `caller` is registered, as the run that drew `member`.
    pub async fn admit(&self, caller: WriterId, member: u64) -> Result<(), Status> {
        if !self.log.lists(caller, member) {
            self.regions.read_all().await.map_err(ApiError::from)?;
        }
        if !self.log.lists(caller, member) && caller.region() != self.regions.here {
            self.call_back(caller.region()).await;
        }
        match self.log.lists(caller, member) {
            true => Ok(()),
            false => {
                Err(Status::permission_denied("its store does not list us, so ours may be a copy"))
            }
        }
    }

    /// Gets a region's state while the store's replication does not bring it.
    async fn call_back(&self, region: RegionId) {
        let writers = self.log.registries().remove(&region).unwrap_or_default().writers;
        let addresses =
            writers.into_values().rev().take(CALLED_BACK_MAX).map(|writer| writer.address);
        let ask = async |address: String| {
            let request = Request::new(v1::IdentifyRequest { beat: false });
            let answer =
                within(TICK, self.peers.network.dial(&address).ok()?.identify(request)).await;
            let region_state = decode::<RegionState>(answer.ok()?.get_ref()).ok()?;
            (region_state.region() == region).then(|| self.regions.learn(region_state))
        };
        join_all(Vec::from_iter(BTreeSet::from_iter(addresses).into_iter().map(ask))).await;
    }
}
