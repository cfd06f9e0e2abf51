//! The bytes on disk and on the wire. `docs/snapshot-format.md` draws them.
//!
//! Readers here take a slice, check it, and return an error for anything that a writer here
//! would not have made.

pub(crate) mod block;
pub(crate) mod delta;
pub(crate) mod draft;
pub(crate) mod head;
pub(crate) mod manifest;
pub(crate) mod record;
pub(crate) mod symbols;

use rkyv::api::high::HighSerializer;
use rkyv::rancor::ResultExt;
use rkyv::ser::allocator::ArenaHandle;
use twox_hash::XxHash3_64;

use crate::FormatError::{self, Damaged};

/// The format that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;

pub(crate) const PREAMBLE_BYTES: usize = 16;
pub(crate) const CHECKSUM_BYTES: usize = 8;

/// A magic, a version, and a check that tells a newer version from a flipped bit.
fn preamble(magic: &[u8; 8], version: u32) -> Vec<u8> {
    let mut bytes = [&magic[..], &version.to_le_bytes()].concat();
    bytes.extend_from_slice(&XxHash3_64::oneshot(&bytes).to_le_bytes()[..4]);
    bytes
}

/// What follows the preamble.
fn after_preamble<'a>(magic: &[u8; 8], bytes: &'a [u8]) -> Result<&'a [u8], FormatError> {
    let (found, rest) =
        bytes.split_first_chunk::<PREAMBLE_BYTES>().ok_or(Damaged("it is cut short"))?;
    let version = u32::from_le_bytes([found[8], found[9], found[10], found[11]]);
    if found[..] != preamble(magic, version) {
        Err(Damaged("its magic or format version is garbled"))
    } else if version > FORMAT_VERSION {
        Err(FormatError::Newer(version))
    } else {
        Ok(rest)
    }
}

/// Appends the checksum of `bytes[from..]`.
pub(crate) fn seal(bytes: &mut Vec<u8>, from: usize, seed: u64) {
    bytes.extend_from_slice(&XxHash3_64::oneshot_with_seed(seed, &bytes[from..]).to_le_bytes());
}

/// What was sealed with `seed`.
#[inline]
pub(crate) fn unseal(bytes: &[u8], seed: u64) -> Result<&[u8], FormatError> {
    let (body, checksum) = bytes.split_last_chunk().ok_or(Damaged("it is cut short"))?;
    // The fuzzer could never guess a checksum, and is after what lies behind it.
    if cfg!(fuzzing) || XxHash3_64::oneshot_with_seed(seed, body) == u64::from_le_bytes(*checksum) {
        Ok(body)
    } else {
        Err(Damaged("a checksum does not match"))
    }
}

type Archiver<'a, 'b> = HighSerializer<&'a mut Vec<u8>, ArenaHandle<'b>, rkyv::rancor::Panic>;

/// Appends the rkyv archive of `value` and its checksum. Our archives are far below the 2 GiB
/// at which rkyv gives up.
fn seal_archive<T>(bytes: &mut Vec<u8>, value: &T, seed: u64)
where
    T: for<'a, 'b> rkyv::Serialize<Archiver<'a, 'b>>,
{
    let from = bytes.len();
    rkyv::api::high::to_bytes_in(value, &mut *bytes).always_ok();
    seal(bytes, from, seed);
}

/// The archive that was sealed with `seed`, checked and not copied.
#[inline]
fn unseal_archive<T>(bytes: &[u8], seed: u64) -> Result<&T, FormatError>
where
    T: rkyv::Portable
        + for<'a> rkyv::bytecheck::CheckBytes<rkyv::api::low::LowValidator<'a, rkyv::rancor::Failure>>,
{
    rkyv::api::low::access(unseal(bytes, seed)?).map_err(|_| Damaged("an archive is malformed"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_format_is_told_from_a_flipped_bit() {
        let newer = preamble(b"ATALHOSH", 3);
        assert_eq!(after_preamble(b"ATALHOSH", &newer), Err(FormatError::Newer(3)));
        let mut flipped = preamble(b"ATALHOSH", 1);
        flipped[8] = 3;
        assert!(matches!(after_preamble(b"ATALHOSH", &flipped), Err(Damaged(_))));
    }
}
