//! A slow scan that holds the store against the replica, and logs any row that the replica lacks:
//! a token whose writer died before the log, or a row that was put in from outside.

use std::sync::Arc;
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_snapshot::View;
use atalho_store::Segment;
use futures_util::future::join_all;
use tokio::time::sleep;

use super::Mirror;
use crate::db::{Db, insist};
use crate::links::Links;
use crate::metrics::Metrics;
use crate::record::Record;

const SEGMENTS: u32 = 16;
/// A thousand rows a second: a million links in 17 minutes.
const PAUSE_PER_ROW: Duration = Duration::from_millis(1);
/// A row that is younger than this is probably on its way.
const SETTLED_AFTER: Duration = Duration::from_secs(2);

pub(crate) async fn audit(db: Db, mirror: Arc<Mirror>, links: Arc<Links>, metrics: Arc<Metrics>) {
    // It starts anywhere, so that frequent restarts do not starve the last segments.
    for index in (0..SEGMENTS).cycle().skip(rand::random_range(0..SEGMENTS as usize)) {
        sleep(mirror.options.scrub_pause / 4).await;
        let mut from = None;
        loop {
            let (records, next) =
                insist(|| db.scan::<Record>(Segment { index, count: SEGMENTS }, from.clone()))
                    .await;
            sleep(PAUSE_PER_ROW * u32::try_from(records.len()).unwrap_or(u32::MAX)).await;
            let Some(view) = mirror.view() else { break };
            let lacking = tokio::task::spawn_blocking(move || lacking(&view, records))
                .await
                .unwrap_or_default();
            metrics.audit_repairs.inc_by(lacking.len() as u64);
            join_all(lacking.iter().map(|record| links.announce(record))).await;
            let Some(next) = next else { break };
            from = Some(next);
        }
    }
}

fn lacking(view: &View, mut records: Vec<Record>) -> Vec<Record> {
    records.retain(|Record { link, .. }| {
        Timestamp::now().since(link.version.changed_at()) >= SETTLED_AFTER
            && view.get(&link.key).is_ok_and(|held| link.supersedes(held.map(|held| held.version)))
    });
    records
}
