//! Where a thread runs, how urgently, and what its cache holds.

use std::io;

use rustix::thread::{CpuSet, gettid, sched_getaffinity, sched_setaffinity};

/// The CPUs on which the calling thread may run.
pub fn allowed_cpus() -> io::Result<Vec<usize>> {
    let allowed = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect())
}

/// Keeps the calling thread on one of its [`allowed_cpus`].
pub fn pin_to_cpu(cpu: usize) -> io::Result<()> {
    let mut only = CpuSet::new();
    only.set(cpu);
    Ok(sched_setaffinity(None, &only)?)
}

/// Makes the calling thread give way to the others.
pub fn lower_priority() -> io::Result<()> {
    Ok(rustix::process::setpriority_process(Some(gettid()), 15)?)
}

/// Starts loading `items` into the CPU's cache, and returns at once.
#[inline]
pub fn prefetch<T>(items: &[T]) {
    const CACHE_LINE: usize = 64;
    let range = items.as_ptr_range();
    let mut line = range.start.cast::<u8>().map_addr(|address| address & !(CACHE_LINE - 1));
    while line < range.end.cast() {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch is a hint. It cannot fault, and the program sees nothing of it.
        unsafe {
            std::arch::x86_64::_mm_prefetch(line.cast(), std::arch::x86_64::_MM_HINT_T0);
        }
        line = line.wrapping_add(CACHE_LINE);
    }
}
