//! How long a turn waits. A busy server lets events gather, and so takes fewer, fuller turns; one
//! that is not busy answers at once.

use std::time::{Duration, Instant};

/// The rate is judged over this long.
const WINDOW: Duration = Duration::from_millis(2);
/// About half of what one core can answer, counting a receive and a send for each request.
const BUSY_EVENTS_PER_MILLISECOND: u128 = 120;
const BATCH_MAX: usize = 64;
/// The most that gathering adds to a request.
const LINGER: Duration = Duration::from_micros(200);

/// How long a turn may wait for something to happen.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub(super) timeout: Duration,
    /// The first events are held back until there are this many, or `linger` has passed since the
    /// turn began. Linux before 6.12 does not linger.
    pub(super) batch: usize,
    pub(super) linger: Duration,
}

impl Wait {
    /// Returns at the first event, or after `timeout`.
    pub fn at_most(timeout: Duration) -> Self {
        Self { timeout, batch: 1, linger: Duration::ZERO }
    }
}

/// Watches the rate of a server's events.
#[derive(Default)]
pub struct Pace {
    window_start: Option<Instant>,
    events: usize,
    busy: bool,
}

impl Pace {
    /// The wait that should follow a turn which brought `events` from some of `sockets`.
    #[inline]
    pub fn next(&mut self, now: Instant, events: usize, sockets: usize, timeout: Duration) -> Wait {
        self.events += events;
        let elapsed = now - *self.window_start.get_or_insert(now);
        if elapsed >= WINDOW {
            self.busy =
                self.events as u128 * 1000 >= BUSY_EVENTS_PER_MILLISECOND * elapsed.as_micros();
            (self.window_start, self.events) = (Some(now), 0);
        }
        // A few clients, each waiting for its answer, would never fill a batch.
        let batch = if self.busy { BATCH_MAX.min(sockets / 4) } else { 1 };
        Wait { timeout, batch, linger: LINGER }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_busy_server_with_many_clients_lets_events_gather() {
        let (mut pace, mut now) = (Pace::default(), Instant::now());
        for (events, sockets, batch) in
            [(0, 256, 1), (80, 256, 1), (400, 256, 64), (400, 4, 1), (2, 256, 1)]
        {
            now += WINDOW;
            assert_eq!(pace.next(now, events, sockets, Duration::MAX).batch, batch);
        }
    }
}
