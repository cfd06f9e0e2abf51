//! What `atalho status` shows: every region, writer and node, as this control plane knows them.

use std::collections::BTreeMap;

use atalho_link::{RegionId, Timestamp};
use atalho_protocol::v1;
use atalho_snapshot::Cursor;

use super::State;
use crate::error::ApiError;
use crate::instance::Instance;
use crate::log::Heartbeat;
use crate::metrics::Metrics;
use crate::process::TICK;

impl Instance {
    pub(crate) async fn list_regions(&self) -> v1::ListRegionsResponse {
        let membership = self.regions.membership();
        let mut regions = Vec::new();
        let alone = membership.regions.len() == 1;
        let newest = |&(&id, member): &(&RegionId, &super::membership::Member)| {
            membership.named(&member.name) == Some(id)
        };
        for (&id, member) in membership.regions.iter().filter(newest) {
            let roster = self.regions.roster(id).filter(|_| !member.state.is_gone());
            let count = |slots: super::Slots| slots.len().try_into().unwrap_or(u32::MAX);
            regions.push(v1::Region {
                name: member.name.clone(),
                state: member.state.name().into(),
                lead: id == membership.lead,
                slots: roster.as_ref().map_or(0, |roster| count(roster.slots)),
                slots_due: count(membership.slots_of(id)),
                lag_seconds: match &roster {
                    Some(roster) => self.lag(&roster.stored, |of| of != id).await,
                    None => None,
                },
                heard_seconds: roster.filter(|_| !alone).map(|roster| self.age(roster.written_at)),
            });
        }
        v1::ListRegionsResponse { regions }
    }

    pub(crate) async fn status(&self) -> Result<v1::ClusterStatus, ApiError> {
        self.regions.read_all().await?;
        let membership = self.regions.membership();
        let mut writers = vec![];
        let mut nodes = BTreeMap::new();
        for region in membership.those(|state| !state.is_gone()) {
            let heartbeats = Heartbeat::all_of(&self.db, region).await?;
            for (id, listed) in self.log.open_writers(region) {
                let ours = (id == self.writer.id()).then(|| self.heartbeat());
                let heartbeat =
                    ours.as_ref().or(heartbeats.iter().find(|beat| beat.writer() == id));
                let region = membership.name(region);
                for node in heartbeat.iter().flat_map(|beat| &beat.nodes) {
                    // A node that has moved is still reported for a while by the writer that it left.
                    if nodes.contains_key(&(region, node.id)) && !node.leased {
                        continue;
                    }
                    nodes.insert(
                        (region, node.id),
                        v1::NodeStatus {
                            name: node.name.clone(),
                            region: region.into(),
                            writer: id.to_string(),
                            leased: node.leased,
                            lag_seconds: self.lag(&node.serving, |_| true).await,
                        },
                    );
                }
                writers.push(v1::WriterStatus {
                    id: id.to_string(),
                    region: region.into(),
                    address: listed.address,
                    feeds: listed.feeds,
                    connected: ours.is_some() || self.peers.is_connected(id),
                    lag_seconds: match heartbeat {
                        Some(beat) => self.lag(&beat.head, |_| true).await,
                        None => None,
                    },
                    heard_seconds: heartbeat.map(|beat| self.age(beat.written_at)),
                });
            }
        }
        let region = self.regions.name.clone();
        let regions = self.list_regions().await.regions;
        let mut nodes = Vec::from_iter(nodes.into_values());
        nodes.sort_by(|a, b| (&a.region, &a.name).cmp(&(&b.region, &b.name)));
        Ok(v1::ClusterStatus {
            region,
            regions,
            writers,
            nodes,
            edges: self.edge_statuses().await?,
            sinks: self.sink_statuses().await?,
        })
    }

    /// Keeps the gauges that no work of ours would set, since they tell of work that is not done.
    pub(crate) async fn gauge_for_ever(&self) {
        let Metrics { store_away, region_lag_seconds, .. } = &*self.metrics;
        loop {
            store_away.set(self.db.is_away().into());
            let ours = self.regions.ours();
            region_lag_seconds.clear();
            for region in ours.membership.those(|state| state == State::Active) {
                let lag = self.process.now().since(ours.heard(region).at).as_secs();
                let label = [("of", ours.membership.name(region).into())];
                let is_ours = region == self.regions.here;
                region_lag_seconds.get_or_create(&label).set(if is_ours {
                    0
                } else {
                    lag.cast_signed()
                });
            }
            tokio::time::sleep(TICK).await;
        }
    }

    async fn lag(&self, cursor: &Cursor, of: impl Fn(RegionId) -> bool) -> Option<f64> {
        let mut lag = 0.0_f64;
        for first in self.log.first_lacking(cursor).into_iter().filter(|p| of(p.writer.region())) {
            lag = lag.max(self.age(self.log.entries(first).await.ok()?.first()?.row.written_at));
        }
        Some(lag)
    }

    fn age(&self, time: Timestamp) -> f64 {
        self.process.now().since(time).as_secs_f64()
    }
}
