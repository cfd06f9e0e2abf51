//! Nodes that send each batch of clicks until it is taken, and often again, and what must come of that.

use std::sync::Arc;

use atalho_protocol::v1;
use atalho_store::Stored;
use prost::Message;

use super::world::{NAMES, World};
use crate::clicks::DayRow;

const SLUGS: [&str; 3] = ["x", "y", "z"];
/// Batch `n` has a count of 4 to the `n` for each link, so a total shows how often each was added.
const BATCHES_MAX: usize = 28;

impl World {
    pub(super) async fn click_somewhere(self: Arc<Self>) {
        let (region, number) = (self.pick(0..NAMES.len()), self.state.lock().ledger.batches.len());
        if number == BATCHES_MAX {
            return;
        }
        self.state.lock().ledger.batches.push(region);
        let tally = |slug: &str| {
            v1::Tally { slug: slug.into(), count: 1 << (2 * number), ..Default::default() }
                .encode_length_delimited_to_vec()
        };
        while !self.state.lock().is_gone(region) {
            self.wait(100..3000).await;
            let Some(plane) = self.one_of(&self.planes_in(region)) else { continue };
            let inbox = plane.core.handles.inbox.clone();
            let batch = v1::ClickBatch {
                cluster: plane.replication().cluster.identity().cluster,
                id: number.to_string(),
                tallies: SLUGS.map(tally).concat().into(),
            };
            if let Ok(Some(Ok(()))) =
                plane.machine.process.spawn(async move { inbox.accept_batch(batch).await }).await
            {
                self.count("batch of clicks", 1);
                if self.chance(0.5) {
                    return;
                }
            }
        }
    }

    /// In every region that is still there, each link has each batch once, and their sum has them all.
    pub(super) fn miscount(&self) -> Option<String> {
        let batches = self.state.lock().ledger.batches.clone();
        (0..NAMES.len()).filter(|&region| !self.state.lock().is_gone(region)).find_map(|region| {
            let rows = self.site(region, |site| site.table(DayRow::TABLE));
            let mut scopes = SLUGS
                .map(|slug| (format!(r#"["link","{slug}",0]"#), 1))
                .into_iter()
                .chain([(r#"["all",null]"#.into(), 3)]);
            scopes.find_map(|(scope, each)| {
                let own = rows.iter().filter(|row| {
                    row["scope"] == scope
                        && row["day"].as_str().unwrap().ends_with(&self.region_id(region))
                });
                let total: u64 = own
                    .map(|row| row["figures"]["hours"]["0"]["visits"]["other"].as_u64().unwrap())
                    .sum();
                let sent = batches.iter().enumerate().filter(|&(_, &to)| to == region);
                let expected: u64 = sent.map(|(number, _)| each << (2 * number)).sum();
                (total != expected).then(|| {
                    format!(
                        "{} has {total:#x} clicks for {scope}, and was sent {expected:#x}",
                        NAMES[region]
                    )
                })
            })
        })
    }

    /// As it ends a row's key.
    fn region_id(&self, region: usize) -> String {
        let ids = self
            .planes_in(region)
            .into_iter()
            .map(|plane| format!("/{}", plane.replication().regions.here.0));
        ids.last().unwrap_or_default()
    }
}
