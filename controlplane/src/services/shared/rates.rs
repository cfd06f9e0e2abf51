//! Rate limits, by key, by owner and by client address. Each control plane keeps its own.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use atalho_model::{ApiError, Code};
use parking_lot::Mutex;
use tokio::time::Instant;

/// When it is full, those who owe nothing are forgotten. If that frees too few, all are.
const CLIENTS_MAX: usize = 100_000;
const BURST: Duration = Duration::from_secs(1);

/// For each client, when its calls so far will have been paid for.
pub(crate) struct Rates<K>(Mutex<HashMap<K, Instant>>);

impl<K> Default for Rates<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq + Clone> Rates<K> {
    /// Charges for one call, unless `client`, which `what` names, is a second's worth ahead.
    pub(crate) fn admit(&self, client: &K, rate: f64, what: &str) -> Result<(), ApiError> {
        let (now, each) = (Instant::now(), cost(rate, 1));
        self.with(client, now, |paid_at| {
            let wait = (*paid_at + each).saturating_duration_since(now + BURST.max(each));
            if wait.is_zero() {
                *paid_at += each;
                return Ok(());
            }
            let mut refusal =
                Code::RateLimited.because(format_args!("{what} may make {rate} calls a second"));
            refusal.retry_after = Some(wait.as_secs() + u64::from(wait.subsec_nanos() > 0));
            Err(refusal)
        })
    }

    /// Charges for more, afterwards. So a batch above the rate goes through, and the next call waits.
    pub(crate) fn charge(&self, client: &K, rate: f64, calls: usize) {
        self.with(client, Instant::now(), |paid_at| *paid_at += cost(rate, calls));
    }

    fn with<T>(&self, client: &K, now: Instant, change: impl FnOnce(&mut Instant) -> T) -> T {
        let mut all = self.0.lock();
        if all.len() >= CLIENTS_MAX {
            all.retain(|_, paid_at| *paid_at > now);
            if all.len() >= CLIENTS_MAX / 2 {
                all.clear();
            }
        }
        let paid_at = all.entry(client.clone()).or_insert(now);
        *paid_at = now.max(*paid_at);
        change(paid_at)
    }
}

fn cost(rate: f64, calls: usize) -> Duration {
    // Rounded down, so that a burst is never one call short.
    let seconds = Duration::try_from_secs_f64(calls as f64 / rate).unwrap_or_default();
    seconds.saturating_sub(Duration::from_nanos(1))
}

#[cfg(test)]
mod tests {
    use atalho_limits::limit;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_one_second_of_calls_and_a_batch_is_paid_for_afterwards() {
        let rates = Rates::default();
        let burst =
            |client, rate| (0..99).filter(|_| rates.admit(&client, rate, "").is_ok()).count();
        assert_eq!([burst(1, 3.0), burst(2, 7.0), burst(3, 0.1)], [3, 7, 1]);
        assert_eq!(rates.admit(&3, 0.1, "").unwrap_err().retry_after, Some(10));
        tokio::time::advance(Duration::from_millis(700)).await;
        assert_eq!(burst(1, 3.0), 2);
        tokio::time::advance(Duration::from_secs(60)).await;
        assert_eq!(burst(1, 3.0), 3);
        rates.charge(&2, 7.0, 70);
        assert_eq!(rates.admit(&2, 7.0, "").unwrap_err().retry_after, Some(10));
    }

    #[tokio::test(start_paused = true)]
    async fn debts_are_forgotten_only_when_too_many_clients_have_them() {
        let rates = Rates::default();
        let most = limit("Clients whose rates are remembered").value();
        (1..most).for_each(|client| rates.charge(&client, 1.0, 9));
        assert!(rates.admit(&1, 1.0, "").is_err());
        rates.charge(&0, 1.0, 9);
        assert!(rates.admit(&1, 1.0, "").is_ok());
    }
}
