//! Shared state that tasks can wait on.
//!
//! Tokio's `watch` wakes its waiters in a random order, which would keep a simulation from
//! replaying. This wakes them in the order that they came.

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

/// A value behind a lock, whose changes can be waited for.
#[derive(Default)]
pub struct Watched<T> {
    value: Mutex<T>,
    changes: Notify,
}

impl<T> Watched<T> {
    /// Nobody waits for it yet.
    pub fn new(value: T) -> Self {
        Self { value: Mutex::new(value), changes: Notify::new() }
    }

    /// Wakes nobody, so any change that it makes must be one that nobody waits for.
    pub fn with<R>(&self, look: impl FnOnce(&mut T) -> R) -> R {
        look(&mut self.value.lock())
    }

    /// Changes the value, and wakes all who wait.
    pub fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = self.with(change);
        self.wake();
        result
    }

    /// Wakes all who wait, as after a change made through [`Self::with`].
    pub fn wake(&self) {
        self.changes.notify_waiters();
    }

    /// Ends at the first change after this call, even one before it is polled.
    pub fn changed(&self) -> Notified<'_> {
        self.changes.notified()
    }

    /// Returns once `holds` is true of the value. It asks now, and after each change.
    pub async fn until(&self, holds: impl Fn(&T) -> bool) {
        loop {
            let changed = self.changed();
            if self.with(|value| holds(value)) {
                return;
            }
            changed.await;
        }
    }
}
