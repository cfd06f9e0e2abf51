//! How control planes agree: the change log and its writers, heartbeats and leases, regions and their
//! leaders, and the client for other control planes. It carries links and policies, and has no rule about them.
//!
//! [`Replication`] holds the parts, and [`Runner`] repeats every [`Worker`].

mod cluster;
mod error;
mod health;
mod heartbeat;
mod heartbeat_sender;
mod leadership;
mod leases;
mod local_peers;
mod log;
mod metrics;
mod peers;
mod publisher;
mod region;
mod region_admin;
mod regions;
mod start;
mod tls;
mod worker;
mod workers;
mod writer;

pub use cluster::{CLUSTER_PARTITION, Cluster, Fork};
pub use error::JoinError;
pub use health::{Health, HealthCheck};
pub use heartbeat::{ALIVE_FOR, Heartbeat};
pub use heartbeat_sender::HeartbeatSender;
pub use leadership::{Job, Leadership};
pub use leases::{Leases, NodeId, NodeReport};
pub use local_peers::LocalPeers;
pub use log::{Entry, Log, LogStep, ReadError, read_entries, read_entry, rewrite_entry};
pub use metrics::ReplicationMetrics;
pub use peers::{Grpc, Network, NewsStream, PeerAuth, PeerHandle, Peers, decode, encode, within};
pub use publisher::Publisher;
pub use region::{
    Member, MemberState, Membership, RegionState, Seal, Slot, Slots, Watermark, WriterInfo,
    WriterRegistry, region_name,
};
pub use region_admin::RegionAdmin;
pub use regions::Regions;
pub use start::Replication;
pub use tls::PeerIdentity;
pub use worker::{Runner, Worker};
pub use workers::{
    Checkpointer, ClusterWatcher, FailureDetector, LogAppender, LogTrimmer, PeerWatcher,
};
pub use writer::{Append, ENTRY_BYTES, WriteGuard, Writer};
