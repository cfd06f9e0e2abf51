//! What a server hears from whoever runs it, and what it tells systemd.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sd_notify::NotifyState::{self, Ready, Status, Stopping, Watchdog};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::sleep;

/// A server that is not ready by then counts as started all the same. It may be fetching shards for
/// an hour, or serving all links but those of one.
const START_PATIENCE: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(10);
const REPORT_EVERY: Duration = Duration::from_millis(500);

/// It fails with the reason.
pub(super) type Readiness = Arc<dyn Fn() -> Result<(), String> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Probes {
    pub(super) readiness: Readiness,
    pub(super) is_alive: Arc<dyn Fn() -> bool + Send + Sync>,
}

impl Probes {
    /// Reports in the background until the process ends. While a thread is stuck the watchdog goes
    /// unfed, so that systemd restarts the process.
    pub(super) fn report(self) {
        tokio::spawn(async move {
            let began = Instant::now();
            while (self.readiness)().is_err() && began.elapsed() < START_PATIENCE {
                sleep(LOOK_EVERY).await;
            }
            tell(&[Ready]);
            let mut before = String::new();
            loop {
                let is_alive = (self.is_alive)();
                let state = match (self.readiness)() {
                    _ if !is_alive => "a serving thread is stuck".into(),
                    Ok(()) => "ready".into(),
                    Err(cause) => format!("not ready: {}", cause.replace('\n', " ")),
                };
                if is_alive {
                    tell(&[Watchdog]);
                }
                if std::mem::replace(&mut before, state.clone()) != state {
                    tell(&[Status(&state)]);
                    if !is_alive {
                        tracing::error!("{state}");
                    }
                }
                sleep(REPORT_EVERY).await;
            }
        });
    }
}

/// Without systemd, this does nothing.
fn tell(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::debug!("cannot notify systemd: {error}");
    }
}

pub(super) struct Stop {
    terminate: Signal,
    interrupt: Signal,
}

impl Stop {
    pub(super) fn listen() -> std::io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    pub(super) async fn asked(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
        tracing::info!("stopping");
        tell(&[Stopping]);
    }

    /// Waits for `condition`. False if a stop was asked for first.
    pub(super) async fn until(&mut self, condition: impl Fn() -> bool) -> bool {
        while !condition() {
            if tokio::time::timeout(LOOK_EVERY, self.asked()).await.is_ok() {
                return false;
            }
        }
        true
    }
}
