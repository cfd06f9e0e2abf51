//! The settings of the two servers, as flags.

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use atalho_controlplane::{PublicUrl, region_name};
use atalho_dataplane::{AccessLogging, Counting, Io, Locator, Serving};
use atalho_link::{Schemes, Ttl, parse_duration};
use atalho_snapshot::Options;
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use clap::{ArgAction, Args};

use super::abuse::{AbuseSettings, network};
use super::edges::{EdgeSettings, Front};
use super::events::EventSettings;
use crate::args::Data;
use crate::credentials::{Credentials, control_url};
use crate::plaintext::Plaintext;
use crate::store::StoreSettings;

#[derive(Args)]
#[command(next_help_heading = "Control plane")]
pub(super) struct ControlSettings {
    /// Where REST and gRPC listen
    #[arg(long, env = "ATALHO_API_LISTEN", default_value = "127.0.0.1:8081", value_name = "ADDR", value_parser = address)]
    pub(super) api_listen: SocketAddr,
    /// Whether clients on other machines must speak TLS to it, under tls.certificates
    #[arg(long, env = "ATALHO_API_TLS", action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    #[arg(default_value = "false", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    pub(super) api_tls: bool,
    /// The base of every short URL [default: the node's address]
    #[arg(long, env = "ATALHO_PUBLIC_URL", value_name = "URL")]
    public_url: Option<PublicUrl>,
    /// The name of this region
    #[arg(long, env = "ATALHO_REGION", default_value = "local", value_name = "NAME", value_parser = region_name)]
    region: String,
    /// Fail if the store holds no cluster, instead of founding one
    #[arg(long, env = "ATALHO_JOIN", action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    #[arg(default_value = "false", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    join: bool,
    /// Where other control planes connect, under TLS. Port 0 takes any
    #[arg(long, env = "ATALHO_PEER_LISTEN", default_value = "127.0.0.1:0", value_name = "ADDR", value_parser = address)]
    pub(super) peer_listen: SocketAddr,
    /// The host and port at which they reach that [default: --peer-listen]
    #[arg(long, env = "ATALHO_PEER_ADDRESS", value_name = "HOST:PORT", value_parser = host_and_port)]
    pub(super) peer_address: Option<String>,
    #[command(flatten)]
    pub(super) store: StoreSettings,
    /// Whether to keep a replica and feed nodes. With false, it is API-only
    #[arg(id = "feed.enabled", long = "feed-enabled", env = "ATALHO_FEED_ENABLED", action = ArgAction::Set)]
    #[arg(default_value = "true", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    pub(super) feeds: bool,
    /// The rows a second at which the store is held against the replica
    #[arg(id = "feed.scan_rate", long = "feed-scan-rate", env = "ATALHO_FEED_SCAN_RATE")]
    #[arg(default_value = "1000", value_name = "N")]
    scan_rate: NonZero<u32>,
    /// The life of a link that names none, or never
    #[arg(id = "links.default_ttl", long = "links-default-ttl", env = "ATALHO_LINKS_DEFAULT_TTL")]
    #[arg(default_value = "5y", value_name = "TTL")]
    default_ttl: Ttl,
    #[command(flatten)]
    schemes: SchemeList,
    /// How long an expired or deleted link can be revived
    #[arg(id = "lifecycle.grace", long = "lifecycle-grace", env = "ATALHO_LIFECYCLE_GRACE")]
    #[arg(default_value = "30d", value_name = "DURATION", value_parser = parse_duration)]
    grace: Duration,
    /// How long after that its slug stays its owner's
    #[arg(
        id = "lifecycle.cooldown",
        long = "lifecycle-cooldown",
        env = "ATALHO_LIFECYCLE_COOLDOWN"
    )]
    #[arg(default_value = "1y", value_name = "DURATION", value_parser = parse_duration)]
    cooldown: Duration,
    /// How long the log is kept. A node that is away for longer fetches shards instead
    #[arg(id = "feed.retention", long = "feed-retention", env = "ATALHO_FEED_RETENTION")]
    #[arg(default_value = "1d", value_name = "DURATION", value_parser = parse_duration)]
    retention: Duration,
    /// The bytes a second at which one shard is sent to one node
    #[arg(id = "feed.rate", long = "feed-rate", env = "ATALHO_FEED_RATE")]
    #[arg(default_value = "100MiB", value_name = "SIZE", value_parser = size_from::<1024>)]
    rate: u64,
    #[command(flatten)]
    abuse: AbuseSettings,
    #[command(flatten)]
    edges: EdgeSettings,
    #[command(flatten)]
    events: EventSettings,
    #[command(flatten)]
    plaintext: Plaintext,
}

