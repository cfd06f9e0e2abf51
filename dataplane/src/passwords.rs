//! Checks guesses at links' passwords, on one thread of its own, and limits them.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use atalho_link::PasswordHash;

/// Two seconds of work. Past it, a guess gets 503.
const WAITING_MAX: usize = 64;
/// So that one address cannot fill the queue, with right guesses or at many links.
const WAITING_EACH_MAX: usize = 8;
const WINDOW: Duration = Duration::from_secs(60);
/// Wrong guesses at one password in a window: from one address, and from all.
const WRONG_MAX: [u32; 2] = [5, 60];

#[derive(Debug)]
pub(crate) struct Guess {
    pub(crate) hash: Arc<str>,
    pub(crate) password: String,
    pub(crate) forwarded_for: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Right,
    Wrong,
    TooMany,
    Busy,
}

impl Verdict {
    /// Reads back `self as u8`.
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let known = [Self::Right, Self::Wrong, Self::TooMany];
        known.into_iter().find(|&verdict| bytes == [verdict as u8]).unwrap_or(Self::Busy)
    }
}

struct Job {
    guess: Guess,
    client: Option<IpAddr>,
    reply: Box<dyn FnOnce(Verdict) + Send>,
}

/// The thread ends with the last clone.
#[derive(Clone)]
pub(crate) struct Passwords {
    jobs: SyncSender<Job>,
    tries: Arc<Mutex<Tries>>,
}

impl Passwords {
    pub(crate) fn start() -> io::Result<Self> {
        let ((jobs, queue), tries) =
            (mpsc::sync_channel(WAITING_MAX), Arc::<Mutex<Tries>>::default());
        let shared = tries.clone();
        std::thread::Builder::new().name("passwords".into()).spawn(move || {
            for Job { guess, client, reply } in queue {
                let is_right =
                    guess.hash.parse().is_ok_and(|hash: PasswordHash| hash.admits(&guess.password));
                let mut tries = shared.lock().unwrap_or_else(PoisonError::into_inner);
                tries.settle(&guess.hash, client, !is_right);
                drop(tries);
                reply(if is_right { Verdict::Right } else { Verdict::Wrong });
            }
        })?;
        Ok(Self { jobs, tries })
    }

    /// It never waits. `reply` is called once, perhaps on this thread.
    pub(crate) fn check(
        &self,
        guess: Guess,
        client: Option<IpAddr>,
        reply: impl FnOnce(Verdict) + Send + 'static,
    ) {
        let mut tries = self.tries.lock().unwrap_or_else(PoisonError::into_inner);
        if let Err(verdict) = tries.charge(&guess.hash, client, Instant::now()) {
            return reply(verdict);
        }
        if let Err(TrySendError::Full(job) | TrySendError::Disconnected(job)) =
            self.jobs.try_send(Job { guess, client, reply: Box::new(reply) })
        {
            tries.settle(&job.guess.hash, client, false);
            (job.reply)(Verdict::Busy);
        }
    }
}

/// The guesses of this window that were wrong or are waiting. Each took a turn of the thread, which
/// bounds them.
#[derive(Default)]
struct Tries {
    since: Option<Instant>,
    /// Without an address, the sum.
    counts: HashMap<(Arc<str>, Option<IpAddr>), u32>,
    /// Where each guess in the queue is from.
    waiting: Vec<Option<IpAddr>>,
}

impl Tries {
    fn charge(
        &mut self,
        hash: &Arc<str>,
        client: Option<IpAddr>,
        now: Instant,
    ) -> Result<(), Verdict> {
        if self.since.is_none_or(|since| now >= since + WINDOW) {
            (self.since, self.counts) = (Some(now), HashMap::new());
        }
        let keys = [client, None].map(|client| (hash.clone(), client));
        if keys.iter().zip(WRONG_MAX).any(|(key, max)| self.counts.get(key) >= Some(&max)) {
            return Err(Verdict::TooMany);
        } else if self.waiting.iter().filter(|&&other| other == client).count() >= WAITING_EACH_MAX
        {
            return Err(Verdict::Busy);
        }
        keys.into_iter().for_each(|key| *self.counts.entry(key).or_default() += 1);
        self.waiting.push(client);
        Ok(())
    }

    fn settle(&mut self, hash: &Arc<str>, client: Option<IpAddr>, was_wrong: bool) {
        if let Some(at) = self.waiting.iter().position(|&other| other == client) {
            self.waiting.swap_remove(at);
        }
        for key in [client, None].map(|client| (hash.clone(), client)) {
            if !was_wrong && let Some(count @ 2..) = self.counts.remove(&key) {
                self.counts.insert(key, count - 1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from(number: u8) -> Option<IpAddr> {
        Some(IpAddr::from([10, 0, 0, number]))
    }

    #[test]
    fn wrong_guesses_are_limited_by_address_and_by_link_for_a_minute() {
        let (mut tries, start) = (Tries::default(), Instant::now());
        let mut guess = |hash: &str, number, is_wrong, now| {
            let (hash, client) = (Arc::from(hash), from(number));
            tries.charge(&hash, client, now).map(|()| tries.settle(&hash, client, is_wrong)).is_ok()
        };
        assert!((0..100).all(|_| guess("a", 0, false, start)));
        let taken =
            (0..14).map(|number| (0..9).filter(|_| guess("a", number, true, start)).count());
        assert_eq!(Vec::from_iter(taken), [[5; 12].as_slice(), &[0; 2]].concat());
        assert!(guess("b", 0, true, start) && guess("a", 0, true, start + WINDOW));
    }

    #[test]
    fn one_address_cannot_fill_the_queue() {
        let (mut tries, now) = (Tries::default(), Instant::now());
        let mut guess =
            |link: usize, number| tries.charge(&link.to_string().into(), from(number), now);
        assert!((0..WAITING_EACH_MAX).all(|link| guess(link, 0).is_ok()));
        assert_eq!([guess(99, 0), guess(99, 1)], [Err(Verdict::Busy), Ok(())]);
    }

    #[test]
    fn a_guess_that_finds_the_queue_full_is_told_at_once_and_costs_no_try() {
        let ((jobs, _queue), (reply, verdicts)) =
            (mpsc::sync_channel(WAITING_MAX), mpsc::channel());
        let passwords = Passwords { jobs, tries: Arc::default() };
        for number in 0..=u8::try_from(WAITING_MAX).unwrap() {
            assert!(verdicts.try_recv().is_err());
            let (hash, reply) = (number.to_string().into(), reply.clone());
            let guess = Guess { hash, password: String::new(), forwarded_for: Vec::new() };
            passwords.check(guess, from(number), move |verdict| reply.send(verdict).unwrap());
        }
        assert_eq!(verdicts.try_recv(), Ok(Verdict::Busy));
        assert_eq!(passwords.tries.lock().unwrap().counts.len(), 2 * WAITING_MAX);
    }
}
