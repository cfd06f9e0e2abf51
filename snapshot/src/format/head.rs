//! The front of a shard file: what the shard is, and where each of its blocks ends.

use std::ops::Range;
use std::sync::Arc;

use super::symbols::Symbols;
use super::{CHECKSUM_BYTES, FORMAT_VERSION, PREAMBLE_BYTES};
use super::{after_preamble, preamble, seal_archive, unseal_archive};
use crate::FormatError::{self, Damaged};
use crate::{Digest, ShardRange};

const MAGIC: &[u8; 8] = b"ATALHOSH";

/// The preamble, and the length of the header that follows it.
pub(crate) const OPENING_BYTES: usize = PREAMBLE_BYTES + 4;

#[derive(rkyv::Archive, rkyv::Serialize)]
pub(crate) struct Header {
    pub(crate) cluster: u64,
    pub(crate) range: u64,
    pub(crate) links: u64,
    pub(crate) digest: u64,
    /// Block `n` is sealed with `salt + n`, so that a whole block in the wrong place is damage.
    pub(crate) salt: u64,
    pub(crate) trained_on: u32,
    pub(crate) symbols: Vec<u64>,
    /// Counted from the end of the header.
    pub(crate) block_ends: Vec<u32>,
}

impl Header {
    /// The bytes that come before the blocks.
    pub(crate) fn write(&self) -> Vec<u8> {
        let mut header = Vec::with_capacity(self.block_ends.len() * 4 + 4096 + CHECKSUM_BYTES);
        seal_archive(&mut header, self, 0);
        let length = u32::try_from(header.len()).expect("a header is smaller than its blocks");
        [&preamble(MAGIC, FORMAT_VERSION)[..], &length.to_le_bytes(), &header].concat()
    }
}

/// All of a shard that stays in memory.
pub(crate) struct Head {
    pub(crate) cluster: u64,
    pub(crate) range: ShardRange,
    pub(crate) links: u64,
    pub(crate) digest: Digest,
    pub(crate) trained_on: usize,
    pub(crate) symbols: Arc<Symbols>,
    salt: u64,
    /// Where in the file each block starts, and where the last one ends.
    offsets: Box<[u32]>,
}

impl Head {
    /// The length of the header, from the first [`OPENING_BYTES`] of a file.
    pub(crate) fn length(opening: &[u8]) -> Result<u32, FormatError> {
        let length = after_preamble(MAGIC, opening)?.first_chunk();
        length.map(|bytes| u32::from_le_bytes(*bytes)).ok_or(Damaged("it is cut short"))
    }

    pub(crate) fn read(bytes: &[u8]) -> Result<Self, FormatError> {
        const MALFORMED: FormatError = Damaged("its header is malformed");

        let header = unseal_archive::<ArchivedHeader>(bytes, 0)?;
        let first = u32::try_from(OPENING_BYTES + bytes.len()).map_err(|_| MALFORMED)?;
        let ends = header.block_ends.iter().map(|end| first.saturating_add(end.to_native()));
        let offsets: Box<[u32]> = std::iter::once(first).chain(ends).collect();
        if offsets.len() < 2 || !offsets.is_sorted() {
            return Err(MALFORMED);
        }
        let words: Vec<u64> = header.symbols.iter().map(|word| word.to_native()).collect();
        Ok(Self {
            cluster: header.cluster.to_native(),
            range: header.range.to_native().try_into().map_err(|_| MALFORMED)?,
            links: header.links.to_native(),
            digest: Digest(header.digest.to_native()),
            trained_on: header.trained_on.to_native() as usize,
            symbols: Symbols::shared(&words)?,
            salt: header.salt.to_native(),
            offsets,
        })
    }

    #[inline]
    pub(crate) fn blocks(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Where the blocks from `blocks.start` up to `blocks.end` are in the file.
    #[inline]
    pub(crate) fn span(&self, blocks: Range<usize>) -> Range<usize> {
        self.offsets[blocks.start] as usize..self.offsets[blocks.end] as usize
    }

    #[inline]
    pub(crate) fn prefetch_span(&self, block: usize) {
        atalho_kernel::prefetch(&self.offsets[block..block + 2]);
    }

    #[inline]
    pub(crate) fn seed(&self, block: usize) -> u64 {
        self.salt.wrapping_add(block as u64)
    }

    pub(crate) fn index_bytes(&self) -> u64 {
        size_of_val(&*self.offsets) as u64
    }

    pub(crate) fn file_bytes(&self) -> u64 {
        self.span(0..self.blocks()).end as u64
    }
}
