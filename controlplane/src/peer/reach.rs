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
    let Some(membership) = latest else { return Ok(Some(Vec::new())) };
    let mut listed = Vec::new();
    for roster in rosters.iter().filter(|roster| !membership.state(roster.region()).is_gone()) {
        let Some(listing) = roster.listings.get(&roster.region()) else { continue };
        for writer in listing.writers.values() {
            if writer.sealed.is_none() && !writer.address.is_empty() {
                listed.push((membership.name(roster.region()), &writer.address));
            }
        }
    }
    let network = Grpc(cluster.peer_identity);
    let tries = listed.into_iter().map(async |(region, address)| {
        let connected = async { network.endpoint(address)?.connect().await };
        let failure = connected.await.err().map(|error| deepest_cause(&error));
        Reach { region: region.into(), address: address.clone(), failure }
    });
    Ok(Some(join_all(tries).await))
}
