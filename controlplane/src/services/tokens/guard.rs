//! Notices a generator that has stopped being random, as in a virtual machine that was cloned.

use std::time::Duration;

use tokio::time::Instant;

/// Each draw weighs this much less than the next, so the sums cover about the last 256.
const DECAY: f64 = 1.0 - 1.0 / 256.0;
/// It trips above this many collisions, and this many times those that occupancy explains. At any
/// occupancy, a sound generator gets there less than once in 10^12 draws.
const ALLOWANCE: f64 = 12.0;
const FACTOR: f64 = 4.0;
/// After this the generator gets another chance.
const TRIPPED_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct CollisionGuard {
    collisions: f64,
    explained: f64,
    tripped_at: Option<Instant>,
}

impl CollisionGuard {
    /// Notes a draw from keys of which the share `occupancy` is taken. Says whether that trips it.
    pub(super) fn observe(&mut self, collided: bool, occupancy: f64) -> bool {
        self.collisions = self.collisions * DECAY + f64::from(u8::from(collided));
        self.explained = self.explained * DECAY + occupancy;
        let trips = self.collisions > ALLOWANCE + FACTOR * self.explained;
        if trips {
            *self = Self { tripped_at: Some(Instant::now()), ..Self::default() };
        }
        trips
    }

    pub(super) fn is_tripped(&self) -> bool {
        self.tripped_at.is_some_and(|at| at.elapsed() < TRIPPED_FOR)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_trips_on_collisions_that_occupancy_does_not_explain_and_on_no_others() {
        let mut random = StdRng::seed_from_u64(1);
        for (occupancy, collisions, trips) in [
            (0.001, 0.001, false),
            (0.017, 0.017, false),
            (0.5, 0.5, false),
            (0.0, 0.06, true),
            (0.017, 0.15, true),
        ] {
            let mut guard = CollisionGuard::default();
            let tripped =
                (0..200_000).any(|_| guard.observe(random.random_bool(collisions), occupancy));
            assert_eq!([tripped, guard.is_tripped()], [trips; 2], "{collisions} at {occupancy}");
            tokio::time::advance(TRIPPED_FOR).await;
            assert!(!guard.is_tripped());
        }
    }
}
