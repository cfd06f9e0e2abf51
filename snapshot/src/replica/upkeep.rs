//! What a replica does by itself: sync its log, map, compact and scrub.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Replica;
use super::compact::Rewrite;
use crate::shard::BLOCKS_PER_READ;
use crate::{Error, Slot};

/// How soon an idle replica notices that there is work.
const POLL: Duration = Duration::from_millis(100);
/// How much of the log a power cut can take.
const SYNC_EVERY: Duration = Duration::from_secs(1);
/// The wait after a failure, such as a full disk.
const RETRY: Duration = Duration::from_secs(2);
/// While the log grows this fast, as in an import, a shard is out of date as soon as it is written.
/// Compaction then waits until the overlay is crowded, or the flood has been over for a while.
const FLOOD_BYTES_PER_SECOND: f64 = 1e5;
const CALM_AFTER: Duration = Duration::from_secs(5);
/// A small replica is soon written anew, and need not fill the whole overlay first. It aims to keep
/// that within this share of its shards, or else within these bytes.
const SHARD_BYTES_PER_OVERLAY_BYTE: u64 = 10;
const OVERLAY_BUDGET_MIN: u64 = 48 << 20;

/// A replica's background threads. Dropping this stops them, and syncs the log a last time.
pub struct Upkeep {
    stop: Arc<Stop>,
    threads: Vec<JoinHandle<()>>,
}

impl Upkeep {
    /// Starts the threads.
    pub fn start(replica: &Arc<Replica>) -> io::Result<Self> {
        let mut upkeep = Self { stop: Arc::default(), threads: Vec::new() };
        for (name, job) in
            [("sync", urgent as fn(&_, &_)), ("compact", when_idle), ("scrub", scrub)]
        {
            let (replica, stop) = (replica.clone(), upkeep.stop.clone());
            upkeep.threads.push(thread::Builder::new().name(name.into()).spawn(move || {
                job(&replica, &stop);
            })?);
        }
        Ok(upkeep)
    }
}

impl Drop for Upkeep {
    fn drop(&mut self) {
        *self.stop.asked.lock() = true;
        self.stop.changed.notify_all();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

#[derive(Default)]
struct Stop {
    asked: Mutex<bool>,
    changed: Condvar,
}

impl Stop {
    /// Sleeps, and says whether to go on.
    fn rest(&self, duration: Duration) -> bool {
        let mut asked = self.asked.lock();
        self.changed.wait_while_for(&mut asked, |asked| !*asked, duration);
        !*asked
    }
}

/// What must go on however busy the cores are: syncing, freeing old views, and compaction once
/// deltas are at risk.
fn urgent(replica: &Replica, stop: &Stop) {
    let mut synced = None;
    let mut synced_at = Instant::now();
    let mut pause = POLL;
    loop {
        let going = stop.rest(pause);
        replica.free_retired();
        let position = Some(replica.view().position);
        if position != synced && (!going || synced_at.elapsed() >= SYNC_EVERY) {
            synced =
                replica.sync().inspect_err(|error| tracing::error!("{error}")).ok().and(position);
            synced_at = Instant::now();
        }
        if !going {
            return;
        }
        pause =
            pause_after(if replica.is_pressed() { replica.compact_if_due() } else { Ok(false) });
    }
}

fn when_idle(replica: &Replica, stop: &Stop) {
    go_into_background();
    let mut flooded_at = None::<Instant>;
    let mut pause = Duration::ZERO;
    let mut seen = (Instant::now(), replica.view().position);
    while stop.rest(pause) {
        let mapped = replica.map_next();
        let (then, before) =
            std::mem::replace(&mut seen, (Instant::now(), replica.view().position));
        let rate = seen.1.saturating_sub(before) as f64 / then.elapsed().max(POLL).as_secs_f64();
        if rate > FLOOD_BYTES_PER_SECOND {
            flooded_at = Some(Instant::now());
        }
        let is_flooded = flooded_at.is_some_and(|at| at.elapsed() < CALM_AFTER);
        let waits = replica.is_pressed() || (is_flooded && !replica.is_half_full());
        let compact = || Ok(replica.compact_if_due()? || replica.flush_if_due(Instant::now())?);
        let compacted = if waits { Ok(false) } else { compact() };
        pause = pause_after(mapped.and_then(|mapped| Ok(mapped | compacted?)));
    }
}

/// No pause while there is work.
fn pause_after(worked: Result<bool, Error>) -> Duration {
    let worked = worked.inspect_err(|error| tracing::error!("{error}"));
    worked.map_or(RETRY, |worked| if worked { Duration::ZERO } else { POLL })
}

fn go_into_background() {
    // Refused only in sandboxes, where the job then runs like any other.
    let _ = atalho_kernel::run_when_idle();
}

fn scrub(replica: &Replica, stop: &Stop) {
    go_into_background();
    let rate = replica.options.scrub_bytes_per_second.max(1) as f64;
    while stop.rest(replica.options.scrub_pause) {
        let mut index = 0;
        // Each slot comes from the latest view, so that a long pass pins no replaced shard.
        while let Some(slot) = replica.view().slots.get(index).cloned() {
            let pace = |bytes| stop.rest(Duration::from_secs_f64(bytes as f64 / rate));
            if let Err(error) = replica.scrub(&slot, pace) {
                tracing::debug!("scrub: {error}");
            }
            index += 1;
        }
    }
}

impl Replica {
    /// Whether compaction is so far behind that whoever sends many changes should wait.
    pub fn is_compacting_late(&self) -> bool {
        self.overlay_has(7)
    }

    /// Whether the overlay is so full that compaction can no longer wait for idle time.
    fn is_pressed(&self) -> bool {
        self.overlay_has(6)
    }

    pub(super) fn is_half_full(&self) -> bool {
        self.overlay_has(4)
    }

    /// Whether it has so many eighths of its budget.
    fn overlay_has(&self, eighths: u64) -> bool {
        let view = self.view();
        let is_over = |budget: u64| {
            view.overlay.bytes() >= budget.min(self.options.overlay_bytes) / 8 * eighths
        };
        is_over(OVERLAY_BUDGET_MIN) && is_over(view.shard_bytes() / SHARD_BYTES_PER_OVERLAY_BYTE)
    }

    /// Checks a shard's file, calling `pace` before each read until it says to stop.
    ///
    /// A damaged block sets the shard aside. If only the head is damaged, or the file is gone from
    /// its folder, this process still has it all, and writes it again.
    pub fn scrub(&self, slot: &Slot, mut pace: impl FnMut(usize) -> bool) -> Result<(), Error> {
        let Some(shard) = slot.usable() else { return Ok(()) };
        for first in (0..shard.head.blocks()).step_by(BLOCKS_PER_READ) {
            let blocks = first..shard.head.blocks().min(first + BLOCKS_PER_READ);
            if !pace(shard.head.span(blocks.clone()).len()) {
                return Ok(());
            }
            shard.for_each_block(blocks, atalho_kernel::read_once, |_, _| Ok(()))?;
        }
        let fault = || {
            let view = self.view();
            self.directory.open_shard(&view.slot_of(slot.range().first()).listing).err()
        };
        // Twice, because a compaction may remove the file between the view and the open.
        let Some(error) = fault().and_then(|_| fault()) else { return Ok(()) };
        tracing::warn!("shard {} will not open after a restart: {error}", slot.range());
        self.reshape(|| self.compact(slot.range(), Rewrite::Always, None))
    }
}
