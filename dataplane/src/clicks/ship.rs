//! Sends the spool's batches, oldest first, each until a control plane has taken it.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use atalho_protocol::describe_failure;
use atalho_protocol::v1::{ClickBatch, feed_client::FeedClient};
use atalho_snapshot::Replica;
use tokio::sync::{Notify, mpsc};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use super::Spool;
use crate::Control;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
/// After every control plane has been tried.
const RETRY: Duration = Duration::from_secs(1);
/// How long a stop goes on sending. The rest waits in the spool.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);

struct Shipper {
    spool: RefCell<Spool>,
    appended: Notify,
    last_appended: CancellationToken,
}

/// Ends soon after `flushes` does.
pub(super) async fn run(
    spool: Spool,
    mut flushes: mpsc::Receiver<Vec<u8>>,
    upstream: Option<(Control, Arc<Replica>)>,
) {
    let shipper = Shipper {
        spool: spool.into(),
        appended: Notify::new(),
        last_appended: CancellationToken::new(),
    };
    let append = async {
        while let Some(tallies) = flushes.recv().await {
            shipper.spool.borrow_mut().append(&tallies);
            shipper.appended.notify_one();
        }
        shipper.last_appended.cancel();
        sleep(DRAIN_TIMEOUT).await;
    };
    let send = async {
        match upstream {
            Some((control, replica)) => shipper.send_all(&control, &replica).await,
            None => shipper.last_appended.cancelled().await,
        }
    };
    tokio::select! {
        () = append => {}
        () = send => {}
    }
}

impl Shipper {
    async fn send_all(&self, control: &Control, replica: &Replica) {
        // The feed has refused to start if any is wrong.
        let channels = control.urls.iter().filter_map(|url| control.connect(url).ok());
        let (mut clients, mut failures) = (Vec::from_iter(channels.map(FeedClient::new)), 0);
        while !clients.is_empty() {
            let is_stopping = self.last_appended.is_cancelled();
            let oldest = self.spool.borrow_mut().oldest();
            let Some((id, tallies)) = oldest else {
                if is_stopping {
                    return;
                }
                self.last_appended.run_until_cancelled(self.appended.notified()).await;
                continue;
            };
            let cluster = replica.view().identity().unwrap_or_default().cluster;
            let call = clients[0].ship_clicks(ClickBatch {
                cluster,
                id: id.clone(),
                tallies: tallies.into(),
            });
            let outcome = timeout(ANSWER_TIMEOUT, call)
                .await
                .unwrap_or_else(|_| Err(Status::unavailable("it does not answer")));
            if self.settle(&id, outcome.err(), &mut failures) {
                continue;
            }
            clients.rotate_left(1);
            if failures.is_multiple_of(clients.len()) {
                if is_stopping {
                    return;
                }
                self.last_appended.run_until_cancelled(sleep(RETRY)).await;
            }
        }
    }

    /// Says whether the batch is done with.
    fn settle(&self, id: &str, failure: Option<Status>, failures: &mut usize) -> bool {
        let spool = &mut *self.spool.borrow_mut();
        match failure {
            Some(refusal) if refusal.code() == Code::InvalidArgument => {
                tracing::warn!(
                    "a batch of clicks is refused, and is dropped: {}",
                    refusal.message()
                );
                spool.counters.lost_batches.add(1);
            }
            Some(failure) => {
                if *failures == 0 {
                    tracing::warn!(
                        "cannot send clicks, so they wait in the spool: {}",
                        describe_failure(&failure)
                    );
                }
                *failures += 1;
                return false;
            }
            None => spool.counters.shipped_batches.add(1),
        }
        spool.remove(id);
        *failures = 0;
        true
    }
}
