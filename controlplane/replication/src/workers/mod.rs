//! The background work that keeps the log, the heartbeats and the regions going.

mod appender;
mod checkpoint;
mod cluster_watch;
mod failure_detector;
mod keep_alive;
mod peer_watch;
mod trim;

pub use appender::LogAppender;
pub use checkpoint::Checkpointer;
pub use cluster_watch::ClusterWatcher;
pub use failure_detector::FailureDetector;
pub use peer_watch::PeerWatcher;
pub use trim::LogTrimmer;
