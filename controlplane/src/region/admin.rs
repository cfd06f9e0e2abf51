//! Adding and removing regions.

use atalho_model::{ApiError, Code};
use atalho_protocol::v1;
use atalho_protocol::v1::Amendment;

use super::roster::Roster;
use crate::instance::Instance;
use crate::peer::{Dialled, decode, encode};

impl Instance {
    /// Has the lead make a change, and returns the regions after it.
    pub(crate) async fn amend_regions(
        &self,
        amendment: Amendment,
    ) -> Result<v1::ListRegionsResponse, ApiError> {
        let refused = |cause| Code::InvalidInput.because(cause);
        let next = self.regions.membership().amended(&amendment).map_err(refused)?;
        if next.lead == self.regions.here {
            self.amend_as_lead(&amendment).await?;
        } else if next.state(self.regions.here).is_gone() {
            return Err(refused("a region cannot vouch for its own loss; ask another".into()));
        } else {
            let ask = |peer: Dialled| {
                let amendment = amendment.clone();
                async move { peer.amend(tonic::Request::new(amendment)).await }
            };
            self.regions.learn(decode(&self.ask(next.lead, ask).await?)?);
        }
        Ok(self.list_regions().await)
    }

    pub(crate) async fn amend_as_lead(&self, amendment: &Amendment) -> Result<v1::Row, ApiError> {
        let regions = &self.regions;
        regions.read_all().await?;
        let amend = |roster: &mut Roster| {
            roster.adopt(&regions.membership());
            let next = roster.membership.amended(amendment);
            let next = next.map_err(|cause| Code::InvalidInput.because(cause))?;
            if next.lead != regions.here {
                return Err(Code::Unavailable.because("the lead has just moved to another region"));
            }
            roster.adopt(&next);
            Ok(())
        };
        regions.amend(amend).await??;
        Ok(encode(&*regions.ours()))
    }
}
