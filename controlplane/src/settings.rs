//! What an operator can set.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use atalho_link::{PathBuffer, Schemes, Slug, Ttl};
use url::{Position, Url};

/// The settings of a control plane.
#[derive(Clone)]
pub struct Settings {
    /// Holds the admin key and the replica from which nodes are fed.
    pub data: PathBuf,
    /// The base of every `short_url`.
    pub public_url: PublicUrl,
    /// The region in which it writes.
    pub region: String,
    /// The life of a link that names none.
    pub default_ttl: Ttl,
    /// The schemes that targets may have.
    pub schemes: Schemes,
    /// How long an expired or deleted link can be revived.
    pub grace: Duration,
    /// How long after that its slug stays its owner's.
    pub cooldown: Duration,
    /// How long the log is kept. A node that is away for longer fetches shards instead.
    pub log_retention: Duration,
    /// Whether the store must hold a cluster already. If not, an empty store gets a new one.
    pub join: bool,
    /// Whether it keeps a replica and feeds nodes. If not, it is API-only.
    pub feeds: bool,
    /// The rows a second at which the store is held against the replica.
    pub scan_rate: std::num::NonZero<u32>,
    /// How fast one shard is sent to one node.
    pub feed_bytes_per_second: u64,
    /// The bounds of its replica.
    pub replica: atalho_snapshot::Options,
}

/// Where visitors reach the default domain.
#[derive(Clone, Debug)]
pub struct PublicUrl(Url);

impl PublicUrl {
    /// The name of the default domain: its host, and its port if that is not the usual one.
    pub(crate) fn domain(&self) -> &str {
        &self.0[Position::BeforeHost..Position::AfterPort]
    }

    pub(crate) fn short_url(&self, slug: &Slug) -> String {
        format!("{self}/{}", slug.in_url())
    }

    /// The slug in one of our short URLs.
    pub(crate) fn slug_of(&self, short_url: &str) -> Option<Slug> {
        let (path, mut buffer) = (self.path_of(short_url)?, PathBuffer::default());
        str::from_utf8(buffer.spellings(path.trim_end_matches('/').as_bytes()).next()?)
            .ok()?
            .parse()
            .ok()
    }

    /// The path that a node would see if `target` were visited, unless it leads elsewhere.
    pub(crate) fn path_of(&self, target: &str) -> Option<String> {
        let target = Url::parse(target).ok()?;
        let site = |url: &Url| Some((url.host_str()?.trim_end_matches('.').to_owned(), url.port()));
        if !matches!(target.scheme(), "http" | "https") || site(&target) != site(&self.0) {
            return None;
        }
        let path = target.path().strip_prefix(self.0.path().trim_end_matches('/'))?;
        path.strip_prefix('/').map(String::from)
    }
}

impl FromStr for PublicUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url[Position::BeforeUsername..Position::BeforeHost].is_empty()
                && url[Position::AfterPath..].is_empty()
        };
        let url = Url::parse(text).ok().filter(plain);
        url.map(Self)
            .ok_or("expected an http or https URL with no query, such as https://sho.example")
    }
}

impl fmt::Display for PublicUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}
