//! A node that keeps its links in a map. It speaks the feed's protocol to the real other side.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use atalho_link::{Key, Link, Rules};
use atalho_protocol::v1::Report;
use atalho_replication::MemberState;
use atalho_snapshot::{Cursor, Delta};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::planes::Plane;
use super::world::World;
use crate::feed::UpdateSender;

pub(super) struct Node {
    pub(super) id: u64,
    pub(super) region: usize,
    pub(super) replica: Mutex<Replica>,
}

#[derive(Default)]
pub(super) struct Replica {
    pub(super) links: BTreeMap<Key, Link>,
    pub(super) rules: Rules,
    pub(super) cursor: Cursor,
    leased_until: Option<Instant>,
}

impl Replica {
    pub(super) fn is_healthy(&self) -> bool {
        self.leased_until.is_some_and(|until| until > Instant::now())
    }

    fn merge(&mut self, link: Link) {
        if link.supersedes(self.links.get(&link.key).map(|held| held.version)) {
            self.links.insert(link.key.clone(), link);
        }
    }
}

impl Node {
    pub(super) async fn run(self: Arc<Self>, world: Arc<World>) {
        loop {
            let mut planes = world.planes_in(self.region);
            planes.retain(|plane| plane.core.handles.settings.feeds);
            if let Some(plane) = world.one_of(&planes) {
                let followed = async {
                    self.catch_up(&world, &plane).await?;
                    self.follow(&world, &plane).await
                };
                // It does not notice a crash at once, and counts on its lease meanwhile.
                let noticed = async {
                    plane.machine.down.cancelled().await;
                    world.wait(0..2500).await;
                };
                tokio::select! {
                    biased;
                    () = noticed => {}
                    _ = followed => {}
                }
                self.replica.lock().leased_until = None;
            }
            world.wait(50..250).await;
        }
    }

    /// Takes a snapshot where deltas will not do. It stands for the shards of a replica that was
    /// built from the store.
    async fn catch_up(&self, world: &World, plane: &Plane) -> Option<()> {
        let (replication, cursor) = (plane.replication(), self.replica.lock().cursor.clone());
        plane.machine.step(false).await;
        let ahead = replication.regions.is_behind_for_good(&cursor).await.ok()?;
        if ahead || !cursor.covers(&replication.log.floor()) {
            world.note(
                if ahead { "rewind" } else { "snapshot" },
                format_args!("of node {}", self.id),
            );
            // The operator switches a region off only some time after it has been removed.
            let membership = replication.regions.membership();
            if ahead && membership.ids_where(MemberState::is_gone).next().is_none() {
                world.broken(format!(
                    "node {} was told to drop changes, with no region gone",
                    self.id
                ));
            }
            let (in_store, mut replica) = (replication.log.in_store(), self.replica.lock());
            if ahead {
                *replica = Replica::default();
            }
            world.stored(self.region).into_iter().for_each(|record| replica.merge(record.link));
            replica.cursor = replica.cursor.union(&in_store);
        }
        let cursor = self.replica.lock().cursor.clone();
        let rules = plane.core.handles.policy_repo.rules_covering(&cursor).await.ok()?;
        self.replica.lock().rules.extend(rules.iter().cloned());
        Some(())
    }

    async fn follow(&self, world: &World, plane: &Plane) -> Option<()> {
        let (sender, closing) = (UpdateSender::new(&plane.core.handles), plane.closing.clone());
        let cluster = plane.replication().cluster.identity().cluster;
        let ((reports, heard), (outbox, mut updates)) =
            (mpsc::unbounded_channel(), mpsc::channel(2));
        let feeding = async move {
            let fed = sender
                .send_updates(UnboundedReceiverStream::new(heard), &outbox, &closing, None)
                .await;
            if let Err(failure) = fed {
                drop(outbox.send(Err(failure)).await);
            }
        };
        plane.machine.process.spawn(feeding);
        let report = |renew, release| {
            let cursor = (&self.replica.lock().cursor).into();
            drop(reports.send(Ok(Report {
                node: self.id,
                cluster,
                cursor,
                renew,
                release,
                ..Report::default()
            })));
        };
        let (mut asked_at, mut ask_at) = (Instant::now(), Some(Instant::now()));
        loop {
            let until = ask_at.unwrap_or(asked_at + Duration::from_secs(10));
            let Ok(update) = timeout_at(until, updates.recv()).await else {
                ask_at.take()?;
                asked_at = Instant::now();
                plane.machine.step(false).await;
                report(true, false);
                continue;
            };
            if update.is_none() && plane.machine.down.is_cancelled() {
                return std::future::pending().await;
            }
            let tell = |failure: &tonic::Status| {
                world.say(format_args!("node {} hears: {}", self.id, failure.message()))
            };
            let update = update?.inspect_err(tell).ok()?;
            world.wait(if world.strikes(0.005) { 500..3000 } else { 1..3 }).await;
            if update.closing || world.strikes(0.003) {
                self.replica.lock().leased_until = None;
                report(false, update.closing || world.chance(0.5));
                return Some(());
            }
            let mut replica = self.replica.lock();
            for delta in update.deltas.iter().map(|bytes| Delta::decode(bytes).unwrap()) {
                replica.rules.extend(delta.rules);
                if replica.cursor.take(delta.writer, delta.sequence).unwrap() {
                    delta.links.into_iter().for_each(|link| replica.merge(link));
                }
            }
            if let Some(millis) = update.lease_millis {
                ask_at = Some(
                    Instant::now() + Duration::from_millis(if millis > 0 { 400 } else { 100 }),
                );
                if millis > 0 {
                    replica.leased_until = Some(asked_at + Duration::from_millis(millis.into()));
                }
            }
            drop(replica);
            if !update.deltas.is_empty() {
                report(false, false);
            }
        }
    }
}
