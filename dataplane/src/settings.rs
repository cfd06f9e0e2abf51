//! What an operator can set.

use std::io;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use atalho_protocol::{Authorized, connect_trusting};

use crate::Locator;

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
    /// How a visitor's address and country are learned.
    pub locator: Locator,
    /// How visits are counted, if they are.
    pub counting: Option<Counting>,
    /// Which requests are logged, if any are.
    pub access_log: Option<AccessLogging>,
    /// The bounds of the replica.
    pub replica: atalho_snapshot::Options,
}

impl Settings {
    /// Fails if the files that they name would stop a start. It writes nothing.
    pub fn check_files(&self) -> io::Result<()> {
        let folder = |log: &AccessLogging| {
            std::path::absolute(&log.file).map(|file| file.with_file_name(""))
        };
        match self.access_log.as_ref().map(folder).transpose()? {
            // The data folder is made by the start.
            Some(folder) if !folder.is_dir() && folder != self.data => Err(io::Error::other(
                format!("there is no folder {} for the access log", folder.display()),
            )),
            _ => crate::deny::read(&self.deny_file).map(drop),
        }
    }
}

/// The control planes that a node follows.
#[derive(Clone)]
pub struct Control {
    /// Tried in turn. There is at least one.
    pub urls: Vec<String>,
    /// A key with the role of node or admin.
    pub key: String,
    /// Who vouches for those that speak https, in PEM. Without it, the system's authorities do.
    pub authorities: Option<String>,
}

impl Control {
    /// A channel to one of them, which connects when it is first used.
    pub fn connect(&self, url: &str) -> Result<Authorized, String> {
        connect_trusting(url, &self.key, self.authorities.as_deref())
    }
}

/// Which requests are logged.
#[derive(Clone)]
pub struct AccessLogging {
    /// Lines are added to it. It can be rotated at any time.
    pub file: PathBuf,
    /// Each serving thread logs one request in so many.
    pub one_in: NonZero<u32>,
}

/// How visits are counted.
#[derive(Clone)]
pub struct Counting {
    /// Disk for the clicks that no control plane has taken yet. Past it, the oldest are dropped.
    pub spool_bytes: u64,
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

/// The edges whose headers we can write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are vendors' names")]
pub enum Profile {
    /// Standard headers for any cache. They have no tags, so nothing can be purged.
    Generic,
    Varnish,
    Fastly,
    CloudFront,
    Cloudflare,
}

impl Profile {
    /// The header in which this edge names a visitor's country. One that it would pass on from the
    /// visitor is never read.
    #[inline]
    pub(crate) fn country_header(self) -> &'static str {
        match self {
            Self::CloudFront => "cloudfront-viewer-country",
            Self::Cloudflare => "cf-ipcountry",
            Self::Generic | Self::Varnish | Self::Fastly => "atalho-country",
        }
    }
}

/// How requests are answered.
#[derive(Clone, Copy, Debug)]
pub struct Serving {
    /// Which edge is in front.
    pub edge_profile: Profile,
    /// How long an edge may keep a redirect.
    pub edge_ttl: Duration,
    /// The same, for a link that changed in the last minute, and on a node without a lease.
    pub edge_fresh_ttl: Duration,
    /// How much longer it may use a copy while the nodes fail.
    pub edge_stale_ttl: Duration,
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
            edge_profile: Profile::Generic,
            edge_stale_ttl: Duration::from_secs(60 * 60),

            head_timeout: Duration::from_secs(10),
            // Cloudflare keeps a connection to an origin for 15 minutes, and must close it first.
            idle_timeout: Duration::from_secs(16 * 60),
            connections_max: 100_000,
        }
    }
}
