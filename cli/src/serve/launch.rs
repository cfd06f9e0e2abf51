//! Starting the control plane of `up`. Its node needs no store, and so does not wait for one that is
//! full, damaged or away.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use atalho_controlplane::{ControlPlane, Launcher, StartError};
use atalho_store::StoreError;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::supervisor::Readiness;
use crate::store::StoreSettings;

/// How long the node waits for a start that neither fails nor ends.
const START_WAIT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(2);

/// A control plane that is running, or is still trying to.
pub(super) struct Launch {
    task: JoinHandle<anyhow::Result<ControlPlane>>,
    /// Why it is not running yet.
    cause: watch::Sender<String>,
    running: Arc<OnceLock<Readiness>>,
    /// It must not outlive the start, or its ports would stay open after a stop.
    launcher: Weak<Launcher>,
}

impl Launch {
    /// Unless it `may_wait` for its store, the first failure is the end.
    pub(super) fn begin(
        launcher: Launcher,
        (store, data): (StoreSettings, PathBuf),
        may_wait: bool,
    ) -> Self {
        let cause = watch::Sender::new(
            "the control plane is starting, and its store is slow to answer".to_owned(),
        );
        let (launcher, running) = (Arc::new(launcher), Arc::<OnceLock<Readiness>>::default());
        let shared = (launcher.clone(), cause.clone(), running.clone());
        let task = tokio::spawn(async move {
            let (launcher, cause, running) = shared;
            loop {
                let started = async {
                    anyhow::Ok(launcher.start(store.open_for_server(&data).await?).await?)
                };
                match started.await {
                    Ok(plane) => {
                        running.get_or_init(|| Arc::new(plane.readiness()));
                        return Ok(plane);
                    }
                    Err(error) if may_wait && is_the_stores(&error) => {
                        let now =
                            format!("the control plane cannot start, and keeps trying: {error:#}");
                        if cause.send_replace(now.clone()) != now {
                            tracing::error!("{now}");
                        }
                    }
                    Err(error) => return Err(error),
                }
                sleep(RETRY).await;
            }
        });
        Self { task, cause, running, launcher: Arc::downgrade(&launcher) }
    }

    /// None if it has failed once, or takes long, and there is a node that could serve meanwhile.
    pub(super) async fn first_try(
        &mut self,
        may_wait: bool,
    ) -> anyhow::Result<Option<ControlPlane>> {
        let mut failures = self.cause.subscribe();
        tokio::select! {
            started = &mut self.task => started?.map(Some),
            _ = timeout(START_WAIT, failures.changed()), if may_wait => Ok(None),
        }
    }

    /// Refuses calls, with the cause, until it is running.
    pub(super) async fn finish(&mut self) -> anyhow::Result<ControlPlane> {
        let cause = self.cause.subscribe();
        let Some(launcher) = self.launcher.upgrade() else { return (&mut self.task).await? };
        tokio::select! {
            started = &mut self.task => started?,
            error = launcher.refuse_calls(move || cause.borrow().clone()) => Err(error.into()),
        }
    }

    pub(super) fn readiness(&self) -> impl Fn() -> Result<(), String> + Send + Sync + use<> {
        let (cause, running) = (self.cause.subscribe(), self.running.clone());
        move || running.get().map_or_else(|| Err(cause.borrow().clone()), |check| check())
    }
}

fn is_the_stores(error: &anyhow::Error) -> bool {
    error.is::<StoreError>() || matches!(error.downcast_ref(), Some(StartError::Store(_)))
}