impl ControlSettings {
    /// What must hold before a port is opened.
    pub(super) fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.peer_address.is_some() || !self.peer_listen.ip().is_unspecified(),
            "other control planes cannot connect to {}: give --peer-address too",
            self.peer_listen
        );
        if !self.api_tls {
            self.plaintext.check(
                "keys",
                &self.api_listen.to_string(),
                "set api_tls and tls.certificates",
            )?;
        }
        self.store.check()
    }

    pub(super) async fn resolve(
        self,
        data: PathBuf,
        node: SocketAddr,
        replica: Options,
        front: &Front,
    ) -> anyhow::Result<atalho_controlplane::Settings> {
        let public_url = self.public_url.map_or_else(|| super::ports::url_of(node).parse(), Ok);
        let settings = atalho_controlplane::Settings {
            data,
            default_ttl: self.default_ttl,
            schemes: self.schemes.resolve()?,
            grace: self.grace,
            cooldown: self.cooldown,
            log_retention: self.retention,
            join: self.join,
            feeds: self.feeds,
            scan_rate: self.scan_rate,
            feed_bytes_per_second: self.rate,
            edges: self.edges.connect(front.profile, self.plaintext).await?,
            atlas: front.atlas.clone(),
            replica,
            ..atalho_controlplane::Settings::plain(
                &self.region,
                public_url.map_err(anyhow::Error::msg)?,
            )
        };
        self.events.apply_to(self.abuse.apply_to(settings, self.plaintext)?, self.plaintext)
    }
}

#[derive(Args)]
pub(crate) struct SchemeList {
    /// The schemes that targets may have
    #[arg(
        id = "links.schemes",
        long = "links-schemes",
        env = "ATALHO_LINKS_SCHEMES",
        value_name = "LIST"
    )]
    #[arg(default_values = Schemes::DEFAULT, value_delimiter = ',', value_parser = Schemes::check)]
    schemes: Vec<String>,
}

