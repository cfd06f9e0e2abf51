//! Threads that share a core with a serving thread, and must not delay it.
//!
//! Linux gives even an idle-class thread a turn now and then, and ends that turn only at its next
//! tick, up to 4 ms later. So such a thread hands the core back by itself.

use std::cell::Cell;
use std::io;
use std::time::{Duration, Instant};

/// The longest that a background thread keeps its core at a stretch.
const STRETCH: Duration = Duration::from_micros(30);
/// A core that does not come back for this long is saturated. A stretch for each of its rare turns
/// would starve the thread, which may hold a lock, so it keeps whole turns for a while.
const STARVED: Duration = Duration::from_millis(20);
const RESPITE: Duration = Duration::from_secs(5);
/// Steps between readings of the clock.
const STEPS: u8 = 32;

thread_local! {
    static STEPS_LEFT: Cell<u8> = const { Cell::new(STEPS) };
    /// When the stretch began. None on a thread that is not in the background.
    static SINCE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Gives the calling thread, and those that it starts, only the time that others leave.
pub fn run_when_idle() -> io::Result<()> {
    let parameters = libc::sched_param { sched_priority: 0 };
    // SAFETY: the kernel only reads the parameters.
    if unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &raw const parameters) } != 0 {
        return Err(io::Error::last_os_error());
    }
    SINCE.set(Some(Instant::now()));
    Ok(())
}

/// After [`run_when_idle`], hands the core back if the thread has had it for long. On other
/// threads it does nothing.
pub fn give_way() {
    if SINCE.get().is_some_and(|since| since.elapsed() >= STRETCH) {
        let left_at = Instant::now();
        std::thread::yield_now();
        let respite = if left_at.elapsed() >= STARVED { RESPITE } else { Duration::ZERO };
        SINCE.set(Some(Instant::now() + respite));
    }
}

/// [`give_way`] for a loop whose steps take less than a microsecond.
#[inline]
pub fn give_way_now_and_then() {
    STEPS_LEFT.set(STEPS_LEFT.get().checked_sub(1).unwrap_or_else(|| {
        give_way();
        STEPS
    }));
}
