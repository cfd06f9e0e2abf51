//! Any bytes, as a delta. Whatever is accepted must be fit to serve, and must write back the same.

#![no_main]

use atalho_link::Target;
use atalho_snapshot::Delta;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(delta) = Delta::decode(bytes) {
        assert!(
            delta.links.iter().all(|link| Target::fits_header(link.target.as_str().as_bytes()))
        );
        assert_eq!(Delta::decode(&delta.encode()), Ok(delta));
    }
});
