//! One run: regions join, things break while callers write, a region may go, and all must heal.

use std::sync::Arc;
use std::time::Duration;

use atalho_model::Record;
use atalho_protocol::v1::Amendment;
use atalho_replication::{Cluster, Job, MemberState};
use atalho_store::Segment;
use tokio::time::{Instant, sleep, timeout};

use super::node::Node;
use super::planes::Plane;
use super::world::{NAMES, World};
use crate::workers::Reconciler;

const FAULT_PHASE: Duration = Duration::from_secs(18);
/// A write whose writer died must reach the nodes within this.
const HEALING: Duration = Duration::from_secs(30);

impl World {
    pub(super) async fn run_scenario(self: &Arc<Self>) {
        let cluster = self.new_cluster();
        self.start_region(0, &cluster);
        if self.config.has_twin {
            tokio::spawn(self.clone().run_twin(cluster.clone()));
        }
        let operator = tokio::spawn(self.clone().operate(cluster));
        let mut next_fault = Instant::now() + self.millis(0..5000);
        // Some last until many links have cooled down.
        let sees_lives_out = self.chance(0.3);
        let fault_phase =
            if sees_lives_out && self.chance(0.5) { 2 * FAULT_PHASE } else { FAULT_PHASE };
        while self.began.elapsed() < fault_phase {
            self.wait(0..500).await;
            self.call_somewhere();
            if self.chance(0.12) {
                tokio::spawn(self.clone().moderate_somewhere());
            }
            if Instant::now() >= next_fault {
                next_fault += self.millis(200..2000);
                tokio::spawn(self.clone().break_something());
            }
        }
        self.heal();
        if timeout(3 * HEALING, operator).await.is_err() {
            return self.broken("regions could not be added or removed".into());
        }
        let any_lost = self.state.lock().gone.is_some_and(|(_, lost)| lost);
        self.await_end_of(|| {
            self.disagreement(false).or_else(|| self.rules_in_dispute().filter(|_| !any_lost))
        })
        .await;
        // A token that was never logged can reach other regions through the store alone.
        self.repair();
        self.await_end_of(|| {
            let fault = self.disagreement(true).or_else(|| self.rules_in_dispute());
            fault.inspect(|_| self.reconcile_everywhere())
        })
        .await;
        // What is stamped by a clock that runs ahead waits for that time, so it does not end within a run.
        if self.config.skew_millis < 3000 && !self.config.clocks_jump {
            if sees_lives_out && !any_lost {
                self.await_end_of(|| {
                    self.unfinished_life()
                        .or_else(|| self.escaped_block())
                        .or_else(|| self.disagreement(true))
                })
                .await;
            }
            if self.state.lock().gone.is_none() {
                self.check_take_overs();
            }
            if self.config.retention < FAULT_PHASE {
                self.await_end_of(|| self.stale_writers()).await;
            }
        }
        self.check_tombstones();
        self.planes().iter().for_each(|plane| self.count_work_of(&plane.core.handles.metrics));
    }

    fn start_region(self: &Arc<Self>, region: usize, cluster: &Cluster) {
        tokio::spawn(self.clone().supervise(region, true, cluster.clone()));
        if self.chance(0.6) {
            tokio::spawn(self.clone().supervise(region, self.chance(0.7), cluster.clone()));
        }
        for _ in 0..self.pick(1..3) {
            let nodes = &mut self.state.lock().nodes;
            let node =
                Arc::new(Node { id: nodes.len() as u64, region, replica: Default::default() });
            nodes.push(node.clone());
            tokio::spawn(node.run(self.clone()));
        }
    }

    async fn operate(self: Arc<Self>, cluster: Cluster) {
        for (region, name) in NAMES.into_iter().enumerate().skip(1) {
            let wait_max = if self.chance(0.7) { 100 } else { 8000 };
            self.wait(0..wait_max).await;
            self.change_regions(
                0..region,
                Amendment { add: vec![name.into()], ..Default::default() },
            )
            .await;
            self.fill_site(region, 0);
            self.start_region(region, &cluster);
        }
        if self.chance(0.6) {
            return;
        }
        self.wait(4000..16_000).await;
        let all_are = |wanted: fn(usize, MemberState) -> bool, but: usize| {
            let planes = self.planes();
            let mut others = planes.iter().filter(|plane| plane.machine.region != but).peekable();
            others.peek().is_some()
                && others.all(|plane| {
                    let membership = plane.replication().regions.membership();
                    (0..NAMES.len()).all(|r| {
                        membership.named(NAMES[r]).is_some_and(|id| wanted(r, membership.state(id)))
                    })
                })
        };
        while !all_are(|_, state| state == MemberState::Active, usize::MAX) {
            self.wait(200..400).await;
        }
        let (region, lost) = (self.pick(0..NAMES.len()), self.chance(0.5));
        // With two joining regions left, one would have to go too, and the model loses only one.
        let has_stored_itself_as_active = |plane: &Arc<Plane>| {
            let regions = &plane.replication().regions;
            plane.machine.region != region
                && regions.ours().membership.state(regions.here) == MemberState::Active
        };
        while lost && !self.planes().iter().any(has_stored_itself_as_active) {
            self.wait(200..400).await;
        }
        self.note(
            if lost { "loss of a region" } else { "removal of a region" },
            format_args!("{}", NAMES[region]),
        );
        if lost {
            self.switch_off(region, true);
            self.wait(0..3000).await;
        }
        let others = (0..NAMES.len()).filter(|&other| other != region);
        self.change_regions(
            others,
            Amendment { add: vec![], remove: vec![NAMES[region].into()], lost },
        )
        .await;
        let shows_gone = |plane: &Arc<Plane>| {
            let membership = plane.replication().regions.membership();
            plane.machine.region != region
                && membership.named(NAMES[region]).is_some_and(|id| membership.state(id).is_gone())
        };
        while !self.planes().iter().any(shows_gone) {
            self.wait(200..400).await;
        }
        self.switch_off(region, lost);
    }

