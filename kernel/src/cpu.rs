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

/// Lets the calling thread take its CPU from another as soon as it wakes, and not when the other's
/// slice is over. It gets no more CPU for it. Linux before 6.12 ignores this.
pub fn wake_promptly() -> io::Result<()> {
    const SHORTEST_SLICE_NANOSECONDS: u64 = 100_000;
    const KEEP_POLICY: u64 = 0x08;
    let attributes = libc::sched_attr {
        size: 48,
        sched_policy: 0,
        sched_flags: KEEP_POLICY,
        sched_nice: rustix::process::getpriority_process(Some(gettid()))?,
        sched_priority: 0,
        sched_runtime: SHORTEST_SLICE_NANOSECONDS,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel only reads the structure, whose first version is 48 bytes long.
    match unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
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
