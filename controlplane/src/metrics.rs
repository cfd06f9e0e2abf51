//! What the control plane counts.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub(crate) struct Metrics {
    pub(crate) calls: Family<Labels<2>, Counter>,
    pub(crate) call_seconds: Family<Labels<1>, Histogram>,
    pub(crate) overflows: Family<Labels<1>, Counter>,
    pub(crate) token_collisions: Counter,
    pub(crate) token_guard_trips: Counter,
    pub(crate) pooled_tokens: Counter,
    pub(crate) life_steps: Family<Labels<1>, Counter>,
    pub(crate) life_lag_seconds: Gauge,
    pub(crate) events: Counter,
    pub(crate) scans: Family<Labels<1>, Counter>,
    pub(crate) refusals: Family<Labels<1>, Counter>,
    pub(crate) log_entries: Counter,
    pub(crate) recovered_intents: Counter,
    pub(crate) leases: Gauge,
    pub(crate) peers: Gauge,
    pub(crate) forwarded_claims: Counter,
    pub(crate) copied_links: Counter,
    pub(crate) sent_shard_bytes: Counter,
    pub(crate) rebuilds: Counter,
    pub(crate) audit_repairs: Counter,
    pub(crate) trimmed_entries: Counter,
}

impl Metrics {
    pub(crate) fn register(registry: &mut Registry) -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            to: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            to.register(name, help, metric.clone());
            metric
        }
        let to = registry.sub_registry_with_prefix("control");
        let seconds: fn() -> Histogram =
            || Histogram::new(exponential_buckets(0.000_781_25, 2.0, 14));
        Self {
            calls: add(to, "calls", "API calls by operation and outcome", Family::default()),
            call_seconds: add(
                to,
                "call_seconds",
                "Time to answer a call",
                Family::new_with_constructor(seconds),
            ),
            overflows: add(
                to,
                "overflows",
                "Work refused because a bound was reached",
                Family::default(),
            ),
            token_collisions: add(
                to,
                "token_collisions",
                "Tokens that were taken, and drawn again",
                Counter::default(),
            ),
            token_guard_trips: add(
                to,
                "token_guard_trips",
                "Times that the generator was stopped",
                Counter::default(),
            ),
            pooled_tokens: add(
                to,
                "pooled_tokens",
                "Tokens taken from the pool",
                Counter::default(),
            ),
            life_steps: add(
                to,
                "life_steps",
                "Steps taken at the end of links' lives",
                Family::default(),
            ),
            life_lag_seconds: add(
                to,
                "life_lag_seconds",
                "How overdue those steps are",
                Gauge::default(),
            ),
            events: add(to, "events", "Events filed in the audit trail", Counter::default()),
            scans: add(to, "scans", "Targets sent to the scanner, by outcome", Family::default()),
            refusals: add(
                to,
                "refusals",
                "Calls turned away before their body was read",
                Family::default(),
            ),
            log_entries: add(to, "log_entries", "Entries appended to the log", Counter::default()),
            recovered_intents: add(
                to,
                "recovered_intents",
                "Writes repeated for dead writers",
                Counter::default(),
            ),
            leases: add(
                to,
                "leases",
                "Nodes that hold a lease from this control plane",
                Gauge::default(),
            ),
            peers: add(to, "peers", "Other control planes that push to this one", Gauge::default()),
            forwarded_claims: add(
                to,
                "forwarded_claims",
                "Claims sent to the key's home region",
                Counter::default(),
            ),
            copied_links: add(
                to,
                "copied_links",
                "Links of other regions that we stored before replication did",
                Counter::default(),
            ),
            sent_shard_bytes: add(
                to,
                "sent_shard_bytes",
                "Bytes of shards sent to nodes",
                Counter::default(),
            ),
            audit_repairs: add(
                to,
                "audit_repairs",
                "Rows that the replica lacked, and were logged again",
                Counter::default(),
            ),
            trimmed_entries: add(
                to,
                "trimmed_entries",
                "Old entries removed from the log",
                Counter::default(),
            ),
            rebuilds: add(
                to,
                "rebuilds",
                "Rebuilds of the replica from the store",
                Counter::default(),
            ),
        }
    }

    pub(crate) fn overflow(&self, bound: &'static str) {
        self.overflows.get_or_create(&[("bound", bound)]).inc();
    }
}