    /// Tries until a control plane of one of `regions` has made the change.
    pub(super) async fn change_regions(
        &self,
        regions: impl Iterator<Item = usize>,
        amendment: Amendment,
    ) {
        let regions = Vec::from_iter(regions);
        loop {
            self.wait(20..200).await;
            let Some(plane) = self.one_of(&regions).and_then(|r| self.one_of(&self.planes_in(r)))
            else {
                continue;
            };
            let (service, amendment) =
                (plane.core.services.region_service.clone(), amendment.clone());
            let updated =
                plane.machine.process.spawn(async move { service.change(amendment).await });
            if let Ok(Some(Ok(_))) = updated.await {
                return;
            }
        }
    }

    pub(super) fn switch_off(&self, region: usize, lost: bool) {
        self.state.lock().gone = Some((region, lost));
        self.planes_in(region).iter().for_each(|plane| plane.crash());
    }

    async fn break_something(self: Arc<Self>) {
        if self.state.lock().calm {
            return;
        }
        let (config, region) = (self.config, self.pick(0..NAMES.len()));
        let other = (region + self.pick(1..NAMES.len())) % NAMES.len();
        let third = 3 - region - other;
        let all = [(region, other), (other, region), (region, third), (third, region)];
        let cuts = &all[..[1, 2, 4, 4][self.pick(0..4)]];
        let plane = self.one_of(&self.planes()).filter(|_| config.local_faults);
        if config.clocks_jump && self.chance(0.25) && !self.planes_in(region).is_empty() {
            return self.jump_clocks(region).await;
        }
        match (self.pick(0..12), plane) {
            (kind @ 0..5, _) => {
                let peers = config.peers_are_cut && kind != 0;
                let rows = config.replication_is_cut && kind != 1;
                self.note("cut", format_args!("{cuts:?}: peers {peers}, replication {rows}"));
                self.state.lock().peer_cuts.extend(cuts.iter().filter(|_| peers));
                self.state.lock().replication_cuts.extend(cuts.iter().filter(|_| rows));
                self.wait(500..12_000).await;
                self.state.lock().peer_cuts.retain(|cut| !cuts.contains(cut));
                self.state.lock().replication_cuts.retain(|cut| !cuts.contains(cut));
            }
            (5..9, Some(plane)) => {
                *plane.machine.pauses.lock() = self.chance(0.3);
                *plane.machine.steps_until_crash.lock() = Some(self.pick(0..10));
            }
            (9, Some(plane)) if self.chance(0.5) => plane.machine.pause(),
            (9, Some(plane)) => {
                self.note("crash", format_args!("of {}", plane.replication().writer.id()));
                plane.crash();
            }
            (10, Some(plane)) => {
                self.note("clean stop", format_args!("of {}", plane.replication().writer.id()));
                plane.stop().await;
            }
            (11, Some(_)) => {
                self.note("outage of a store", format_args!("in {}", NAMES[region]));
                self.state.lock().sites[region].away = true;
                self.wait(200..5000).await;
                self.state.lock().sites[region].away = false;
            }
            _ => {}
        }
    }

    fn heal(&self) {
        self.say(format_args!("all heals"));
        let mut state = self.state.lock();
        state.calm = true;
        *self.jumps.lock() = [0; 3];
        state.peer_cuts.clear();
        state.replication_cuts.clear();
        state.sites.iter_mut().for_each(|site| site.away = false);
    }

    async fn await_end_of(&self, fault: impl Fn() -> Option<String>) {
        let deadline = Instant::now() + HEALING;
        while let Some(fault) = fault() {
            if Instant::now() >= deadline {
                return self.broken(fault);
            }
            sleep(Duration::from_secs(2)).await;
        }
    }

    /// Each region's reconciler scans its store once. The region's nodes stand for its replica, since
    /// the model has no digests to bring them into line with one.
    pub(super) fn reconcile_everywhere(&self) {
        for plane in self
            .planes()
            .into_iter()
            .filter(|plane| plane.replication().leadership.is_leader(Job::Reconciling))
        {
            let mut nodes = self.state.lock().nodes.clone();
            nodes.retain(|node| node.region == plane.machine.region);
            let lacking = move |mut records: Vec<Record>| {
                records.retain(|Record { link, .. }| {
                    let held = |node: &Node| {
                        node.replica.lock().links.get(&link.key).map(|held| held.version)
                    };
                    nodes.iter().any(|node| link.supersedes(held(node)))
                });
                std::future::ready(records)
            };
            let reconciler = Reconciler::new(&plane.core.handles);
            plane.machine.process.spawn(async move {
                reconciler.reconcile(Segment { index: 0, count: 1 }, lacking).await
            });
        }
    }
}
