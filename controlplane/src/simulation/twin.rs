//! A restore drill: a backup of one region's store is started while the cluster runs, and is written to.

use std::sync::Arc;

use atalho_model::{Caller, Role};
use atalho_replication::Cluster;

use super::clients::Call;
use super::planes::Machine;
use super::world::{NAMES, World};
use crate::services::Services;

/// The site that holds the copy. No replication leads to it, or from it.
pub(super) const SITE: usize = NAMES.len();
/// Only links of the copy lead here.
pub(super) const TARGET: &str = "https://twin.example/";

impl World {
    /// The twin goes on under the cluster's own identity, as a copy does that was not found out.
    pub(super) async fn run_twin(self: Arc<Self>, cluster: Cluster) {
        self.wait(1000..9000).await;
        let Some(original) = self.one_of(&self.planes()) else { return };
        let region = original.machine.region;
        self.fill_site(SITE, region);
        self.wait(0..5000).await;
        while !self.state.lock().calm {
            let machine = Machine::new(&self, region, SITE);
            if let Ok(true) = machine.is_on_a_copy(&cluster).await {
                self.count("twin found out", 1);
            }
            if let Ok(core) = machine.start(&cluster, true).await {
                self.note(
                    "start of a twin",
                    format_args!("as {}", core.handles.replication.writer.id()),
                );
                core.start_workers();
                for _ in 0..self.pick(5..60) {
                    self.write_to_twin(&machine, &core.services);
                    self.wait(0..400).await;
                }
            }
            machine.crash();
            self.wait(10..2000).await;
        }
    }

    fn write_to_twin(self: &Arc<Self>, machine: &Machine, services: &Arc<Services>) {
        let known = self.one_of(&Vec::from_iter(self.state.lock().ledger.told.iter().cloned()));
        let call = match known.filter(|_| self.chance(0.5)) {
            Some(slug) => Call::Edit { slug, url: Some(TARGET.into()), ttl: None },
            None => {
                let slug = self.chance(0.7).then(|| format!("s{}", self.pick(0..40)));
                Call::Create { slug, url: TARGET.into(), ttl: None, idempotency_key: None }
            }
        };
        let (world, made) =
            (self.clone(), call.make(services.clone(), Caller::internal("ann", Role::Admin)));
        machine
            .process
            .spawn(async move { world.count("write to a twin", made.await.is_ok().into()) });
    }
}
