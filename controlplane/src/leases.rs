//! Which nodes are healthy, and so which ones a write must wait for.
//!
//! A node is healthy while it holds a lease. A control plane grants one only within a time that
//! it has announced in its writer's row, so that whoever comes after it can wait those out too.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_snapshot::Cursor;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::log::Position;

/// The longest that a dead node holds up a write. Nodes renew five times as often.
const LEASE: Duration = Duration::from_secs(2);

pub(crate) type NodeId = u64;

#[derive(Default)]
pub(crate) struct Leases {
    table: watch::Sender<Table>,
    /// Asks the writer to announce a new node now, and not at its next heartbeat.
    pub(crate) newcomer: Notify,
}

#[derive(Default)]
struct Table {
    nodes: BTreeMap<NodeId, Lease>,
    announced: BTreeSet<NodeId>,
    announced_until: Option<Instant>,
    peers: Vec<Grantor>,
}

struct Lease {
    asked_at: Instant,
    until: Instant,
    serving: Cursor,
}

/// The leases that another writer of this region may have granted.
#[derive(Clone, Debug)]
pub(crate) struct Grantor {
    pub(crate) nodes: BTreeSet<NodeId>,
    pub(crate) until: Timestamp,
    /// What all of those nodes are serving.
    pub(crate) serving: Cursor,
}

impl Leases {
    /// Grants or extends a lease, and returns its length: zero until the node is announced.
    ///
    /// From here on writes wait for the node. It may count on the lease once it has every delta
    /// that was logged before this returned.
    pub(crate) fn grant(&self, node: NodeId, serving: Cursor) -> Duration {
        let (now, mut length) = (Instant::now(), Duration::ZERO);
        self.table.send_modify(|table| {
            match table.announced_until.filter(|_| table.announced.contains(&node)) {
                Some(until) => length = LEASE.min(until.saturating_duration_since(now)),
                None => self.newcomer.notify_one(),
            }
            let until = table.nodes.get(&node).map_or(now, |lease| lease.until).max(now + length);
            table.nodes.insert(node, Lease { asked_at: now, until, serving });
        });
        length
    }

    pub(crate) fn acknowledge(&self, node: NodeId, serving: Cursor) {
        self.table.send_modify(|table| {
            table.nodes.entry(node).and_modify(|lease| lease.serving = serving);
        });
    }

    pub(crate) fn release(&self, node: NodeId) {
        self.table.send_modify(|table| drop(table.nodes.remove(&node)));
    }

    /// The nodes to announce, and what all of them are serving.
    pub(crate) fn to_announce(&self) -> (BTreeSet<NodeId>, Cursor) {
        self.table.send_modify(|table| {
            table.nodes.retain(|_, lease| lease.asked_at.elapsed() < LEASE);
            // A node that is left out must be announced anew before it gets a lease.
            table.announced.retain(|node| table.nodes.contains_key(node));
        });
        let table = self.table.borrow();
        let cursors = table.nodes.values().map(|lease| lease.serving.clone());
        let serving = cursors.reduce(|all, next| all.intersection(&next)).unwrap_or_default();
        (table.nodes.keys().copied().collect(), serving)
    }

    /// Notes that the store now lists `nodes` as holding leases from us, at most until `until`.
    pub(crate) fn announced(&self, nodes: BTreeSet<NodeId>, until: Instant) {
        self.table
            .send_modify(|table| (table.announced, table.announced_until) = (nodes, Some(until)));
    }

    pub(crate) fn set_peers(&self, peers: Vec<Grantor>) {
        self.table.send_modify(|table| table.peers = peers);
    }

    pub(crate) fn count(&self) -> usize {
        self.table.borrow().nodes.values().filter(|lease| lease.until > Instant::now()).count()
    }

    /// Returns when every lease in the region has acknowledged `position`, or has lapsed.
    pub(crate) async fn wait_for(&self, position: Position) {
        let mut changes = self.table.subscribe();
        loop {
            let Some(lapse) = changes.borrow_and_update().next_lapse(position) else { return };
            // Either way there is something new to look at.
            drop(tokio::time::timeout_at(lapse, changes.changed()).await);
        }
    }
}

impl Table {
    /// When the first of the leases that lack `position` lapses, if any does lack it.
    fn next_lapse(&self, Position { writer, sequence }: Position) -> Option<Instant> {
        let now = Instant::now();
        let ours = self.nodes.values().map(|lease| (&lease.serving, lease.until));
        // A node follows one control plane at a time, so our lease ends any that it had before.
        let moved_here = |node| self.nodes.get(node).is_some_and(|lease| lease.until > now);
        let peers = self.peers.iter().filter(|peer| !peer.nodes.iter().all(moved_here));
        let theirs = peers.map(|peer| (&peer.serving, now + peer.until.since(Timestamp::now())));
        let lacking = ours.chain(theirs).filter(|(serving, _)| serving.get(writer) < sequence);
        lacking.map(|(_, until)| until).filter(|&until| until > now).min()
    }
}

#[cfg(test)]
mod tests {
    use atalho_snapshot::WriterId;
    use futures_util::FutureExt;

    use super::*;

    const WRITE: Position = Position { writer: WriterId(1), sequence: 5 };

    fn at(sequence: u64) -> Cursor {
        [(WRITE.writer, sequence)].into_iter().collect()
    }

    fn with_node(node: NodeId) -> Leases {
        let leases = Leases::default();
        assert_eq!(leases.grant(node, at(4)), Duration::ZERO, "not before it is announced");
        assert!(!waits(&leases));
        leases.announced(leases.to_announce().0, Instant::now() + 2 * LEASE);
        assert_eq!(leases.grant(node, at(4)), LEASE);
        leases
    }

    fn waits(leases: &Leases) -> bool {
        leases.wait_for(WRITE).now_or_never().is_none()
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_waits_until_a_lease_acknowledges_is_released_or_lapses() {
        let [acknowledging, releasing, silent] = [1, 2, 3].map(with_node);
        assert!(waits(&acknowledging) && waits(&releasing) && waits(&silent));
        acknowledging.acknowledge(1, at(5));
        releasing.release(2);
        assert!(!waits(&acknowledging) && !waits(&releasing));
        let start = Instant::now();
        silent.wait_for(WRITE).await;
        assert_eq!(start.elapsed(), LEASE);
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_never_outlasts_its_announcement() {
        let leases = with_node(1);
        tokio::time::advance(LEASE + LEASE / 2).await;
        assert_eq!(leases.grant(1, at(4)), LEASE / 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_waits_for_the_nodes_of_another_writer_unless_they_have_moved_here() {
        let leases = with_node(1);
        leases.acknowledge(1, at(5));
        let peer =
            |node, serving| vec![Grantor { nodes: [node].into(), until: Timestamp::MAX, serving }];
        for (node, serving, waiting) in [(2, 4, true), (2, 5, false), (1, 4, false)] {
            leases.set_peers(peer(node, at(serving)));
            assert_eq!(waits(&leases), waiting);
        }
    }
}
