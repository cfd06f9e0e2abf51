//! Taking the steps at the end of a link's life.

mod agenda;

use atalho_link::RegionId;
use atalho_model::Due;
use atalho_store::{Db, Queue};

/// The steps that wait for their time in a region.
pub(crate) fn lifecycle_queue(db: &Db, region: RegionId) -> Queue<Due> {
    Queue::new(db, format_args!("agenda/{}", region.0))
}
