//! Keeps the store's rows of our nodes, and the count of those that are cut off.

use std::sync::Arc;
use std::time::Duration;

use atalho_replication::Worker;
use atalho_store::{StoreError, TICK};

use crate::fleet::Fleet;
use crate::handles::Handles;

const COUNTED_EVERY: Duration = Duration::from_secs(5);

/// Stores what has changed about the nodes that follow us.
pub(crate) struct NodeRecorder {
    fleet: Arc<Fleet>,
}

impl NodeRecorder {
    pub(crate) fn new(handles: &Handles) -> Arc<Self> {
        Arc::new(Self { fleet: handles.fleet.clone() })
    }
}

impl Worker for NodeRecorder {
    const NAME: &str = "record the nodes";

    fn pause(&self) -> Duration {
        TICK / 2
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        self.fleet.record_nodes().await
    }
}

/// Counts the nodes that are cut off, and deletes the rows of runs that others have succeeded.
pub(crate) struct NodeCounter {
    fleet: Arc<Fleet>,
}

impl NodeCounter {
    pub(crate) fn new(handles: &Handles) -> Arc<Self> {
        Arc::new(Self { fleet: handles.fleet.clone() })
    }
}

impl Worker for NodeCounter {
    const NAME: &str = "count the nodes";

    fn pause(&self) -> Duration {
        COUNTED_EVERY
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        self.fleet.count_nodes().await
    }
}
