//! Counting clicks. A serving thread only copies each visit into a ring of its own; one thread adds
//! them up, and another keeps the sums on disk until a control plane has taken them.

mod ring;
mod ship;
mod spool;
mod sums;
mod tally;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use atalho_snapshot::Replica;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::metrics::ClickCounters;
use crate::{Control, Counting, Locator};
use ring::Reader;
pub(crate) use ring::{Hit, Recorder};
use spool::Spool;
use tally::Tallies;

/// What a crash can lose, and how often the sums leave for the control plane.
const FLUSH_EVERY: Duration = Duration::from_secs(2);
/// Between looks at the rings, which must hold this much of the highest rate.
const REST: Duration = Duration::from_millis(25);
/// Flushes that wait for a slow disk. Past them the rings fill, and then clicks are dropped.
const FLUSHES_WAITING: usize = 16;

/// The two threads. Dropping this, after the serving threads have ended, saves and sends the rest.
pub(crate) struct Clicks {
    stop: CancellationToken,
    threads: [Option<JoinHandle<()>>; 2],
}

impl Clicks {
    /// Returns a recorder for each of `threads` serving threads too.
    pub(crate) fn start(
        (counting, locator): (&Counting, &Locator),
        (data, threads): (&Path, usize),
        upstream: Option<(Control, Arc<Replica>)>,
        counters: &Arc<ClickCounters>,
    ) -> io::Result<(Self, Vec<Recorder>)> {
        let (recorders, readers) = (0..threads).map(|_| ring::new()).unzip();
        let spool = Spool::open(data.join("clicks"), counting.spool_bytes, counters.clone());
        let (stop, (flush, flushes)) = (CancellationToken::new(), mpsc::channel(FLUSHES_WAITING));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let shipping = thread::Builder::new()
            .name("clicks-ship".into())
            .spawn(move || runtime.block_on(ship::run(spool, flushes, upstream)))?;
        let (tallies, stopped) = (Tallies::new(locator.clone()), stop.clone());
        let adding = thread::Builder::new()
            .name("clicks-add".into())
            .spawn(move || add_up(readers, tallies, &flush, &stopped))?;
        Ok((Self { stop, threads: [Some(adding), Some(shipping)] }, recorders))
    }
}

impl Drop for Clicks {
    fn drop(&mut self) {
        self.stop.cancel();
        self.threads.iter_mut().filter_map(Option::take).for_each(|thread| drop(thread.join()));
    }
}

fn add_up(
    mut readers: Vec<Reader>,
    mut tallies: Tallies,
    flushes: &mpsc::Sender<Vec<u8>>,
    stop: &CancellationToken,
) {
    let flush = |tallies: &mut Tallies| {
        tallies.take().into_iter().for_each(|bytes| drop(flushes.blocking_send(bytes)))
    };
    let mut flushed_at = Instant::now();
    loop {
        let (is_last, mut is_behind) = (stop.is_cancelled(), false);
        for reader in &mut readers {
            is_behind |= reader.drain(|hits| {
                while tallies.add_some(hits) {
                    if tallies.is_full() {
                        flush(&mut tallies);
                    }
                }
            });
        }
        if is_last || flushed_at.elapsed() >= FLUSH_EVERY {
            flush(&mut tallies);
            flushed_at = Instant::now();
        }
        match (is_last, is_behind) {
            (true, false) => return,
            (false, false) => thread::sleep(REST),
            (_, true) => {}
        }
    }
}
