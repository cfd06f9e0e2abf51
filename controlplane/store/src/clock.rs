//! The time, as far as it can be trusted.
//!
//! The wall clock may jump. So beside it runs a steady time, which moves only as fast as the
//! monotonic clock, and is handed from run to run in the heartbeat. While the two disagree, the true
//! time is taken to lie between them: what is written is stamped with the later, and a step that
//! cannot be undone waits for the earlier. The wall clock is believed again once it has held.

use std::time::Duration;

use atalho_link::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// A smaller jump, or a shorter time between two runs, is believed at once.
const TOLERANCE: Duration = Duration::from_secs(60);
/// A jump is believed once it has held for this part of its size, since the harm grows with that.
const PROBATION_SHARE: u32 = 30;
const PROBATION_MIN: Duration = Duration::from_secs(5 * 60);
/// By default, the longest that a jump of the wall clock is doubted.
pub const PROBATION_MAX: Duration = Duration::from_secs(24 * 60 * 60);
/// The clock is read every second. After a longer silence the machine was paused, or its monotonic
/// clock has jumped too, and neither is evidence.
const SILENCE_MAX: Duration = Duration::from_secs(30);

/// The wall clock, checked against a steady time.
pub struct Clock {
    wall: Box<dyn Fn() -> Timestamp + Send + Sync>,
    state: Mutex<State>,
}

struct State {
    steady: SteadyTime,
    read_at: Instant,
    probation_max: Duration,
}

/// What one run hands to the next.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SteadyTime {
    since_1970: Duration,
    /// The running time for which the wall clock has disagreed.
    doubted_for: Duration,
}

impl From<Timestamp> for SteadyTime {
    fn from(time: Timestamp) -> Self {
        Self { since_1970: time.since(Timestamp::ZERO), doubted_for: Duration::ZERO }
    }
}

/// The wall clock and the steady time at one moment.
#[derive(Clone, Copy)]
pub struct ClockReading {
    wall: Timestamp,
    /// What a heartbeat hands to the next run.
    pub steady: SteadyTime,
    /// Until the wall clock is believed.
    probation_left: Duration,
}

impl Clock {
    pub(crate) fn new(wall: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        let state =
            State { steady: wall().into(), read_at: Instant::now(), probation_max: PROBATION_MAX };
        Self { wall: Box::new(wall), state: Mutex::new(state) }
    }

    /// Goes on from where an earlier run, or another control plane, has come to.
    pub fn resume(&self, steady: Option<SteadyTime>, probation_max: Duration) {
        let state = &mut *self.state.lock();
        *state = State {
            steady: steady.unwrap_or(state.steady),
            read_at: Instant::now(),
            probation_max,
        };
    }

    /// Reads both times, and moves the steady one on. It must be called every second or so.
    pub fn read(&self) -> ClockReading {
        let State { steady, read_at, probation_max } = &mut *self.state.lock();
        let (wall, now) = ((self.wall)(), Instant::now());
        let elapsed = (now - std::mem::replace(read_at, now)).min(SILENCE_MAX);
        steady.since_1970 = steady.since_1970.saturating_add(elapsed);
        steady.doubted_for = steady.doubted_for.saturating_add(elapsed);
        let gap = wall.since(Timestamp::ZERO).abs_diff(steady.since_1970);
        let probation = (gap / PROBATION_SHARE).max(PROBATION_MIN).min(*probation_max);
        let probation_left = probation.saturating_sub(steady.doubted_for);
        if gap <= TOLERANCE || probation_left.is_zero() {
            *steady = wall.into();
        }
        ClockReading { wall, steady: *steady, probation_left }
    }
}

impl ClockReading {
    /// It is surely no earlier than this.
    pub(crate) fn earliest(self) -> Timestamp {
        self.wall.min(Timestamp::ZERO + self.steady.since_1970)
    }

    /// It is surely no later than this.
    pub(crate) fn latest(self) -> Timestamp {
        self.wall.max(Timestamp::ZERO + self.steady.since_1970)
    }

    /// How far the two times are apart. Zero while the wall clock is believed.
    pub fn doubt(self) -> Duration {
        self.latest().since(self.earliest())
    }

    /// For an operator, while the wall clock is not believed.
    pub fn problem(self) -> Option<String> {
        let steady = if self.wall == self.latest() { self.earliest() } else { self.latest() };
        (!self.doubt().is_zero()).then(|| {
            format!(
                "the clock says {:.16}Z where {:.16}Z was expected: it has jumped, or atalho was not running. \
                 Steps that cannot be undone go by the earlier time for {} more minutes",
                self.wall.to_string(),
                steady.to_string(),
                self.probation_left.as_secs().div_ceil(60),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);
    static START: std::sync::LazyLock<Timestamp> =
        std::sync::LazyLock::new(|| Timestamp::from_millis(1_800_000_000_000));

    /// A clock, and the time at which its wall clock seems to have started.
    fn clock() -> (Clock, Arc<Mutex<Timestamp>>) {
        let (start, began) = (Arc::new(Mutex::new(*START)), Instant::now());
        let shared = start.clone();
        (Clock::new(move || *shared.lock() + began.elapsed()), start)
    }

    async fn run(clock: &Clock, time: Duration) -> [Timestamp; 2] {
        for _ in 0..time.as_secs() / 10 {
            tokio::time::advance(10 * SECOND).await;
            clock.read();
        }
        [clock.read().earliest(), clock.read().latest()]
    }

    #[tokio::test(start_paused = true)]
    async fn a_jump_either_way_widens_the_span_until_it_is_taken_back() {
        let (clock, start) = clock();
        *start.lock() = *START + YEAR;
        let minute = 60 * SECOND;
        assert_eq!(run(&clock, minute).await, [*START + minute, *START + YEAR + minute]);
        *start.lock() = *START - YEAR;
        assert_eq!(run(&clock, minute).await, [*START - YEAR + 2 * minute, *START + 2 * minute]);
        *start.lock() = *START;
        assert_eq!(run(&clock, minute).await, [*START + 3 * minute; 2]);
        assert_eq!(clock.read().problem(), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_jump_is_believed_once_it_has_held_and_restarts_do_not_begin_that_anew() {
        for (jump, probation) in
            [(YEAR, PROBATION_MAX), (PROBATION_MAX, 2880 * SECOND), (90 * SECOND, PROBATION_MIN)]
        {
            let (first, start) = clock();
            *start.lock() = *START + jump;
            let [earliest, latest] = run(&first, probation - 10 * SECOND).await;
            assert_eq!(latest.since(earliest), jump);
            let (second, start) = clock();
            *start.lock() = latest;
            second.resume(Some(first.read().steady), PROBATION_MAX);
            assert_eq!(second.read().doubt(), jump);
            assert_eq!(run(&second, 10 * SECOND).await, [*START + jump + probation; 2]);
        }
    }
}
