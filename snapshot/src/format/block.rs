//! The unit that a lookup reads and checks: the records of a narrow run of hashes.

use super::record::{MALFORMED, PackedKey, Record};
use super::{seal_archive, unseal_archive};
use crate::FormatError;

/// The mean size of a block's records. Every lookup checks one whole block, so smaller is faster,
/// but each block costs 24 bytes on disk and 4 in memory.
pub(crate) const BLOCK_BYTES: usize = 512;

#[derive(Default, rkyv::Archive, rkyv::Serialize)]
pub(crate) struct Block {
    lengths: Vec<u16>,
    records: Vec<u8>,
}

impl Block {
    /// Adds a record. The longest, with every byte of its target escaped, is under 32 KiB.
    pub(crate) fn push(&mut self, record: &[u8]) {
        self.lengths.push(u16::try_from(record.len()).expect("a record is under 64 KiB"));
        self.records.extend_from_slice(record);
    }

    /// Appends the block to `file`, and empties it for the next one.
    pub(crate) fn flush(&mut self, file: &mut Vec<u8>, seed: u64) {
        seal_archive(file, self, seed);
        self.lengths.clear();
        self.records.clear();
    }
}

impl ArchivedBlock {
    #[inline]
    pub(crate) fn open(bytes: &[u8], seed: u64) -> Result<&Self, FormatError> {
        unseal_archive(bytes, seed)
    }

    #[inline]
    pub(crate) fn records(&self) -> impl Iterator<Item = Result<&[u8], FormatError>> {
        let mut rest = self.records.as_slice();
        let lengths = self.lengths.iter().map(|length| usize::from(length.to_native()));
        lengths.map(move |length| rest.split_off(..length).ok_or(MALFORMED))
    }

    #[inline]
    pub(crate) fn find(&self, key: PackedKey<'_>) -> Result<Option<Record<'_>>, FormatError> {
        for record in self.records() {
            let record = record?;
            if PackedKey::of(record).ok_or(MALFORMED)? == key {
                return Record::read(record).map(Some);
            }
        }
        Ok(None)
    }
}
