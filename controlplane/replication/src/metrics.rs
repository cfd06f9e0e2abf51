//! What replication counts.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

/// The metrics that this crate sets. Whoever registers them gives it clones.
#[derive(Clone)]
pub struct ReplicationMetrics {
    /// Entries appended to the log.
    pub log_entries: Counter,
    /// Old entries removed from it.
    pub trimmed_entries: Counter,
    /// Nodes that hold a lease from us.
    pub leases: Gauge,
    /// Other control planes that push to us.
    pub peers: Gauge,
    /// Work that was refused, by the bound that was reached.
    pub overflows: Family<[(&'static str, &'static str); 1], Counter>,
}
