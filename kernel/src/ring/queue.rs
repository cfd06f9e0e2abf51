//! The submission and completion queues, and the names under which operations travel them.

use std::io;
use std::time::Duration;

use io_uring::types::{CancelBuilder, SubmitArgs, Timespec};
use io_uring::{IoUring, opcode, squeue};

use super::{SocketId, Wait, buffers};

/// One reply for each receive buffer fits without an early submit.
const SUBMISSIONS: u32 = 2 * buffers::COUNT as u32;
/// The kernel keeps what overflows this, more slowly.
const COMPLETIONS: u32 = 4 * SUBMISSIONS;

/// What a completion is for. A socket has at most one operation of each kind pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operation {
    Accept,
    Receive,
    Send,
    Read,
    Cancel,
}

impl Operation {
    #[inline]
    fn user_data(self, socket: SocketId) -> u64 {
        (socket.0 as u64) << 8 | self as u64
    }
}

pub(super) struct Completion {
    pub(super) operation: Operation,
    pub(super) socket: SocketId,
    pub(super) result: i32,
    pub(super) flags: u32,
}

pub(super) struct Queue {
    uring: IoUring,
    /// Submissions that found the queue full and the kernel unable to take more.
    overflow: Vec<squeue::Entry>,
}

impl Queue {
    pub(super) fn new() -> io::Result<Self> {
        let with = |submissions, completions| {
            let mut builder = IoUring::builder();
            builder.setup_single_issuer().setup_defer_taskrun().setup_taskrun_flag();
            builder.setup_submit_all().setup_cqsize(completions).build(submissions)
        };
        // Some kernels count rings against the limit on locked memory.
        let uring = with(SUBMISSIONS, COMPLETIONS).or_else(|error| match error.kind() {
            io::ErrorKind::OutOfMemory => with(SUBMISSIONS / 16, COMPLETIONS / 16),
            _ => Err(error),
        })?;
        Ok(Self { uring, overflow: Vec::new() })
    }

    pub(super) fn submitter(&self) -> io_uring::Submitter<'_> {
        self.uring.submitter()
    }

    /// Queues an operation for the next [`Queue::enter`].
    ///
    /// # Safety
    ///
    /// The descriptors and memory that `entry` names must live until its last completion.
    #[inline]
    pub(super) unsafe fn push(&mut self, kind: Operation, socket: SocketId, entry: squeue::Entry) {
        let entry = entry.user_data(kind.user_data(socket));
        // SAFETY: the caller's promise.
        if !self.overflow.is_empty() || unsafe { self.uring.submission().push(&entry) }.is_err() {
            self.overflow.push(entry);
        }
    }

    /// Asks the kernel to end an operation early. It still completes, perhaps as usual.
    pub(super) fn cancel(&mut self, kind: Operation, socket: SocketId) {
        let entry = opcode::AsyncCancel::new(kind.user_data(socket)).build();
        // SAFETY: a cancellation names no descriptor and no memory.
        unsafe { self.push(Operation::Cancel, socket, entry) };
    }

    /// Submits what is queued and waits, not counting `immediate` completions as events.
    pub(super) fn enter(&mut self, wait: Wait, immediate: usize) -> io::Result<()> {
        while !self.overflow.is_empty() && transient(self.uring.submit())? > 0 {
            let mut queue = self.uring.submission();
            let fitting = self.overflow.len().min(queue.capacity() - queue.len());
            // SAFETY: the promise made to `push`.
            unsafe { queue.push_multiple(&self.overflow[..fitting]) }.map_err(io::Error::other)?;
            self.overflow.drain(..fitting);
        }
        let timeout = Timespec::from(wait.timeout);
        let mut arguments = SubmitArgs::new().timespec(&timeout);
        let mut wanted = immediate + 1;
        if wait.batch > 1 && self.uring.params().is_feature_min_timeout() {
            let micros = u32::try_from(wait.linger.as_micros()).unwrap_or(u32::MAX);
            arguments = arguments.min_wait_usec(micros.max(1));
            wanted = immediate + wait.batch;
        }
        transient(self.uring.submitter().submit_with_args(wanted, &arguments)).map(drop)
    }

    /// Moves every completion that has arrived into `completions`.
    pub(super) fn reap(&mut self, completions: &mut Vec<Completion>) {
        use Operation::{Accept, Cancel, Read, Receive, Send};

        completions.extend(self.uring.completion().map(|entry| Completion {
            operation: [Accept, Receive, Send, Read, Cancel][(entry.user_data() & 0xff) as usize],
            socket: SocketId(usize::try_from(entry.user_data() >> 8).unwrap_or(usize::MAX)),
            result: entry.result(),
            flags: entry.flags(),
        }));
    }

    /// Cancels everything, and says whether the kernel has let go of all our memory.
    pub(super) fn cancel_all(&mut self) -> bool {
        let timeout = Timespec::from(Duration::from_secs(1));
        match self.uring.submitter().register_sync_cancel(Some(timeout), CancelBuilder::any()) {
            Ok(()) => true,
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }
}

/// A timeout, a signal and a busy kernel all mean "nothing submitted; come back next turn".
fn transient(entered: io::Result<usize>) -> io::Result<usize> {
    entered.or_else(|error| match error.raw_os_error() {
        Some(libc::ETIME | libc::EINTR | libc::EBUSY | libc::EAGAIN) => Ok(0),
        _ => Err(error),
    })
}
