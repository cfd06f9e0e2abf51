//! What an operator can set.

use std::path::PathBuf;
use std::time::Duration;

/// The settings of a node.
#[derive(Clone)]
pub struct Settings {
    /// Holds the replica.
    pub data: PathBuf,
    /// Names links to stop, whatever the replica says. It need not exist.
    pub deny_file: PathBuf,
    /// How the serving threads do their I/O.
    pub io: Io,
    /// Whom to follow. Without it, the replica is served as it is and never written.
    pub control: Option<Control>,
    /// How requests are answered.
    pub serving: Serving,
    /// The bounds of the replica.
    pub replica: atalho_snapshot::Options,
}

/// The control planes that a node follows.
#[derive(Clone)]
pub struct Control {
    /// Tried in turn. There is at least one.
    pub urls: Vec<String>,
    /// A key with the role of node or admin.
    pub key: String,
}

/// The ways to do I/O.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Io {
    /// io_uring where the host allows it, and otherwise epoll.
    Auto,
    /// io_uring, or fail to start.
    Uring,
    /// Tokio on epoll.
    Epoll,
}

/// How requests are answered.
#[derive(Clone, Copy, Debug)]
pub struct Serving {
    /// How long an edge may keep a redirect.
    pub edge_ttl: Duration,
    /// The same, for a link that changed in the last minute, and on a node without a lease.
    pub edge_fresh_ttl: Duration,
    /// Whether redirects are counted as clicks.
    pub count_clicks: bool,
    /// How long a client may take to send a request's head, or to take an answer.
    pub head_timeout: Duration,
    /// How long a connection may rest between requests.
    pub idle_timeout: Duration,
    /// Past this many connections, a new one gets 503.
    pub connections_max: usize,
}

impl Default for Serving {
    fn default() -> Self {
        Self {
            edge_ttl: Duration::from_secs(5 * 60),
            edge_fresh_ttl: Duration::from_secs(5),
            count_clicks: true,
            head_timeout: Duration::from_secs(10),
            // Cloudflare keeps a connection to an origin for 15 minutes, and must close it first.
            idle_timeout: Duration::from_secs(16 * 60),
            connections_max: 100_000,
        }
    }
}
