//! Keeps the policies in memory up to date.

use std::sync::Arc;
use std::time::Duration;

use atalho_replication::Worker;
use atalho_store::StoreError;

use crate::handles::Handles;
use crate::repo::policies::PolicyRepo;

pub(crate) struct PolicyFollower {
    policy_repo: Arc<PolicyRepo>,
}

impl PolicyFollower {
    pub(crate) fn new(handles: &Handles) -> Arc<Self> {
        Arc::new(Self { policy_repo: handles.policy_repo.clone() })
    }
}

impl Worker for PolicyFollower {
    const NAME: &str = "follow keys, domains and blocks";

    fn pause(&self) -> Duration {
        Duration::from_millis(100)
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        self.policy_repo.follow().await
    }
}
