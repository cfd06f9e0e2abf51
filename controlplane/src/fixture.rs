//! A control plane without sockets, for tests that reach inside it.

use std::sync::Arc;

use atalho_store::{Db, Process};
use tempfile::TempDir;

use crate::instance::Instance;
use crate::metrics::Metrics;
use crate::peer::Grpc;
use crate::schema::join_cluster;
use crate::settings::Settings;

/// It founds a cluster of its own, in a store that lasts as long as the folder.
pub(crate) async fn instance(process: Arc<Process>) -> (Arc<Instance>, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let store = atalho_store_sqlite::Sqlite::open(&folder.path().join("db")).unwrap();
    let db = Db::new(Arc::new(store), process);
    let settings = Settings::plain("here", "http://h".parse().unwrap());
    let cluster = join_cluster(&db, &settings).await.unwrap();
    let network = Box::new(Grpc(cluster.peer_identity.clone()));
    let metrics = Arc::new(Metrics::register(&mut Default::default()));
    let instance = Instance::start(settings, db, cluster, (network, String::new()), metrics);
    (instance.await.unwrap(), folder)
}
