//! The rules for slugs, targets and versions, seen from outside the crate.

mod merge;
mod slugs;
mod targets;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(1000) }
}
