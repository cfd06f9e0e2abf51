//! Control planes among themselves. Each watches every other, in all regions, and so gets their
//! entries at once. That is only a short cut: all of it is in the store too, later.

mod admit;
mod grpc;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

pub use admit::PeerAuth;
use atalho_link::RegionId;
use atalho_model::{ApiError, Code};
use atalho_protocol::v1::peer_server::Peer;
use atalho_protocol::{describe_failure, v1};
use atalho_snapshot::WriterId;
use atalho_store::Process;
use futures_util::stream::BoxStream;
pub use grpc::Grpc;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tonic::{Response, Status};

use crate::regions::Regions;

/// Long enough for a claim that waits out a dead node's lease.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(4);

/// What a peer pushes to whoever watches it.
pub type NewsStream = BoxStream<'static, Result<v1::News, Status>>;
/// Another control plane, behind the same trait that it serves.
pub type PeerHandle = Arc<dyn Peer<WatchStream = NewsStream>>;

/// gRPC, or a simulation of it.
pub trait Network: Send + Sync {
    /// Connects when it is first used, and again after a failure.
    fn dial(&self, address: &str) -> Result<PeerHandle, Status>;
}

/// The client for the other control planes.
pub struct Peers {
    process: Arc<Process>,
    regions: Arc<Regions>,
    pub(crate) network: Box<dyn Network>,
    /// Those that we have heard from just now.
    pub(crate) connected: Mutex<std::collections::BTreeMap<WriterId, PeerHandle>>,
    /// Those that a task is watching, or trying to.
    pub(crate) watched: Mutex<BTreeSet<WriterId>>,
}

impl Peers {
    pub(crate) fn new(regions: &Arc<Regions>, network: Box<dyn Network>) -> Arc<Self> {
        Arc::new(Self {
            process: regions.db.process.clone(),
            regions: regions.clone(),
            network,
            connected: Mutex::default(),
            watched: Mutex::default(),
        })
    }

    /// Whether its pushes are reaching us.
    pub fn is_connected(&self, writer: WriterId) -> bool {
        self.connected.lock().contains_key(&writer)
    }

    pub(crate) fn connected_in(&self, region: RegionId) -> Vec<PeerHandle> {
        let connected = self.connected.lock();
        connected.iter().filter(|(id, _)| id.region() == region).map(|(_, p)| p.clone()).collect()
    }

    /// Asks the control planes of `region` in turn, until one answers. The question must be safe
    /// to repeat. With none in reach, this fails at once.
    pub async fn ask<T, F>(
        &self,
        region: RegionId,
        question: impl Fn(PeerHandle) -> F,
    ) -> Result<T, ApiError>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut peers = self.connected_in(region);
        let first =
            self.process.draw(|random| rand::RngExt::random_range(random, 0..peers.len().max(1)));
        peers.rotate_left(first);
        let mut cause = "it is out of reach".to_owned();
        for peer in peers.into_iter().take(2) {
            match within(CALL_TIMEOUT, question(peer)).await {
                Ok(answer) => return Ok(answer.into_inner()),
                Err(refusal) if refusal.code() == tonic::Code::InvalidArgument => {
                    return Err(Code::InvalidInput.because(refusal.message()));
                }
                Err(failure) => cause = describe_failure(&failure),
            }
        }
        let membership = self.regions.membership();
        let name = membership.name(region);
        Err(Code::Unavailable.because(format_args!("this needs region {name}, but {cause}")))
    }
}

/// Gives up a call to a peer after `limit`.
pub async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, Status>>,
) -> Result<T, Status> {
    let late = |_| Status::deadline_exceeded("it does not answer");
    tokio::time::timeout(limit, call).await.map_err(late)?
}

/// A row as peers send it, in JSON.
pub fn encode(row: &impl Serialize) -> v1::Row {
    v1::Row { json: serde_json::to_vec(row).expect("a row is plain data").into() }
}

/// The inverse of [`encode`]. A malformed row counts as a peer that is unavailable.
pub fn decode<T: DeserializeOwned>(row: &v1::Row) -> Result<T, ApiError> {
    let malformed =
        |cause| Code::Unavailable.because(format_args!("a peer's row is malformed: {cause}"));
    serde_json::from_slice(&row.json).map_err(malformed)
}
