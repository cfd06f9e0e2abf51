//! Several servers under one kind of traffic.

use crate::Bench;
use crate::peers::{Cost, Field, Peer, Server};
use crate::report::{Series, interleave};
use crate::workload::Traffic;

/// Each server's cost in every round.
pub(super) struct Race(Vec<(Peer, Vec<Cost>)>);

impl Race {
    /// Leaves out the servers that cannot take `traffic`.
    pub(super) fn run(bench: &Bench, field: &Field, traffic: Traffic) -> anyhow::Result<Self> {
        let can_take = |peer: Peer| match peer {
            Peer::Floor => traffic.depth == 1,
            _ => peer.has_tls() || !traffic.has_tls,
        };
        Self::by(bench, field, can_take, |server| server.cost(bench, traffic))
    }

    pub(super) fn by(
        bench: &Bench,
        field: &Field,
        takes_part: impl Fn(Peer) -> bool,
        measure: impl Fn(&Server) -> anyhow::Result<Cost>,
    ) -> anyhow::Result<Self> {
        let runners = Vec::from_iter(field.servers.iter().filter(|(peer, _)| takes_part(*peer)));
        let costs = interleave(bench, &runners, |(_, server)| measure(server))?;
        Ok(Self(runners.iter().map(|(peer, _)| *peer).zip(costs).collect()))
    }

    fn series(&self, peer: Peer, figure: impl Fn(&Cost) -> f64) -> Option<Series> {
        let (_, costs) = self.0.iter().find(|(runner, _)| *runner == peer)?;
        Some(Series::of(costs, figure))
    }

    pub(super) fn cpu(&self, peer: Peer) -> Option<Series> {
        self.series(peer, |cost| cost.micros_each)
    }

    /// The first's CPU over the second's.
    pub(super) fn ratio(&self, first: Peer, second: Peer) -> Option<Series> {
        Some(self.cpu(first)?.over(&self.cpu(second)?))
    }

    /// Microseconds for each request, and thousands of requests a second.
    pub(super) fn cells(&self, peer: Peer) -> [String; 2] {
        let rate = self.series(peer, |cost| cost.per_second / 1e3);
        [self.cpu(peer).map(|cpu| cpu.show(2)), rate.map(|rate| format!("{:.0}", rate.median()))]
            .map(Option::unwrap_or_default)
    }
}
