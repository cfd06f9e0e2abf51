//! Receive buffers that the kernel picks from, so that an idle connection holds none.

use std::{io, slice};

use io_uring::Submitter;
use io_uring::types::BufRingEntry;
use memmap2::{Advice, MmapMut, MmapRaw};

/// The id under which the buffers are registered.
pub(super) const GROUP: u16 = 0;
/// A power of two. When they run out, receives pause until the next turn.
pub(super) const COUNT: u16 = 512;
/// Holds a browser's request. The missing cache line staggers the buffers across the cache's sets.
const BYTES: u32 = 4096 - 64;
/// They are used in turn, so on small pages every request would miss the TLB.
const HUGE_PAGE_BYTES: usize = 2 << 20;
const _: () = assert!(COUNT as usize * BYTES as usize <= HUGE_PAGE_BYTES);

pub(super) struct Buffers {
    entries: MmapRaw,
    memory: MmapRaw,
    tail: u16,
    /// Buffers that the kernel has filled and not been given back.
    lent: Vec<u16>,
}

impl Buffers {
    /// Registers the buffers with a ring.
    ///
    /// # Safety
    ///
    /// The result must not be dropped while the ring has a receive pending.
    pub(super) unsafe fn register(ring: &Submitter<'_>) -> io::Result<Self> {
        let memory = MmapMut::map_anon(HUGE_PAGE_BYTES)?;
        // Only a hint.
        let _ = memory.advise(Advice::HugePage);
        let mut buffers = Self {
            entries: MmapMut::map_anon(usize::from(COUNT) * size_of::<BufRingEntry>())?.into(),
            memory: memory.into(),
            tail: 0,
            lent: (0..COUNT).collect(),
        };
        let entries = buffers.entries.as_mut_ptr() as u64;
        // SAFETY: the entries are page-aligned, `COUNT` long, and kept alive by the caller.
        unsafe { ring.register_buf_ring_with_flags(entries, COUNT, GROUP, 0) }?;
        buffers.give_back();
        Ok(buffers)
    }

    /// Notes that a completion named this buffer.
    #[inline]
    pub(super) fn lend(&mut self, id: u16) {
        self.lent.push(id);
    }

    /// The first `length` bytes of a buffer.
    ///
    /// # Safety
    ///
    /// A completion must have reported that buffer and length since the last `give_back`.
    #[inline]
    pub(super) unsafe fn filled(&self, id: u16, length: usize) -> &[u8] {
        // SAFETY: the kernel leaves a buffer alone from its completion until it is given back,
        // which takes `&mut self`, and it reports no more bytes than a buffer holds.
        unsafe { slice::from_raw_parts(self.address(id), length) }
    }

    /// Returns every lent buffer to the kernel.
    pub(super) fn give_back(&mut self) {
        let entries = self.entries.as_mut_ptr().cast::<BufRingEntry>();
        for &id in &self.lent {
            // SAFETY: the index is below `COUNT`. The kernel has consumed this entry, because
            // no more buffers are given back than it has taken.
            let entry = unsafe { &mut *entries.add(usize::from(self.tail % COUNT)) };
            entry.set_addr(self.address(id) as u64);
            entry.set_len(BYTES);
            entry.set_bid(id);
            self.tail = self.tail.wrapping_add(1);
        }
        self.lent.clear();
        // SAFETY: `entries` is the registered ring, and every entry below the tail is filled in.
        unsafe { BufRingEntry::publish_tail(entries, self.tail) };
    }

    #[inline]
    fn address(&self, id: u16) -> *const u8 {
        self.memory.as_ptr().wrapping_add(usize::from(id) * BYTES as usize)
    }
}
