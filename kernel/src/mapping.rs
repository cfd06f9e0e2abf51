//! Files in memory, and hints for the ones that stay on disk.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::ops::Deref;
use std::os::unix::fs::FileExt;

use memmap2::{Advice, Mmap};
use rustix::fs::fadvise;
use rustix::io::{ReadWriteFlags, preadv2};

use crate::{give_way, sigbus};

/// Read in at a time: one huge page.
const LOAD_BYTES: usize = 2 << 20;

/// A whole file, mapped for reading and already in memory.
///
/// If the file is cut short or its disk fails, the lost bytes read as zeros instead of killing
/// the process. The reader finds that out from its checksums.
#[derive(Debug)]
pub struct Mapping {
    // Dropped first: once unmapped, the addresses may be given to someone else.
    _guard: sigbus::Guard,
    bytes: Mmap,
}

impl Mapping {
    /// Maps `file` and reads all of it in. This blocks for as long as the disk takes.
    pub fn load(file: &File) -> io::Result<Self> {
        // SAFETY: the bytes must not change while mapped. Callers map only files that they
        // wrote, renamed into a directory they hold the lock of, and never open for writing
        // again. Against damage from outside they check a checksum at each use, and the guard
        // below covers a file that shrinks.
        let bytes = unsafe { Mmap::map(file) }?;
        let guard = sigbus::Guard::new(&bytes)?;
        // Fewer TLB misses, where the file system can do it.
        let _ = bytes.advise(Advice::HugePage);
        for start in (0..bytes.len()).step_by(LOAD_BYTES) {
            let length = LOAD_BYTES.min(bytes.len() - start);
            match bytes.advise_range(Advice::PopulateRead, start, length) {
                // Linux before 5.14.
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => {}
                populated => populated?,
            }
            touch(&bytes[start..][..length]);
            collapse(&bytes[start..][..length]);
        }
        // Keeping the pages there takes a privilege.
        let _ = bytes.lock();
        Ok(Self { _guard: guard, bytes })
    }
}

/// Reads a byte of each page. A hypervisor may map a page only when the guest's processor first
/// uses it, which takes longer than a redirect and which no prefetch can start.
fn touch(pages: &[u8]) {
    for byte in pages.iter().step_by(4096) {
        std::hint::black_box(*byte);
        give_way();
    }
}

/// Moves pages that were cached one by one, as those of a file just written are, into a huge page.
/// Where the kernel or the file system cannot, they stay as they are.
fn collapse(pages: &[u8]) {
    const MADV_COLLAPSE: i32 = 25;
    // SAFETY: this advice changes which memory backs the pages, and none of their bytes.
    unsafe { libc::madvise(pages.as_ptr().cast_mut().cast(), pages.len(), MADV_COLLAPSE) };
}

impl Deref for Mapping {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Lets this process have huge pages where it asks for them. Our allocator is told to use none,
/// and forbids them to the whole process for that.
pub fn allow_huge_pages() {
    const EXCEPT_ADVISED: libc::c_ulong = 1 << 1;
    let forbid = |is_forbidden: libc::c_ulong, flags: libc::c_ulong| {
        const UNUSED: libc::c_ulong = 0;
        // SAFETY: this option takes only numbers, and changes no byte of memory.
        unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, is_forbidden, flags, UNUSED, UNUSED) == 0 }
    };
    // Linux before 6.18 has no such exception, and would follow the host's setting instead. With
    // `always` the heap would get them too, and grow.
    let host = || std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    if !forbid(1, EXCEPT_ADVISED) && host().is_ok_and(|setting| !setting.contains("[always]")) {
        forbid(0, 0);
    }
}

/// Turns read-ahead off for this handle, so that a small read costs one page of cache.
pub fn expect_random_reads(file: &File) {
    // Only a hint: nothing but speed depends on it.
    let _ = fadvise(file, 0, None, rustix::fs::Advice::Random);
}

/// Starts reading part of the file into the page cache, and returns at once.
pub fn expect_read(file: &File, offset: u64, length: u64) {
    // Only a hint, as above.
    let _ = fadvise(file, offset, length.try_into().ok(), rustix::fs::Advice::WillNeed);
}

/// Fills `bytes` from `file`, and pushes nothing out of the page cache for them. That needs Linux
/// 6.14 and the file system's support; elsewhere it is a plain read.
pub fn read_once(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    const DONT_CACHE: ReadWriteFlags = ReadWriteFlags::from_bits_retain(0x80);
    let read = preadv2(file, &mut [IoSliceMut::new(bytes)], offset, DONT_CACHE).unwrap_or(0);
    file.read_exact_at(&mut bytes[read..], offset + read as u64)
}

/// Drops the file's clean, unmapped pages from the page cache.
pub fn forget_cached_pages(file: &File) {
    // Only a hint, as above.
    let _ = fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_file_cut_short_under_its_mapping_reads_as_zeros() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&vec![7; 1 << 20]).unwrap();
        let mapping = Mapping::load(&file).unwrap();
        assert_eq!(std::hint::black_box(&mapping)[900_000], 7);
        file.set_len(100).unwrap();
        assert_eq!(std::hint::black_box(&mapping)[900_000], 0);
        assert_eq!(mapping[99], 7);
    }
}
