//! The admin keys that nobody with a key asked for: a cluster's first, and one in place of a lost one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use atalho_link::OwnerMark;
use atalho_store::Store;

use super::{ApiKey, Role};
use crate::cluster::Cluster;
use crate::db::Db;
use crate::instance::Instance;
use crate::metrics::Metrics;
use crate::peer::Grpc;
use crate::policy::KEY;
use crate::process::Process;
use crate::trail::Actor;
use crate::{Settings, StartError};

pub(crate) const ADMIN_KEY_FILE: &str = "admin.key";

impl Instance {
    /// Gives a new cluster its admin key. A key already in the file is used, and so never lost.
    pub(crate) async fn create_first_key(&self) -> Result<(), StartError> {
        // Elsewhere, the keys may only be slow to arrive.
        if self.regions.name != self.cluster.founder || self.policies.any(KEY, |_| true) {
            return Ok(());
        }
        let path = self.settings.data.join(ADMIN_KEY_FILE);
        let existing = fs::read_to_string(&path).ok().map(|text| text.trim().to_owned());
        let text = existing.filter(|text| ApiKey::id_of(text).is_some());
        let text = text.unwrap_or_else(|| ApiKey::draw(&self.process));
        write(&path, &text).map_err(|cause| StartError::File { path: path.clone(), cause })?;
        self.enact_admin_key(&text, "first start").await?;
        tracing::info!("the admin key is in {}", path.display());
        Ok(())
    }

    async fn enact_admin_key(&self, text: &str, actor: &str) -> Result<(), StartError> {
        let key = ApiKey::new(text, OwnerMark::UNMARKED, Role::Admin, self.process.now());
        let (terms, event) = key.into_change(&self.process, &Actor::internal(actor));
        Ok(self.enact(&self.ticket(), terms, Some(event)).await.map(drop)?)
    }
}

/// Makes a new admin key, with no more than access to the store. Control planes may be running.
///
/// It joins `region`, or the only one, as a writer for a moment.
pub async fn recover_admin_key(
    store: Arc<dyn Store>,
    region: Option<String>,
) -> Result<String, StartError> {
    let db = Db::new(store, Process::real());
    let missing = |cause| StartError::NothingToJoin(format!(" ({cause})"));
    let found = Cluster::read(&db).await.map_err(missing)?;
    let region = region.or(found.map(|cluster| cluster.founder)).unwrap_or_default();
    let nowhere =
        "http://localhost".parse().map_err(|cause: &str| StartError::Refused(cause.into()))?;
    let settings = Settings { join: true, feeds: false, ..Settings::plain(&region, nowhere) };
    let cluster = Cluster::join(&db, &settings).await?;
    let network = Box::new(Grpc(cluster.peer_identity.clone()));
    let metrics = Arc::new(Metrics::register(&mut Default::default()));
    let instance =
        Instance::start(settings, db, cluster, (network, String::new()), metrics).await?;

    let text = ApiKey::draw(&instance.process);
    let enacted = instance.enact_admin_key(&text, "key recovery").await;
    // If this fails, a control plane does it as after a crash.
    drop(instance.resign(Vec::new()).await);
    instance.process.end();
    enacted.map(|()| text)
}

fn write(path: &Path, key: &str) -> io::Result<()> {
    let staged = path.with_added_extension("new");
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&staged)?;
    writeln!(file, "{key}")?;
    file.sync_all()?;
    fs::rename(&staged, path)?;
    File::open(path.parent().unwrap_or(path))?.sync_all()
}
