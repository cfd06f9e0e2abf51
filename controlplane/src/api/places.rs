//! Who keeps its connection when a port is full.
//!
//! A newcomer is never turned away, or whoever came first and stalled would own the port. The party
//! with the most connections gives up its quietest instead. All who have shown no key are one
//! party, which goes first once it has more than a small share.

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
/// Strangers go first above one place in this many. Every client is one until its key is read.
const STRANGERS_ONE_IN: usize = 8;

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
pub(super) enum Party {
    /// It has shown no key.
    Strangers,
    /// Nodes and peers, whose long streams look quiet beside any owner's calls.
    Cluster,
    Owner(String),
}

pub(super) struct Places {
    room: Arc<Semaphore>,
    strangers_share: usize,
    roll: Mutex<Roll>,
}

/// Each party's connections, by when they last made a request.
#[derive(Default)]
struct Roll {
    parties: HashMap<Party, BTreeMap<Turn, CancellationToken>>,
    last_turn: Turn,
}

type Turn = u64;

/// One connection's entry in the roll, which its requests keep up to date.
pub(super) struct Place {
    places: Arc<Places>,
    entry: Mutex<(Party, Turn)>,
}

/// Holds a place until it is dropped. It goes with the socket, which a request may outlive.
pub(super) struct Tenancy {
    pub(super) place: Arc<Place>,
    /// The connection must close at once.
    pub(super) evicted: CancellationToken,
    _room: OwnedSemaphorePermit,
}

impl Places {
    pub(super) fn new(count: u64) -> Arc<Self> {
        let count = count.try_into().unwrap_or(Semaphore::MAX_PERMITS);
        let (room, strangers_share) = (Semaphore::new(count).into(), count / STRANGERS_ONE_IN);
        Arc::new(Self { room, strangers_share, roll: Mutex::default() })
    }

    pub(super) fn are_full(&self) -> bool {
        self.room.available_permits() == 0
    }

    /// Tells the quietest connection of the greediest party to close.
    pub(super) fn evict(&self) {
        let mut roll = self.roll.lock();
        let quietest = roll.parties.iter().filter_map(|(party, connections)| {
            Some((connections.len(), Reverse(*connections.first_key_value()?.0), party))
        });
        let chosen = quietest.max_by_key(|&(count, turn, party)| {
            (*party == Party::Strangers && count > self.strangers_share, count, turn)
        });
        if let Some(entry) = chosen.map(|(_, Reverse(turn), party)| (party.clone(), turn)) {
            roll.strike(&entry).iter().for_each(CancellationToken::cancel);
        }
    }

    /// Waits until an evicted connection has closed, if need be.
    pub(super) async fn take(self: &Arc<Self>) -> Tenancy {
        let _room = self.room.clone().acquire_owned().await.expect("it is never closed");
        let evicted = CancellationToken::new();
        let entry = self.roll.lock().enter(Party::Strangers, evicted.clone());
        let place = Arc::new(Place { places: self.clone(), entry: entry.into() });
        Tenancy { place, evicted, _room }
    }
}

impl Roll {
    fn enter(&mut self, party: Party, evicted: CancellationToken) -> (Party, Turn) {
        self.last_turn += 1;
        self.parties.entry(party.clone()).or_default().insert(self.last_turn, evicted);
        (party, self.last_turn)
    }

    fn strike(&mut self, (party, turn): &(Party, Turn)) -> Option<CancellationToken> {
        let connections = self.parties.get_mut(party)?;
        let evicted = connections.remove(turn);
        if connections.is_empty() {
            self.parties.remove(party);
        }
        evicted
    }
}

impl Place {
    /// Notes a request, and whose the connection is if that has just been learned.
    pub(super) fn hear(&self, party: Option<Party>) {
        let (mut entry, mut roll) = (self.entry.lock(), self.places.roll.lock());
        if let Some(evicted) = roll.strike(&entry) {
            *entry = roll.enter(party.unwrap_or_else(|| entry.0.clone()), evicted);
        }
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        let entry = self.place.entry.lock();
        self.place.places.roll.lock().strike(&entry);
    }
}

#[cfg(test)]
mod tests {
    use atalho_limits::limit;

    use super::*;

    #[tokio::test]
    async fn strangers_and_then_the_largest_party_give_up_their_quietest() {
        let (places, mut all) = (Places::new(6), Vec::new());
        let ann = || Some(Party::Owner("ann".into()));
        for party in [Some(Party::Cluster), None, ann(), ann(), ann(), None] {
            assert!(!places.are_full());
            all.push(places.take().await);
            all.last().unwrap().place.hear(party);
        }
        all[2].place.hear(None);
        let mut order = Vec::new();
        while order.len() < all.len() && places.are_full() {
            places.evict();
            let is_new = |at: &usize| all[*at].evicted.is_cancelled() && !order.contains(at);
            order.push((0..all.len()).find(is_new).unwrap());
        }
        assert_eq!(order, [1, 5, 3, 4, 0, 2]);
    }

    #[tokio::test]
    async fn the_port_for_peers_is_full_at_its_limit() {
        let ample = limit("Open files below which those three shrink in proportion").value();
        let files = usize::try_from(atalho_kernel::raise_open_files_limit()).unwrap().min(ample);
        let (places, mut all) = (Places::new(Port::Peers.connections_max()), Vec::new());
        while !places.are_full() {
            all.push(places.take().await);
        }
        assert_eq!(all.len(), (limit("Connections from peers").value() * files).div_ceil(ample));
    }

    #[tokio::test]
    async fn a_newcomer_outlasts_the_connections_of_an_owner_who_fills_the_port() {
        let (places, mut all) = (Places::new(STRANGERS_ONE_IN as u64), Vec::new());
        while !places.are_full() {
            all.push(places.take().await);
        }
        all[1..].iter().for_each(|tenancy| tenancy.place.hear(Some(Party::Owner("ann".into()))));
        places.evict();
        assert_eq!(all.iter().position(|tenancy| tenancy.evicted.is_cancelled()), Some(1));
    }
}
