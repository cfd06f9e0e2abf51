//! Brings a store up to what erasures need, if release 0.1.0 has written it.
//!
//! That release noted none of the lists that a link left, and left traces of the links that it erased.
//! This runs once, beside all other work, a part at a time. A part that is cut short is done again.

use std::time::Duration;

use atalho_model::key_of;
use atalho_store::{QueueRow, Segment, StoreError, Stored, TICK, Table};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::instance::{Instance, Job};
use crate::links::index::IndexRow;
use crate::trail::HistoryRow;

const SEGMENTS: u32 = 16;
/// Stripes that are off their lists at once, until it is sure that nobody was adding to them.
const UNLISTED_MAX: usize = 10_000;

/// A part that is done. It lies among the queues, as a lane with no parcels would.
#[derive(Serialize, Deserialize)]
struct Done {
    list: String,
    entry: String,
}

impl Stored for Done {
    const TABLE: &'static Table = QueueRow::TABLE;
}

impl Instance {
    pub(crate) async fn finish_earlier_erasures(&self) {
        // The lists first, since an erasure needs their notes.
        for (part, of_lists) in [("former-lists", true), ("erased-links", false)] {
            for index in 0..SEGMENTS {
                let done = Done {
                    list: format!("{}/migrations", self.db.cluster),
                    entry: format!("{part}/{index}"),
                };
                let segment = Segment { index, count: SEGMENTS };
                let step = async || {
                    while self.db.get::<Done>(&done.list, &done.entry).await?.is_none() {
                        if !self.holds(Job::Steward) {
                            sleep(TICK).await;
                            continue;
                        } else if of_lists {
                            self.note_former_lists(segment).await?;
                        } else {
                            self.queue_earlier_erasures(segment).await?;
                        }
                        self.db.put(std::slice::from_ref(&done)).await?;
                    }
                    Ok(())
                };
                self.process
                    .workers
                    .insist("finish the erasures of an earlier release", step)
                    .await;
            }
        }
    }

    async fn note_former_lists(&self, segment: Segment) -> Result<(), StoreError> {
        let (mut unlisted, mut from) = (Vec::new(), None);
        loop {
            let (rows, next) = self.db.scan::<IndexRow>(segment, from).await?;
            sleep(Duration::from_secs_f64(
                rows.len() as f64 / f64::from(self.settings.scan_rate.get()),
            ))
            .await;
            for row in rows {
                if let Some(short_id) = row.link() {
                    if let Some(holder) = self.held_or_salvaged(&key_of(short_id)).await?.record {
                        self.index.note_if_left(&row, &holder).await?;
                    }
                } else if row.lists_stripe_of_a_tag() && self.index.unlist_stripe(&row).await? {
                    unlisted.push(row);
                }
            }
            from = next;
            if !unlisted.is_empty() && (from.is_none() || unlisted.len() >= UNLISTED_MAX) {
                sleep(self.settling_time()).await;
                for row in std::mem::take(&mut unlisted) {
                    self.index.relist(&row).await?;
                }
            }
            if from.is_none() {
                return Ok(());
            }
        }
    }

    async fn queue_earlier_erasures(&self, segment: Segment) -> Result<(), StoreError> {
        let queue = |rows: Vec<HistoryRow>| async {
            self.follow_erasures(&Vec::from_iter(rows.into_iter().map(|row| row.event))).await
        };
        self.db.for_each_page(segment, queue).await
    }
}
