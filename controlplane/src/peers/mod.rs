//! The server for other control planes, and finding those that run.

mod reach;
mod serve;

use atalho_protocol::v1::peer_server::PeerServer;
pub use reach::{Reach, reach_peers};
pub(crate) use reach::{advertise, find_original, find_running};
pub(crate) use serve::PeerService;
use tonic::service::Routes;

/// It checks no key, so it must be served behind [`atalho_replication::PeerIdentity::acceptor`].
pub(crate) fn peer_router(service: PeerService) -> axum::Router {
    Routes::new(PeerServer::new(service)).into_axum_router()
}
