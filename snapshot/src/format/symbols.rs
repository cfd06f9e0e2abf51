//! Targets, compressed one by one with FSST: each byte of code stands for up to 8 bytes of text.
//!
//! `fsst-rs` trains and compresses. Decoding is ours, because theirs writes to uninitialised
//! memory and panics on bad input.

use std::sync::{Arc, Weak};

use atalho_link::{Clauses, Link, OPTIONS_BYTES_MAX, TARGET_BYTES_MAX, Target};
use fsst::{Compressor, CompressorBuilder, ESCAPE_CODE, Symbol};
use parking_lot::Mutex;

use crate::FormatError::{self, Damaged};

/// Targets to train on. FSST reads 16 KiB of them, so more would teach it nothing.
pub(crate) const TRAINING_TARGETS: usize = 1024;

/// A power of two, so that a mask keeps every write inside the buffer.
const WINDOW: usize = (TARGET_BYTES_MAX + 1).next_power_of_two();

/// The length given to text that no target may hold. It makes the whole too long, which spares a
/// second pass over the bytes.
const UNFIT: u16 = u16::MAX;
const _: () = assert!(UNFIT as usize > TARGET_BYTES_MAX);

/// Room for one link's decoded target, and its options.
pub struct TargetBuffer {
    bytes: Box<[u8; WINDOW + 8]>,
    length: usize,
    options: Vec<u8>,
}

impl Default for TargetBuffer {
    fn default() -> Self {
        Self {
            bytes: Box::new([0; WINDOW + 8]),
            length: 0,
            options: Vec::with_capacity(OPTIONS_BYTES_MAX),
        }
    }
}

impl TargetBuffer {
    /// The target that the last lookup found. It is fit for a header.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    /// Its options, if it has any.
    #[inline]
    pub fn options(&self) -> Option<Clauses<'_>> {
        if self.options.is_empty() { None } else { Clauses::from_stored(&self.options) }
    }

    #[inline]
    pub(crate) fn set_options(&mut self, options: &[u8]) -> Result<(), FormatError> {
        self.options.clear();
        if !options.is_empty() {
            Clauses::from_stored(options).ok_or(Damaged("options are malformed"))?;
            self.options.extend_from_slice(options);
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn set(&mut self, Link { target, options, .. }: &Link) {
        self.options.clear();
        self.options.extend_from_slice(options.as_str().as_bytes());
        self.length = target.as_str().len();
        self.bytes[..self.length].copy_from_slice(target.as_str().as_bytes());
    }
}

/// What each code stands for.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Symbols {
    /// Little-endian text, padded with zeros. A code that is not in use has none.
    text: [u64; 256],
    /// [`UNFIT`] for a code whose text no header may hold.
    lengths: [u16; 256],
    count: usize,
}

impl Symbols {
    /// Shards with equal tables share one, so that the CPU's cache holds it once.
    pub(crate) fn shared(words: &[u64]) -> Result<Arc<Self>, FormatError> {
        static IN_USE: Mutex<Vec<Weak<Symbols>>> = Mutex::new(Vec::new());

        if words.len() > usize::from(ESCAPE_CODE) {
            return Err(Damaged("it has too many symbols"));
        }
        let mut symbols = Self { text: [0; 256], lengths: [UNFIT; 256], count: words.len() };
        for (code, &word) in words.iter().enumerate() {
            symbols.text[code] = word;
            symbols.lengths[code] = length_of(&word.to_le_bytes()[..symbol(word).len()]);
        }
        let mut in_use = IN_USE.lock();
        in_use.retain(|table| table.strong_count() > 0);
        let known = in_use.iter().filter_map(Weak::upgrade).find(|table| **table == symbols);
        Ok(known.unwrap_or_else(|| {
            let symbols = Arc::new(symbols);
            in_use.push(Arc::downgrade(&symbols));
            symbols
        }))
    }

    pub(crate) fn words(&self) -> &[u64] {
        &self.text[..self.count]
    }

    /// Decodes into `out`, and checks that the result is fit for a header.
    #[inline]
    pub(crate) fn decode(&self, codes: &[u8], out: &mut TargetBuffer) -> Result<(), FormatError> {
        let mut length = 0;
        let mut codes = codes.iter().copied();
        while let Some(code) = codes.next() {
            let (text, advance) = match code {
                ESCAPE_CODE => {
                    let byte = codes.next().unwrap_or(0);
                    (byte.into(), length_of(&[byte]))
                }
                _ => (self.text[usize::from(code)], self.lengths[usize::from(code)]),
            };
            out.bytes[length % WINDOW..][..8].copy_from_slice(&text.to_le_bytes());
            length += usize::from(advance);
        }
        let fit = (1..=TARGET_BYTES_MAX).contains(&length);
        out.length = if fit { length } else { 0 };
        if fit { Ok(()) } else { Err(Damaged("a target is malformed")) }
    }
}

/// Compresses targets with one table.
#[derive(Clone)]
pub(crate) struct Encoder {
    compressor: Arc<Compressor>,
    /// How many targets the table has learned from.
    pub(crate) trained_on: usize,
}

impl Encoder {
    /// Learns a table from `targets`, or from an even sample of them.
    pub(crate) fn train<'a>(targets: impl ExactSizeIterator<Item = &'a Target>) -> Self {
        let step = targets.len().div_euclid(TRAINING_TARGETS).max(1);
        let sample: Vec<_> = targets.step_by(step).map(|t| t.as_str().as_bytes()).collect();
        Self { compressor: Arc::new(Compressor::train(&sample)), trained_on: sample.len() }
    }

    /// An encoder with these symbols. It may number them otherwise: compare [`Encoder::words`].
    pub(crate) fn resume(symbols: &Symbols, trained_on: usize) -> Self {
        let mut builder = CompressorBuilder::new();
        for symbol in symbols.words().iter().copied().map(symbol) {
            builder.insert(symbol, symbol.len());
        }
        Self { compressor: Arc::new(builder.build()), trained_on }
    }

    pub(crate) fn words(&self) -> Vec<u64> {
        self.compressor.symbol_table().iter().map(|symbol| symbol.to_u64()).collect()
    }

    pub(crate) fn encode(&self, target: &Target) -> Vec<u8> {
        self.compressor.compress(target.as_str().as_bytes())
    }
}

#[inline]
fn length_of(text: &[u8]) -> u16 {
    u16::try_from(text.len()).ok().filter(|_| Target::fits_header(text)).unwrap_or(UNFIT)
}

fn symbol(word: u64) -> Symbol {
    Symbol::from_slice(&word.to_le_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_symbol_escape_or_unused_code_gives_what_a_header_may_not_hold() {
        let words = [b"tel:1234", b"a\r\nb\0\0\0\0", b"a\0b\0\0\0\0\0", &[0; 8]];
        let symbols = Symbols::shared(&words.map(|word| u64::from_le_bytes(*word))).unwrap();
        let mut target = TargetBuffer::default();
        symbols.decode(&[0, ESCAPE_CODE, b'5'], &mut target).unwrap();
        assert_eq!(target.as_bytes(), b"tel:12345");
        let too_long = [0; TARGET_BYTES_MAX / 8 + 1];
        let endings = [&[1][..], &[2], &[3], &[4], &[ESCAPE_CODE], &[ESCAPE_CODE, b' '], &too_long];
        for codes in endings.map(|ending| [&[0], ending].concat()).iter().chain([&Vec::new()]) {
            assert!(symbols.decode(codes, &mut target).is_err(), "{codes:?}");
            assert_eq!(target.as_bytes(), b"");
        }
    }
}
