//! What an operator can set.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use atalho_link::{GeoIp, Host, Schemes, Slug, Ttl};
use ipnet::IpNet;
use url::{Position, Url};

use crate::{Edge, Endpoint, Sink};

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
    /// The longest that a clock which has jumped must hold before it is believed.
    pub clock_probation: Duration,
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
    /// The share of new tokens that come from the pool, from 0 to 1.
    pub pool_share: f64,
    /// Whether the pool stands in for a generator that collides too often. If not, creates get 503.
    pub pool_stands_in: bool,
    /// The calls a second that one client address may make.
    pub address_rate: Option<f64>,
    /// Those whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<IpNet>,
    /// The links a second that one owner may import.
    pub import_rate: std::num::NonZero<u32>,
    /// Whom to ask about each new target.
    pub scanner: Option<Scanner>,
    /// How long events are kept.
    pub audit_retention: Duration,
    /// The caches to purge.
    pub edges: Vec<Arc<dyn Edge>>,
    /// Where every event goes, beside the webhooks in the store.
    pub sinks: Vec<Arc<dyn Sink>>,
    /// How long the events of click totals are kept. With zero there are none.
    pub click_event_retention: Duration,
    /// How long after its end a day's clicks are still told by the hour.
    pub hourly_retention: Duration,
    /// Gives the country where an edge's log does not.
    pub geoip: Option<Arc<GeoIp>>,
}

/// An HTTP service that judges targets.
#[derive(Clone)]
pub struct Scanner {
    /// Where to post.
    pub endpoint: Endpoint,
    /// Sent as a bearer token.
    pub token: Option<String>,
    /// Requests under way at once.
    pub concurrency: std::num::NonZero<usize>,
}

impl Settings {
    /// For a control plane that serves nobody, or that a test adjusts. Links never expire.
    pub fn plain(region: &str, public_url: PublicUrl) -> Self {
        const DAY: Duration = Duration::from_secs(24 * 60 * 60);
        Self {
            data: PathBuf::new(),
            public_url,
            region: region.into(),
            default_ttl: Ttl::Never,
            schemes: Schemes::default(),
            grace: 30 * DAY,
            cooldown: 365 * DAY,
            log_retention: DAY,
            clock_probation: crate::clock::PROBATION_MAX,
            join: false,
            feeds: true,
            scan_rate: std::num::NonZero::<u32>::MAX,
            feed_bytes_per_second: u64::MAX,
            replica: Default::default(),
            pool_share: 0.0,
            pool_stands_in: false,
            address_rate: None,
            trusted_proxies: Vec::new(),
            import_rate: std::num::NonZero::<u32>::MAX,
            scanner: None,
            audit_retention: 365 * DAY,
            edges: Vec::new(),
            sinks: Vec::new(),
            click_event_retention: 3 * DAY,
            hourly_retention: 14 * DAY,
            geoip: None,
        }
    }
}

/// Where visitors reach the default domain.
#[derive(Clone, Debug)]
pub struct PublicUrl(Url);

impl PublicUrl {
    /// The name of the default domain: its host, and its port if that is not the usual one.
    pub(crate) fn domain(&self) -> &str {
        &self.0[Position::BeforeHost..Position::AfterPort]
    }

    pub(crate) fn host(&self) -> Option<Host> {
        self.0.host_str()?.parse().ok()
    }

    /// Its path, without the outer slashes.
    pub(crate) fn path(&self) -> &str {
        self.0.path().trim_matches('/')
    }

    /// Other domains than the default share its scheme and port.
    pub(crate) fn short_url(&self, host: Option<&Host>, slug: &Slug) -> String {
        let scheme = self.0.scheme();
        let port = &self.0[Position::AfterHost..Position::AfterPort];
        match host {
            Some(host) => format!("{scheme}://{host}{port}/{}", slug.in_url()),
            None => format!("{self}/{}", slug.in_url()),
        }
    }

    /// The path that a node would see if `url` were visited, supposing that its host is one of ours.
    pub(crate) fn path_of<'a>(&self, url: &'a Url) -> Option<&'a str> {
        let is_ours = self.is_host_of(url);
        let base = if is_ours { self.0.path().trim_end_matches('/') } else { "" };
        let reaches_us = url.port() == self.0.port() || (url.port().is_none() && !is_ours);
        let path = url.path().strip_prefix(base)?.strip_prefix('/');
        path.filter(|_| reaches_us && matches!(url.scheme(), "http" | "https"))
    }

    pub(crate) fn is_host_of(&self, url: &Url) -> bool {
        Host::in_url(url.as_str().as_bytes()) == Host::in_url(self.0.as_str().as_bytes())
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
