//! The other control planes of our region: whether each is alive, and what its nodes are serving.

use std::collections::BTreeMap;

use atalho_model::Position;
use atalho_snapshot::WriterId;
use atalho_store::{StoreError, TICK, Watched};
use tokio::time::Instant;

use crate::instance::{Instance, Job};
use crate::log::{ALIVE_FOR, Heartbeat, Listed};
use crate::region::Mark;

/// Has an entry for ourselves too.
#[derive(Default)]
pub(crate) struct Siblings(Watched<BTreeMap<WriterId, Sibling>>);

struct Sibling {
    heartbeat: Option<Heartbeat>,
    /// When we first saw that heartbeat, or that there was none.
    seen_at: Instant,
    /// How far it has told us directly that its nodes serve our log.
    served: Option<Position>,
}

impl Sibling {
    fn is_fenced(&self) -> bool {
        self.heartbeat.as_ref().is_some_and(|beat| beat.fenced)
    }

    fn serves(&self, Position { writer, sequence }: Position) -> bool {
        self.served.is_some_and(|told| told.writer == writer && told.sequence >= sequence)
            || self.heartbeat.as_ref().is_some_and(|beat| beat.serving.get(writer) >= sequence)
    }
}

impl Siblings {
    pub(crate) fn observe(&self, writer: WriterId, heartbeat: Option<Heartbeat>) {
        let id = |beat: &Option<Heartbeat>| beat.as_ref().map(|beat| beat.request_id.clone());
        self.update(writer, |sibling| {
            if id(&sibling.heartbeat) != id(&heartbeat) && !sibling.is_fenced() {
                sibling.heartbeat = heartbeat;
                sibling.seen_at = Instant::now();
            }
        });
    }

    pub(crate) fn told(&self, writer: WriterId, served: Position) {
        self.update(writer, |sibling| sibling.served = sibling.served.max(Some(served)));
    }

    pub(crate) fn heartbeat(&self, writer: WriterId) -> Option<Heartbeat> {
        self.0.with(|all| all.get(&writer)?.heartbeat.clone())
    }

    pub(crate) fn is_fenced(&self, writer: WriterId) -> bool {
        self.0.with(|all| all.get(&writer).is_some_and(Sibling::is_fenced))
    }

    /// The earliest of the marks of `writers`. None if one of them has made none.
    pub(crate) fn mark_of(&self, writers: &[(WriterId, Listed)]) -> Option<Mark> {
        let marks = writers.iter().map(|&(id, _)| self.heartbeat(id).map(|beat| beat.mark));
        marks.collect::<Option<Vec<_>>>()?.into_iter().reduce(Mark::earliest)
    }

    fn update(&self, writer: WriterId, change: impl FnOnce(&mut Sibling)) {
        let new = || Sibling { heartbeat: None, seen_at: Instant::now(), served: None };
        self.0.change(|all| change(all.entry(writer).or_insert_with(new)));
    }

    /// When each that is not fenced will have been silent for too long.
    fn deadlines(&self, ours: WriterId) -> Vec<(WriterId, Instant)> {
        self.0.with(|all| {
            let others = all.iter().filter(|&(&id, sibling)| id != ours && !sibling.is_fenced());
            others.map(|(&id, sibling)| (id, sibling.seen_at + ALIVE_FOR)).collect()
        })
    }
}

impl Instance {
    /// Returns when every node with a lease from a writer that is not one of `ours` serves `position`.
    ///
    /// Our roster must have been read since the entry was stored. A control plane that is not in
    /// it yet finds the entry before it grants any lease.
    pub(crate) async fn wait_for_siblings(&self, position: Position, ours: &[WriterId]) {
        let open = self.log.open_writers(self.regions.here);
        for (id, _) in open.iter().filter(|(id, listed)| listed.feeds && !ours.contains(id)) {
            let done = |sibling: &Sibling| sibling.is_fenced() || sibling.serves(position);
            let over = || !self.log.is_open(*id);
            self.siblings.0.until(|all| all.get(id).is_some_and(done) || over()).await;
        }
    }

    /// Reads the rosters, and our region's heartbeats and logs. Returns those heartbeats.
    pub(crate) async fn survey(&self) -> Result<Vec<Heartbeat>, StoreError> {
        let here = self.regions.here;
        self.regions.read_all().await?;
        let open = self.log.open_writers(here);
        let heartbeats = Heartbeat::all_of(&self.db, here).await?;
        for &(writer, _) in &open {
            let heartbeat = heartbeats.iter().find(|beat| beat.writer() == writer).cloned();
            let sequence = heartbeat.as_ref().map_or(0, |beat| beat.head.get(writer));
            self.log.reached(Position { writer, sequence });
            self.siblings.observe(writer, heartbeat);
        }
        self.siblings.0.change(|all| all.retain(|&id, _| self.log.is_open(id)));
        self.log.poll(here).await?;
        Ok(heartbeats)
    }

    pub(crate) async fn watch_siblings(&self) {
        let round = async || {
            let deadlines = self.siblings.deadlines(self.writer.id());
            let next = deadlines.iter().map(|&(_, at)| at).filter(|&at| at > Instant::now());
            tokio::time::sleep_until(next.fold(Instant::now() + TICK, Instant::min)).await;
            let surveyed = self.survey().await;
            if surveyed.is_err() || self.db.is_away() {
                // They are probably cut off from the store as we are, and not dead.
                let forgive = |sibling: &mut Sibling| sibling.seen_at = Instant::now();
                self.siblings.0.with(|all| all.values_mut().for_each(forgive));
            }
            surveyed?;
            self.fence_the_silent().await
        };
        self.process
            .workers
            .every(std::time::Duration::ZERO, "follow the other control planes", round)
            .await;
    }

    async fn fence_the_silent(&self) -> Result<(), StoreError> {
        for (writer, _) in self.siblings.deadlines(self.writer.id()) {
            let silent = |sibling: &&Sibling| sibling.seen_at.elapsed() >= ALIVE_FOR;
            let last = self
                .siblings
                .0
                .with(|all| Some(all.get(&writer).filter(silent)?.heartbeat.clone()));
            if let Some(last) = last
                && let Some(fenced) = Heartbeat::fence(&self.db, writer, last).await?
            {
                tracing::info!("writer {writer} has gone silent, and its log will be sealed");
                self.siblings.observe(writer, Some(fenced));
            }
        }
        Ok(())
    }

    pub(crate) async fn recover_siblings(&self) {
        let round = async || {
            for (writer, _) in self.log.open_writers(self.regions.here) {
                let fenced = self.siblings.heartbeat(writer).filter(|beat| beat.fenced);
                if let Some(last) = fenced.filter(|_| self.holds(Job::Steward)) {
                    self.recover(&last).await?;
                }
            }
            Ok(())
        };
        self.process.workers.every(TICK, "recover a dead writer's log", round).await;
    }
}
