//! Glances at bytes that are about to be answered, and loads the links that they seem to ask for
//! into the CPU's cache. It is only a guess: no answer depends on it.

use std::collections::VecDeque;

use atalho_kernel::prefetch;
use atalho_link::{DomainId, KeyRef};
use atalho_snapshot::{KeyHash, View};
use memchr::memmem::Finder;

/// Requests glanced at in one go.
const EXPECTED_MAX: usize = 256;
/// Blocks on their way at once. A core waits for a few dozen cache lines at most, and asking for
/// more stops it until some have come.
const BLOCKS_AHEAD: usize = 2;
/// Past this, the processor follows by itself.
const BLOCK_BYTES_MAX: usize = 1024;
/// No request is shorter, so with less than this left there is no next one.
const REQUEST_BYTES_MIN: usize = 24;

pub(super) struct Lookahead {
    /// Those whose blocks are not asked for yet.
    expected: VecDeque<KeyHash>,
    end_of_head: Finder<'static>,
}

impl Default for Lookahead {
    fn default() -> Self {
        Self {
            expected: VecDeque::with_capacity(EXPECTED_MAX),
            end_of_head: Finder::new(b"\r\n\r\n"),
        }
    }
}

impl Lookahead {
    #[inline]
    pub(super) fn prefetch<'a>(
        &mut self,
        inputs: impl Iterator<Item = &'a [u8]>,
        view: &View,
        domain: DomainId,
    ) {
        self.expected.clear();
        for mut input in inputs {
            while self.expected.len() < EXPECTED_MAX
                && let Some(rest) = input.strip_prefix(b"GET /")
            {
                let (slug, rest) = rest.split_at(memchr::memchr2(b' ', b'?', rest).unwrap_or(0));
                let hash = view.hash(KeyRef { domain, slug });
                view.prefetch_index(hash);
                self.expected.push_back(hash);
                let searched = &rest[..rest.len().saturating_sub(REQUEST_BYTES_MIN)];
                input = self.end_of_head.find(searched).map_or(&[], |end| &rest[end + 4..]);
            }
        }
        // A prefetch waits for its page to be found. Side by side, those waits overlap.
        for &hash in &self.expected {
            prefetch(view.memory_of(hash).get(..1).unwrap_or_default());
        }
        (0..BLOCKS_AHEAD).for_each(|_| self.step(view));
    }

    /// Starts on one more block, which comes while a request is answered.
    #[inline]
    pub(super) fn step(&mut self, view: &View) {
        if let Some(hash) = self.expected.pop_front() {
            let block = view.memory_of(hash);
            prefetch(&block[..block.len().min(BLOCK_BYTES_MAX)]);
        }
    }
}
