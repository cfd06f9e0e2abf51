//! A control plane without sockets, for tests that reach inside it.

use std::sync::Arc;

use atalho_replication::Grpc;
use atalho_store::{Db, Process};
use tempfile::TempDir;

use crate::metrics::Metrics;
use crate::schema::join_cluster;
use crate::server::Core;
use crate::settings::Settings;

/// It founds a cluster of its own, in a store that lasts as long as the folder. Nothing follows up on its writes.
pub(crate) async fn start(
    process: Arc<Process>,
    adjust: impl FnOnce(&mut Settings),
) -> (Arc<Core>, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let store = atalho_store_sqlite::Sqlite::open(&folder.path().join("db")).unwrap();
    let db = Db::new(Arc::new(store), process);
    let mut settings = Settings::plain("here", "http://h".parse().unwrap());
    adjust(&mut settings);
    let cluster = join_cluster(&db, &settings).await.unwrap();
    let network = Box::new(Grpc(cluster.peer_identity.clone()));
    let metrics = Arc::new(Metrics::register(&mut Default::default()));
    let core = Core::start(settings, db, cluster, (network, String::new()), metrics);
    (core.await.unwrap(), folder)
}
