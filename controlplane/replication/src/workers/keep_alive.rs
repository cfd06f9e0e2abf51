//! Stores a heartbeat every second.

use std::sync::Arc;
use std::time::Duration;

use atalho_store::{StoreError, TICK};

use crate::heartbeat_sender::HeartbeatSender;
use crate::worker::Worker;

impl Worker for HeartbeatSender {
    const NAME: &str = "write to the store";

    fn pause(&self) -> Duration {
        TICK
    }

    fn first_pause(&self) -> Duration {
        TICK
    }

    async fn run_once(self: &Arc<Self>) -> Result<(), StoreError> {
        self.beat(None).await
    }
}