impl SchemeList {
    pub(crate) fn resolve(self) -> anyhow::Result<Schemes> {
        Schemes::new(self.schemes).map_err(anyhow::Error::msg)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Node")]
pub(super) struct NodeSettings {
    /// Where visitors connect
    #[arg(long, env = "ATALHO_LISTEN", default_value_t = super::NODE_ADDRESS, value_name = "ADDR", value_parser = address)]
    pub(super) listen: SocketAddr,
    /// Where they connect for HTTPS, under tls.certificates
    #[arg(id = "tls.listen", long = "tls-listen", env = "ATALHO_TLS_LISTEN", value_name = "ADDR", value_parser = address)]
    pub(super) tls_listen: Option<SocketAddr>,
    /// A control plane to follow; repeat it for several. Without one, `node` serves the snapshot in
    /// its data folder as it is
    #[arg(long, env = "ATALHO_CONTROL", value_name = "URL", value_delimiter = ',', value_parser = control_url)]
    pub(super) control: Vec<String>,
    #[command(flatten)]
    pub(super) credentials: Credentials,
    /// Serving threads, each pinned to a core [default: one for each core]
    #[arg(long, env = "ATALHO_THREADS", value_name = "N", value_parser = threads)]
    pub(super) threads: Option<NonZero<usize>>,
    /// With auto, io_uring where the host allows it
    #[arg(long, env = "ATALHO_IO", default_value = "auto", value_parser = io())]
    pub(super) io: Io,
    /// Memory for shards. The rest are read from disk [default: half of the host's or the cgroup's]
    #[arg(long, env = "ATALHO_MEMORY", value_name = "SIZE", value_parser = size_from::<0>)]
    memory: Option<u64>,
    /// Hosts, slugs, URLs and owners to stop on this node [default: deny.txt in the data folder]
    #[arg(long, env = "ATALHO_DENY_FILE", value_name = "FILE")]
    deny_file: Option<PathBuf>,
    /// How long an edge may keep a redirect
    #[arg(id = "edge.ttl", long = "edge-ttl", env = "ATALHO_EDGE_TTL")]
    #[arg(default_value = "5m", value_name = "DURATION", value_parser = duration_or_zero)]
    edge_ttl: Duration,
    /// The same, for a minute after a link changes
    #[arg(id = "edge.fresh_ttl", long = "edge-fresh-ttl", env = "ATALHO_EDGE_FRESH_TTL")]
    #[arg(default_value = "5s", value_name = "DURATION", value_parser = duration_or_zero)]
    edge_fresh_ttl: Duration,
    /// How much longer an edge may use a copy while the nodes fail
    #[arg(id = "edge.stale_ttl", long = "edge-stale-ttl", env = "ATALHO_EDGE_STALE_TTL")]
    #[arg(default_value = "1h", value_name = "DURATION", value_parser = duration_or_zero)]
    edge_stale_ttl: Duration,
    /// Whether redirects are counted as clicks
    #[arg(id = "clicks.enabled", long = "clicks-enabled", env = "ATALHO_CLICKS_ENABLED", action = ArgAction::Set)]
    #[arg(default_value = "true", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    count_clicks: bool,
    /// The addresses or networks of edges whose word on a visitor's country and address is believed
    #[arg(
        id = "clicks.trusted_proxies",
        long = "clicks-trusted-proxies",
        env = "ATALHO_CLICKS_TRUSTED_PROXIES"
    )]
    #[arg(value_name = "LIST", value_delimiter = ',', value_parser = network)]
    trusted_proxies: Vec<ipnet::IpNet>,
    /// Disk for the clicks that no control plane has taken yet
    #[arg(id = "clicks.spool", long = "clicks-spool", env = "ATALHO_CLICKS_SPOOL")]
    #[arg(default_value = "256MiB", value_name = "SIZE", value_parser = size_from::<{ 1 << 20 }>)]
    spool: u64,
    /// How long a client may take to send a request's head, or to take an answer
    #[arg(id = "http.head_timeout", long = "http-head-timeout", env = "ATALHO_HTTP_HEAD_TIMEOUT")]
    #[arg(default_value = "10s", value_name = "DURATION", value_parser = parse_duration)]
    head_timeout: Duration,
    /// How long a connection may rest. Keep it above the CDN's
    #[arg(id = "http.idle_timeout", long = "http-idle-timeout", env = "ATALHO_HTTP_IDLE_TIMEOUT")]
    #[arg(default_value = "16m", value_name = "DURATION", value_parser = parse_duration)]
    idle_timeout: Duration,
    /// Past this many connections, or the limit on open files, a new one gets 503
    #[arg(
        id = "http.max_connections",
        long = "http-max-connections",
        env = "ATALHO_HTTP_MAX_CONNECTIONS"
    )]
    #[arg(default_value = "100000", value_name = "N")]
    pub(super) connections_max: NonZero<usize>,
    /// The addresses or networks whose connections begin with a PROXY header
    #[arg(
        id = "http.proxy_protocol_from",
        long = "http-proxy-protocol-from",
        env = "ATALHO_HTTP_PROXY_PROTOCOL_FROM"
    )]
    #[arg(value_name = "LIST", value_delimiter = ',', value_parser = network)]
    proxy_protocol_from: Vec<ipnet::IpNet>,
    /// Log a sample of the requests to this file, as JSON Lines
    #[arg(
        id = "access_log.file",
        long = "access-log-file",
        env = "ATALHO_ACCESS_LOG_FILE",
        value_name = "FILE"
    )]
    access_log: Option<PathBuf>,
    /// One request in so many is logged
    #[arg(id = "access_log.one_in", long = "access-log-one-in", env = "ATALHO_ACCESS_LOG_ONE_IN")]
    #[arg(default_value = "100", value_name = "N")]
    one_in: NonZero<u32>,
}

impl NodeSettings {
    /// Under `up`, a key is needed only for other control planes.
    pub(super) fn given_key(&self) -> anyhow::Result<Option<String>> {
        if self.control.is_empty() { Ok(None) } else { self.credentials.given() }
    }

    /// The control planes to follow, if there are any.
    pub(super) fn upstream(
        &self,
        data: &Data,
    ) -> anyhow::Result<Option<atalho_dataplane::Control>> {
        let access = || {
            self.credentials.access(&self.control, || self.credentials.key_for(&self.control, data))
        };
        (!self.control.is_empty()).then(access).transpose()
    }

    pub(super) fn resolve(
        &self,
        data: PathBuf,
        control: Option<atalho_dataplane::Control>,
        replica: Options,
        front: &Front,
    ) -> atalho_dataplane::Settings {
        let memory_bytes = self.memory.unwrap_or_else(|| memory_limit() / 2);
        let serving = Serving {
            edge_profile: front.profile,
            edge_stale_ttl: self.edge_stale_ttl,
            edge_ttl: self.edge_ttl,
            edge_fresh_ttl: self.edge_fresh_ttl,
            head_timeout: self.head_timeout,
            idle_timeout: self.idle_timeout,
            connections_max: self.connections_max.get(),
        };
        atalho_dataplane::Settings {
            deny_file: self.deny_file.clone().unwrap_or_else(|| data.join(super::DENY_FILE)),
            data,
            io: self.io,
            control,
            serving,
            locator: Locator {
                trusted_proxies: self.trusted_proxies.clone(),
                proxy_protocol_from: self.proxy_protocol_from.clone(),
                atlas: front.atlas.clone(),
            },
            access_log: self
                .access_log
                .clone()
                .map(|file| AccessLogging { file, one_in: self.one_in }),
            counting: self.count_clicks.then_some(Counting { spool_bytes: self.spool }),
            replica: Options { memory_bytes, ..replica },
        }
    }
}

