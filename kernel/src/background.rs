//! Threads that share a core with a serving thread, and must not delay it.
//!
//! Linux gives even an idle-class thread a turn now and then, and ends that turn only at its next
//! tick, up to 4 ms later. So such a thread hands the core back by itself.

use std::cell::Cell;
use std::io;
use std::time::{Duration, Instant};

/// The longest that a background thread keeps its core at a stretch.
const STRETCH: Duration = Duration::from_micros(30);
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
        std::thread::yield_now();
        SINCE.set(Some(Instant::now()));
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
