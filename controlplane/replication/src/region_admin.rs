//! Adding and removing regions.

use std::sync::Arc;

use atalho_model::{ApiError, Code};
use atalho_protocol::v1;
use atalho_protocol::v1::Amendment;

use crate::peers::{PeerHandle, Peers, decode, encode};
use crate::region::RegionState;
use crate::regions::Regions;

/// Changes the membership.
pub struct RegionAdmin {
    regions: Arc<Regions>,
    peers: Arc<Peers>,
}

impl RegionAdmin {
    pub(crate) fn new(regions: &Arc<Regions>, peers: &Arc<Peers>) -> Arc<Self> {
        Arc::new(Self { regions: regions.clone(), peers: peers.clone() })
    }

    /// Has the primary region make a change.
    pub async fn change(&self, amendment: Amendment) -> Result<(), ApiError> {
        let refused = |cause| Code::InvalidInput.because(cause);
        let next = self.regions.membership().updated(&amendment).map_err(refused)?;
        if next.primary == self.regions.here {
            self.change_as_primary(&amendment).await?;
        } else if next.state(self.regions.here).is_gone() {
            return Err(refused("a region cannot vouch for its own loss; ask another".into()));
        } else {
            let ask = |peer: PeerHandle| {
                let amendment = amendment.clone();
                async move { peer.amend(tonic::Request::new(amendment)).await }
            };
            self.regions.learn(decode(&self.peers.ask(next.primary, ask).await?)?);
        }
        Ok(())
    }

    /// Fails if a control plane of one of the regions answers, which could give a slug out twice.
    pub async fn check_are_silent(&self, names: &[String]) -> Result<(), ApiError> {
        let membership = self.regions.membership();
        let identify = |peer: PeerHandle| async move {
            peer.identify(tonic::Request::new(v1::IdentifyRequest { beat: false })).await
        };
        for name in names {
            if let Some(region) = membership.named(name)
                && region != self.regions.here
                && !membership.state(region).is_gone()
                && self.peers.ask(region, identify).await.is_ok()
            {
                return Err(Code::Conflict.because(format_args!(
                    "region {name} is not lost, since it answers: remove it in the usual way, or first stop its control planes"
                )));
            }
        }
        Ok(())
    }

    /// Makes the change here, and returns our new state, encoded. Fails unless we are the primary
    /// region after it.
    pub async fn change_as_primary(&self, amendment: &Amendment) -> Result<v1::Row, ApiError> {
        let regions = &self.regions;
        regions.read_all().await?;
        let apply = |region_state: &mut RegionState| {
            region_state.adopt(&regions.membership());
            let next = region_state.membership.updated(amendment);
            let next = next.map_err(|cause| Code::InvalidInput.because(cause))?;
            if next.primary != regions.here {
                return Err(Code::Unavailable
                    .because("the primary region has just moved to another region"));
            }
            region_state.adopt(&next);
            Ok(())
        };
        regions.update(apply).await??;
        Ok(encode(&*regions.ours()))
    }
}
