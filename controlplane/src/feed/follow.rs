//! One node's stream of deltas and leases.

use std::time::Duration;

use atalho_protocol::v1;
use atalho_snapshot::Cursor;
use tokio::time::Instant;
use tonic::{Status, Streaming};

use super::{Feed, Outbox};
use crate::log::ReadError;

/// A node asks for a lease again only after it has applied all that came before the last answer.
/// If that takes it longer than this, it is not keeping up.
const KEEPING_UP: Duration = Duration::from_secs(1);

/// An answer to a request for a lease, which waits behind the deltas up to `after`.
struct Answer {
    lease: Duration,
    after: Cursor,
}

impl Feed {
    pub(super) async fn send_updates(
        &self,
        mut reports: Streaming<v1::Report>,
        outbox: &Outbox<v1::Update>,
    ) -> Result<(), Status> {
        let Some(first) = reports.message().await? else { return Ok(()) };
        if first.cluster != self.identity.cluster {
            return Err(Status::failed_precondition("the node belongs to another cluster"));
        }
        let (mut sent, mut head) = (Cursor::from(first.cursor.clone()), self.log.head());
        let mut last_asked = None;
        let mut answer = self.hear(first, &mut last_asked);
        loop {
            let behind = !sent.covers(&head.borrow_and_update());
            tokio::select! {
                report = reports.message() => {
                    let Some(report) = report? else { return Ok(()) };
                    answer = self.hear(report, &mut last_asked).or(answer);
                }
                room = outbox.reserve(), if behind || answer.is_some() => {
                    let Ok(room) = room else { return Ok(()) };
                    let deltas = self.log.read(&mut sent).await.map_err(|error| match error {
                        ReadError::BelowFloor => Status::out_of_range(error.to_string()),
                        ReadError::Store(_) => Status::unavailable(error.to_string()),
                    })?;
                    let lease = answer.take_if(|answer| sent.covers(&answer.after)).map(|answer| answer.lease);
                    let lease_millis = lease.map(|lease| lease.as_millis().try_into().unwrap_or(0));
                    room.send(Ok(v1::Update { deltas, lease_millis }));
                }
                _ = head.changed(), if !behind => {}
            }
        }
    }

    fn hear(&self, report: v1::Report, last_asked: &mut Option<Instant>) -> Option<Answer> {
        let serving = Cursor::from(report.cursor);
        if report.release {
            self.leases.release(report.node);
            return None;
        } else if !report.renew {
            self.leases.acknowledge(report.node, serving);
            return None;
        }
        let prompt =
            last_asked.replace(Instant::now()).is_some_and(|last| last.elapsed() < KEEPING_UP);
        let lease = if prompt || serving.covers(&self.log.head().borrow()) {
            self.leases.grant(report.node, serving)
        } else {
            self.leases.acknowledge(report.node, serving);
            Duration::ZERO
        };
        // The head is read after the grant: any write that is not in it will wait for the node.
        Some(Answer { lease, after: self.log.head().borrow().clone() })
    }
}
