//! Trying each control plane's port for peers, from outside the cluster.

use std::sync::Arc;

use atalho_protocol::deepest_cause;
use atalho_store::{Range, Store};
use futures_util::future::join_all;

use super::Grpc;
use crate::StartError;
use crate::cluster::Cluster;
use crate::db::{Db, Numeral};
use crate::process::Process;
use crate::region::Roster;

/// How a try of one control plane ended.
pub struct Reach {
    /// Its region.
    pub region: String,
    /// Where it says that its peers reach it.
    pub address: String,
    /// Why that failed, if it did.
    pub failure: Option<String>,
}

/// Connects to every control plane that `store` lists, and changes nothing. None if it holds no cluster.
pub async fn reach_peers(store: Arc<dyn Store>) -> Result<Option<Vec<Reach>>, StartError> {
    let db = Db::new(store, Process::real());
    let Some(cluster) = Cluster::read(&db).await? else { return Ok(None) };
    if cluster.copying {
        return Err(StartError::HalfCopied);
    }
    let rosters = db.range::<Roster>(Range::all(Numeral(cluster.identity.cluster))).await?;
    let latest =
        rosters.iter().map(|roster| &roster.membership).max_by_key(|membership| membership.epoch);
    let (network, mut listed) = (Grpc(cluster.peer_identity), Vec::new());
    for (roster, membership) in rosters.iter().zip(latest.into_iter().cycle()) {
        let listing = roster
            .listings
            .get(&roster.region())
            .filter(|_| !membership.state(roster.region()).is_gone());
        let writers = listing.into_iter().flat_map(|listing| listing.writers.values());
        let running =
            writers.filter(|writer| writer.sealed.is_none() && !writer.address.is_empty());
        listed.extend(running.map(|writer| (membership.name(roster.region()), &writer.address)));
    }
    let tries = listed.into_iter().map(async |(region, address)| {
        let connected = async { network.endpoint(address)?.connect().await };
        let failure = connected.await.err().map(|error| deepest_cause(&error));
        Reach { region: region.into(), address: address.clone(), failure }
    });
    Ok(Some(join_all(tries).await))
}
