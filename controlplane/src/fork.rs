//! What a control plane does when its store turns out to be a copy: it becomes a cluster of its own.

use atalho_store::Db;

use crate::cluster::Cluster;
use crate::error::StartError;
use crate::folder::DataFolder;
use crate::peer::{Network, find_original};
use crate::region::Regions;
use crate::settings::Settings;

impl Cluster {
    /// This cluster or, if its original is running, a fork of it.
    ///
    /// A copy that is not found out here still cannot reach the original, which admits no writer that
    /// its own store does not list. A fork also keeps away the original's nodes, sessions and sinks.
    pub(crate) async fn unless_copied(
        self,
        db: &Db,
        settings: &Settings,
        (network, address): (&dyn Network, &str),
    ) -> Result<Self, StartError> {
        let db = &db.of(self.key());
        let ours = Regions::find(db, &self, &settings.region).await?.ours();
        let Some(original) = find_original(db, network, &ours, address).await? else {
            return Ok(self);
        };
        tracing::warn!(
            "the store is a copy of that of the control plane at {original}, and goes on as a cluster of its \
             own, with its webhooks disabled"
        );
        // They go first, since after a crash they would belong to another cluster than the store.
        DataFolder(&settings.data).remove_derived_parts()?;
        db.swap(&self.forked(&db.process)?, Some(&self.request_id)).await?;
        // Another control plane on this copy may have been first.
        Self::read(db).await?.ok_or_else(|| StartError::NothingToJoin(String::new()))
    }
}
