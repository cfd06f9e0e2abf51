//! Survives `SIGBUS` in our own mappings by putting a page of zeros where the lost page was.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, Once, PoisonError};
use std::{io, mem, ptr};

/// Linux allows a process 65,530 mappings by default.
const MAPPINGS_MAX: usize = 65_536;

/// The start and end of each guarded mapping; a free slot ends at zero. A signal handler may
/// neither lock nor allocate, hence a fixed table of atomics.
static GUARDED: [[AtomicUsize; 2]; MAPPINGS_MAX] =
    [const { [AtomicUsize::new(0), AtomicUsize::new(0)] }; MAPPINGS_MAX];
static PAGE_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Keeps one mapping in the handler's table.
#[derive(Debug)]
pub(crate) struct Guard {
    slot: usize,
}

impl Guard {
    /// Guards `mapping`, which must stay mapped until the guard is dropped.
    pub(crate) fn new(mapping: &[u8]) -> io::Result<Self> {
        static INSTALL: Once = Once::new();
        static CLAIMING: Mutex<()> = Mutex::new(());

        INSTALL.call_once(install);
        let _claiming = CLAIMING.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = GUARDED.iter().position(|[_, end]| end.load(SeqCst) == 0);
        let slot = slot.ok_or_else(|| io::Error::other("too many files are mapped"))?;
        let range = mapping.as_ptr_range();
        GUARDED[slot][0].store(range.start.addr(), SeqCst);
        GUARDED[slot][1].store(range.end.addr(), SeqCst);
        Ok(Self { slot })
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        GUARDED[self.slot][1].store(0, SeqCst);
    }
}

fn install() {
    PAGE_BYTES.store(rustix::param::page_size(), SeqCst);
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature that
    // `SA_SIGINFO` calls for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_sigbus as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, ptr::null_mut());
    }
}

extern "C" fn on_sigbus(_signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`, and for `SIGBUS` it holds an address.
    let address = unsafe { (*info).si_addr() };
    let ours = GUARDED.iter().any(|[start, end]| {
        // The end is read twice so that a slot reused in between is not taken for one range.
        let last = end.load(SeqCst);
        (start.load(SeqCst)..last).contains(&address.addr()) && end.load(SeqCst) == last
    });
    let bytes = PAGE_BYTES.load(SeqCst);
    let page = address.map_addr(|address| address & !(bytes - 1));
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: the page lies in a guarded mapping, which the faulting thread is borrowing, so
    // nothing else is replaced. `mmap` is a bare system call, safe in a signal handler.
    if ours && unsafe { libc::mmap(page, bytes, libc::PROT_READ, flags, -1, 0) } == page {
        return;
    }
    // SAFETY: both calls are async-signal-safe. They end the process as if we had no handler.
    unsafe {
        libc::signal(libc::SIGBUS, libc::SIG_DFL);
        libc::raise(libc::SIGBUS);
    }
}