#[derive(Args)]
pub(crate) struct ShardSize {
    /// A shard that outgrows this is split
    #[arg(
        id = "snapshot.shard_size",
        long = "snapshot-shard-size",
        env = "ATALHO_SNAPSHOT_SHARD_SIZE"
    )]
    #[arg(default_value = "64MiB", value_name = "SIZE", value_parser = shard_size)]
    pub(crate) bytes: u64,
}

#[derive(Args)]
#[command(next_help_heading = "Snapshot")]
pub(super) struct ReplicaSettings {
    #[command(flatten)]
    shard: ShardSize,
    /// Memory for changes that are not in a shard yet [default: an eighth of the host's or the
    /// cgroup's, and at most 256MiB]
    #[arg(id = "snapshot.overlay", long = "snapshot-overlay", env = "ATALHO_SNAPSHOT_OVERLAY")]
    #[arg(value_name = "SIZE", value_parser = size_from::<4096>)]
    overlay: Option<u64>,
    /// The pause between passes of the scrub, and between comparisons of one shard's digest
    #[arg(
        id = "snapshot.scrub_pause",
        long = "snapshot-scrub-pause",
        env = "ATALHO_SNAPSHOT_SCRUB_PAUSE"
    )]
    #[arg(default_value = "10s", value_name = "DURATION", value_parser = parse_duration)]
    scrub_pause: Duration,
    /// The bytes a second that the scrub reads
    #[arg(
        id = "snapshot.scrub_rate",
        long = "snapshot-scrub-rate",
        env = "ATALHO_SNAPSHOT_SCRUB_RATE"
    )]
    #[arg(default_value = "8MiB", value_name = "SIZE", value_parser = size_from::<1024>)]
    scrub_rate: u64,
}

impl ReplicaSettings {
    pub(super) fn resolve(&self) -> Options {
        let defaults = Options::default();
        Options {
            shard_bytes: self.shard.bytes,
            overlay_bytes: self
                .overlay
                .unwrap_or_else(|| defaults.overlay_bytes.min(memory_limit() / 8)),
            scrub_pause: self.scrub_pause,
            scrub_bytes_per_second: self.scrub_rate,
            ..defaults
        }
    }
}

fn memory_limit() -> u64 {
    atalho_kernel::memory_limit().unwrap_or(1 << 30)
}

pub(super) fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let first = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.ok_or("expected an address and a port, such as 127.0.0.1:8080 or [::]:8080")
}

pub(super) fn host_and_port(text: &str) -> Result<String, &'static str> {
    let is_port = |port: &str| port.parse::<NonZero<u16>>().is_ok();
    let parts = text
        .rsplit_once(':')
        .filter(|(host, port)| url::Host::parse(host).is_ok() && is_port(port));
    parts.map(|_| text.into()).ok_or("expected a host and a port, such as eu1.example:8084")
}

fn threads(text: &str) -> Result<NonZero<usize>, &'static str> {
    text.parse()
        .ok()
        .filter(|count: &NonZero<usize>| count.get() <= 1024)
        .ok_or("expected a number from 1 to 1024")
}

fn io() -> impl TypedValueParser<Value = Io> {
    PossibleValuesParser::new(["auto", "uring", "epoll"]).map(|name| match &*name {
        "uring" => Io::Uring,
        "epoll" => Io::Epoll,
        _ => Io::Auto,
    })
}

pub(super) fn duration_or_zero(text: &str) -> Result<Duration, atalho_link::TimeError> {
    match parse_duration(text) {
        Err(atalho_link::TimeError::Zero) => Ok(Duration::ZERO),
        parsed => parsed,
    }
}

fn size_from<const LEAST: u64>(text: &str) -> Result<u64, String> {
    let size =
        text.parse::<bytesize::ByteSize>().map_err(|_| "expected a size such as 16MiB or 2GiB")?;
    (size.as_u64() >= LEAST)
        .then_some(size.as_u64())
        .ok_or_else(|| format!("expected at least {LEAST} bytes"))
}

fn shard_size(text: &str) -> Result<u64, String> {
    let size = size_from::<{ 16 << 10 }>(text)?;
    (size <= 128 << 20).then_some(size).ok_or_else(|| "expected at most 128MiB".into())
}
