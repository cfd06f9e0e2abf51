//! Who keeps its connection when a port is full.
//!
//! A newcomer is never turned away, or whoever came first and stalled would own the port. The client
//! with the most connections gives up its quietest instead. All who have shown no key count as one
//! client, which goes first once it has more than a small share.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

const API_CONNECTIONS_MAX: u64 = 4096;
const PEER_CONNECTIONS_MAX: u64 = 1024;
const OPS_CONNECTIONS_MAX: u64 = 256;
/// A process that may open fewer has fewer connections in proportion, so that the three ports
/// together leave two thirds of its descriptors to the store, the shards and visitors.
const AMPLE_FILES: u64 = 16_384;
/// Anonymous connections go first above one in this many. Each is anonymous until its key is read.
const ANONYMOUS_ONE_IN: usize = 8;

/// The ports that speak HTTP, other than those for visitors.
#[derive(Clone, Copy)]
pub enum Port {
    /// For clients and nodes.
    Api,
    /// For other control planes.
    Peers,
    /// For health and metrics.
    Ops,
}

impl Port {
    /// The connections that it holds at once, in this process.
    pub fn connections_max(self) -> u64 {
        let most = match self {
            Self::Api => API_CONNECTIONS_MAX,
            Self::Peers => PEER_CONNECTIONS_MAX,
            Self::Ops => OPS_CONNECTIONS_MAX,
        };
        (most * atalho_kernel::raise_open_files_limit().min(AMPLE_FILES)).div_ceil(AMPLE_FILES)
    }
}

/// Whose a connection is.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Client {
    /// It has shown no key.
    Anonymous,
    /// Nodes and peers, whose long streams look quiet beside any owner's calls.
    Cluster,
    Owner(String),
}

pub(super) struct ConnectionLimiter {
    capacity: Arc<Semaphore>,
    anonymous_share: usize,
    connections: Mutex<Connections>,
}

/// Each client's connections, by when they last made a request.
#[derive(Default)]
struct Connections {
    clients: HashMap<Client, BTreeMap<Sequence, CancellationToken>>,
    last_sequence: Sequence,
}

type Sequence = u64;

/// One connection's entry in the limiter, which its requests keep up to date.
pub(super) struct ConnectionEntry {
    limiter: Arc<ConnectionLimiter>,
    key: Mutex<(Client, Sequence)>,
}

/// Counts against the limit until it is dropped. It goes with the socket, which a request may outlive.
pub(super) struct ConnectionPermit {
    pub(super) entry: Arc<ConnectionEntry>,
    /// The connection must close at once.
    pub(super) evicted: CancellationToken,
    _capacity: OwnedSemaphorePermit,
}

impl ConnectionLimiter {
    pub(super) fn new(count: u64) -> Arc<Self> {
        let count = count.try_into().unwrap_or(Semaphore::MAX_PERMITS);
        let (capacity, anonymous_share) = (Semaphore::new(count).into(), count / ANONYMOUS_ONE_IN);
        Arc::new(Self { capacity, anonymous_share, connections: Mutex::default() })
    }

    pub(super) fn is_full(&self) -> bool {
        self.capacity.available_permits() == 0
    }

    /// Tells the quietest connection of the client with the most to close.
    pub(super) fn evict(&self) {
        let mut connections = self.connections.lock();
        let quietest = connections.clients.iter().filter_map(|(client, connections)| {
            Some((connections.len(), Reverse(*connections.first_key_value()?.0), client))
        });
        let chosen = quietest.max_by_key(|&(count, sequence, client)| {
            (*client == Client::Anonymous && count > self.anonymous_share, count, sequence)
        });
        if let Some(key) = chosen.map(|(_, Reverse(sequence), client)| (client.clone(), sequence)) {
            connections.remove(&key).iter().for_each(CancellationToken::cancel);
        }
    }

    /// Waits until an evicted connection has closed, if need be.
    pub(super) async fn take(self: &Arc<Self>) -> ConnectionPermit {
        let _capacity = self.capacity.clone().acquire_owned().await.expect("it is never closed");
        let evicted = CancellationToken::new();
        let key = self.connections.lock().enter(Client::Anonymous, evicted.clone());
        let entry = Arc::new(ConnectionEntry { limiter: self.clone(), key: key.into() });
        ConnectionPermit { entry, evicted, _capacity }
    }
}

impl Connections {
    fn enter(&mut self, client: Client, evicted: CancellationToken) -> (Client, Sequence) {
        self.last_sequence += 1;
        self.clients.entry(client.clone()).or_default().insert(self.last_sequence, evicted);
        (client, self.last_sequence)
    }

    fn remove(&mut self, (client, sequence): &(Client, Sequence)) -> Option<CancellationToken> {
        let connections = self.clients.get_mut(client)?;
        let evicted = connections.remove(sequence);
        if connections.is_empty() {
            self.clients.remove(client);
        }
        evicted
    }
}

impl ConnectionEntry {
    /// Notes a request, and whose the connection is if that has just been learned.
    pub(super) fn hear(&self, client: Option<Client>) {
        let (mut key, mut connections) = (self.key.lock(), self.limiter.connections.lock());
        if let Some(evicted) = connections.remove(&key) {
            *key = connections.enter(client.unwrap_or_else(|| key.0.clone()), evicted);
        }
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        let key = self.entry.key.lock();
        self.entry.limiter.connections.lock().remove(&key);
    }
}

#[cfg(test)]
mod tests {
    use atalho_limits::limit;

    use super::*;

    #[tokio::test]
    async fn anonymous_clients_and_then_the_largest_give_up_their_quietest() {
        let (limiter, mut all) = (ConnectionLimiter::new(6), Vec::new());
        let ann = || Some(Client::Owner("ann".into()));
        for client in [Some(Client::Cluster), None, ann(), ann(), ann(), None] {
            assert!(!limiter.is_full());
            all.push(limiter.take().await);
            all.last().unwrap().entry.hear(client);
        }
        all[2].entry.hear(None);
        let mut order = Vec::new();
        while order.len() < all.len() && limiter.is_full() {
            limiter.evict();
            let is_new = |at: &usize| all[*at].evicted.is_cancelled() && !order.contains(at);
            order.push((0..all.len()).find(is_new).unwrap());
        }
        assert_eq!(order, [1, 5, 3, 4, 0, 2]);
    }

    #[tokio::test]
    async fn the_port_for_peers_is_full_at_its_limit() {
        let ample = limit("Open files below which those three shrink in proportion").value();
        let files = usize::try_from(atalho_kernel::raise_open_files_limit()).unwrap().min(ample);
        let (limiter, mut all) =
            (ConnectionLimiter::new(Port::Peers.connections_max()), Vec::new());
        while !limiter.is_full() {
            all.push(limiter.take().await);
        }
        assert_eq!(all.len(), (limit("Connections from peers").value() * files).div_ceil(ample));
    }

    #[tokio::test]
    async fn a_newcomer_outlasts_the_connections_of_an_owner_who_fills_the_port() {
        let (limiter, mut all) = (ConnectionLimiter::new(ANONYMOUS_ONE_IN as u64), Vec::new());
        while !limiter.is_full() {
            all.push(limiter.take().await);
        }
        all[1..].iter().for_each(|permit| permit.entry.hear(Some(Client::Owner("ann".into()))));
        limiter.evict();
        assert_eq!(all.iter().position(|permit| permit.evicted.is_cancelled()), Some(1));
    }
}
