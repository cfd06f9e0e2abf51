//! Trying the control planes that a store lists, before or without joining them.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net as unix;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use atalho_protocol::{deepest_cause, v1};
use atalho_replication::{
    Cluster, Grpc, Heartbeat, Network, RegionState, WriterInfo, decode, within,
};
use atalho_store::{Db, Process, Range, Store, StoreError};
use futures_util::future::join_all;

use crate::error::StartError;
use crate::folder::DataFolder;

/// A start waits this long for a control plane that is listed and does not answer.
const IDENTIFY_TIMEOUT: Duration = Duration::from_secs(1);

/// How a try of one control plane ended.
pub struct Reach {
    /// Its region.
    pub region: String,
    /// Where it says that its peers reach it.
    pub address: String,
    /// Why that failed, if it did.
    pub failure: Option<String>,
}

/// Connects to every control plane that `store` lists. None if it holds no cluster.
pub async fn reach_peers(store: Arc<dyn Store>) -> Result<Option<Vec<Reach>>, StartError> {
    let db = Db::new(store, Process::real());
    let Some(cluster) = Cluster::read(&db).await? else { return Ok(None) };
    if cluster.copying {
        return Err(StartError::HalfCopied);
    }
    let region_states = db.whole_range::<RegionState>(Range::all(cluster.key())).await?;
    let open = writers(&region_states)
        .filter(|(_, writer)| writer.sealed.is_none() && !writer.address.is_empty());
    let tries = open.map(async |(region, writer)| Reach {
        region: region.into(),
        address: writer.address.clone(),
        failure: connect(&cluster, &writer.address).await.err(),
    });
    Ok(Some(join_all(tries).await))
}

/// The address of a control plane of `cluster` that is running, on this machine or where `region_states` say. It makes no call.
pub(crate) async fn find_running(
    cluster: &Cluster,
    region_states: &[RegionState],
) -> Option<String> {
    let mut addresses = addresses(writers(region_states).map(|(_, writer)| writer));
    addresses.extend(advertised(cluster));
    let tries = addresses
        .into_iter()
        .map(async |address| connect(cluster, &address).await.ok().map(|()| address));
    join_all(tries).await.into_iter().flatten().next()
}

/// Tells a restore on this machine where we listen, for as long as the socket lives. A backup cannot,
/// since a port on loopback is drawn anew at each start. The socket's name is all that it is for.
pub(crate) fn advertise(cluster: &Cluster, address: &str) -> Option<UnixDatagram> {
    let name = format!("atalho/{}/{address}", cluster.key());
    UnixDatagram::bind_addr(&unix::SocketAddr::from_abstract_name(name).ok()?).ok()
}

/// Only a restore may ask, since only it knows that it is the copy. Anyone can name a socket, so these
/// are hints, and none may lead off this machine.
fn advertised(cluster: &Cluster) -> Vec<String> {
    let sockets = std::fs::read("/proc/net/unix").unwrap_or_default();
    let (sockets, prefix) =
        (String::from_utf8_lossy(&sockets), format!(" @atalho/{}/", cluster.key()));
    let all =
        sockets.lines().filter_map(|line| line.split_once(&prefix)?.1.parse::<SocketAddr>().ok());
    all.filter(|address| address.ip().is_loopback()).map(|address| address.to_string()).collect()
}

/// The address of a control plane of our cluster and region that writes to another store than ours.
/// Ours is then a copy of that one.
pub(crate) async fn find_original(
    db: &Db,
    network: &dyn Network,
    ours: &RegionState,
    own_address: &str,
) -> Result<Option<String>, StoreError> {
    let region = ours.region();
    let listed =
        ours.registries.get(&region).into_iter().flat_map(|registry| registry.writers.values());
    let mut addresses = addresses(listed);
    addresses.remove(own_address);
    let heartbeats = async || {
        let all = Heartbeat::all_of(db, region).await?;
        Ok::<_, StoreError>(Vec::from_iter(all.into_iter().map(|beat| beat.request_id)))
    };
    let before = heartbeats().await?;
    let has_beaten = async |address: String| {
        let request = tonic::Request::new(v1::IdentifyRequest { beat: true });
        let answer = within(IDENTIFY_TIMEOUT, network.dial(&address).ok()?.identify(request)).await;
        let theirs: RegionState = decode(answer.ok()?.get_ref()).ok()?;
        (theirs.region() == region).then_some(address)
    };
    let beaten = join_all(Vec::from_iter(addresses.into_iter().map(has_beaten)))
        .await
        .into_iter()
        .flatten()
        .next();
    // A heartbeat that it has stored just now would be in a store that we shared.
    Ok(if beaten.is_some() && heartbeats().await? == before { beaten } else { None })
}

/// The writers of the regions that are not gone, each with its region's name.
fn writers(region_states: &[RegionState]) -> impl Iterator<Item = (&str, &WriterInfo)> {
    let latest = region_states
        .iter()
        .map(|region_state| &region_state.membership)
        .max_by_key(|membership| membership.epoch);
    region_states.iter().flat_map(move |region_state| {
        let region = region_state.region();
        let membership = latest.unwrap_or(&region_state.membership);
        let registry =
            region_state.registries.get(&region).filter(|_| !membership.state(region).is_gone());
        let all = registry.into_iter().flat_map(|registry| registry.writers.values());
        all.map(move |writer| (membership.name(region), writer))
    })
}

/// Where those writers listened, and where their successors in the same folders of this machine do.
fn addresses<'a>(writers: impl Iterator<Item = &'a WriterInfo>) -> BTreeSet<String> {
    let both = |writer: &WriterInfo| {
        let folder = Some(Path::new(&writer.folder)).filter(|folder| folder.is_absolute());
        [Some(writer.address.clone()), folder.and_then(|folder| DataFolder(folder).peer_address())]
    };
    writers.flat_map(both).flatten().filter(|address| !address.is_empty()).collect()
}

/// Only a holder of the cluster's key gets through this.
async fn connect(cluster: &Cluster, address: &str) -> Result<(), String> {
    let network = Grpc(cluster.peer_identity.clone());
    let connected = async { network.endpoint(address)?.connect().await };
    let connected = tokio::time::timeout(3 * IDENTIFY_TIMEOUT, connected).await;
    connected.map_err(|_| "it does not answer")?.map(drop).map_err(|error| deepest_cause(&error))
}
