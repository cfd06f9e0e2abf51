//! What a replica does by itself: sync its log, map, compact and scrub.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Replica;
use crate::Error;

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
