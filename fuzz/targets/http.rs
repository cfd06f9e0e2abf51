//! Any bytes, as one connection's input.

#![no_main]

use std::cell::RefCell;

use atalho_dataplane::Fixture;

thread_local!(static FIXTURE: RefCell<Fixture> = RefCell::default());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let piece_bytes = bytes.last().map_or(1, |&last| usize::from(last).max(1));
    FIXTURE.with_borrow_mut(|fixture| fixture.check(bytes, piece_bytes));
});
