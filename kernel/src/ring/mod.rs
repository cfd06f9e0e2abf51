//! An io_uring that owns its sockets and every buffer in flight.
//!
//! Methods queue work; [`Ring::turn`] submits it in one system call and reports what happened.
//! A socket's descriptor and buffers are kept until its last completion has arrived, cancelled or
//! not, so no completion is ever credited to a later connection.

mod buffers;
mod completion;
mod pace;
mod queue;

use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::Arc;

use io_uring::opcode;
use io_uring::types::Fd;
use slab::Slab;

use buffers::Buffers;
pub use pace::{Pace, Wait};
use queue::{Completion, Operation, Queue};

/// Half of the smallest send buffer that Linux gives a socket by default.
const SMALL_SEND_BYTES: usize = 8192;

/// A socket of a [`Ring`]. Ids are small, and are used again from the turn after their close.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SocketId(usize);

impl SocketId {
    /// A place for this socket in the caller's own table.
    #[inline]
    pub fn index(self) -> usize {
        self.0
    }
}

/// Received bytes, which [`Ring::bytes`] shows until the next turn.
#[derive(Clone, Copy, Debug)]
pub struct Chunk {
    buffer: u16,
    length: u32,
    turn: u64,
}

/// Something that happened during a turn.
#[derive(Debug)]
pub enum Event {
    /// A new connection, for [`Ring::adopt`] or for dropping, and its listener's number.
    Accepted(TcpStream, usize),
    /// A listener failed, as when descriptors run out. [`Ring::accept`] starts it again.
    AcceptFailed(io::Error),
    /// Bytes arrived.
    Received(SocketId, Chunk),
    /// The peer will send no more, but may still be reading.
    Ended(SocketId),
    /// The connection is broken.
    Failed(SocketId),
    /// The kernel has taken all of this buffer.
    Sent(SocketId, Vec<u8>),
    /// A file read is over. The buffer holds what could be read: less than asked, on an error.
    Read(SocketId, Vec<u8>),
}

struct Listener {
    /// None once it is closed.
    socket: Option<TcpListener>,
    accepting: bool,
}

struct Socket {
    stream: TcpStream,
    /// Whether the caller wants bytes, and whether the kernel has a receive pending.
    wants_bytes: bool,
    receiving: bool,
    sending: Option<Sending>,
    reading: Option<Reading>,
    closed: bool,
}

struct Sending {
    bytes: Vec<u8>,
    sent: usize,
}

struct Reading {
    bytes: Vec<u8>,
    filled: usize,
    file: Arc<File>,
    offset: u64,
}

/// One thread's ring. It needs Linux 6.1.
pub struct Ring {
    queue: Queue,
    /// Always present. It is taken only to be leaked, if the kernel will not let go of it.
    buffers: Option<Buffers>,
    sockets: Slab<Socket>,
    /// Sockets to release when the next turn begins. Until then, events in the caller's hands may
    /// still name them, so their ids must not go to new connections.
    finished: Vec<SocketId>,
    listeners: Vec<Listener>,
    is_closing: bool,
    /// Small sends queued this turn. They cannot block, and so complete while being submitted.
    immediate: usize,
    completions: Vec<Completion>,
    /// Unique across rings: the upper bits name the ring.
    turn: u64,
    /// Only the thread that made a ring may submit to it.
    _not_send: PhantomData<*const ()>,
}

impl Ring {
    /// Sets a ring up for the calling thread. The error says what this host lacks.
    pub fn new() -> io::Result<Self> {
        use std::sync::atomic::{AtomicU64, Ordering};
        static RINGS: AtomicU64 = AtomicU64::new(0);

        let queue = Queue::new().map_err(explain)?;
        // SAFETY: `Drop` cancels every receive before the buffers go, or leaks them.
        let buffers = unsafe { Buffers::register(&queue.submitter()) }.map_err(explain)?;
        Ok(Self {
            queue,
            buffers: Some(buffers),
            sockets: Slab::new(),
            finished: Vec::new(),
            listeners: Vec::new(),
            is_closing: false,
            immediate: 0,
            completions: Vec::with_capacity(4 * usize::from(buffers::COUNT)),
            turn: RINGS.fetch_add(1, Ordering::Relaxed) << 48,
            _not_send: PhantomData,
        })
    }

    /// Whether this host gives rings. The end of a ring interrupts system calls of the thread that
    /// made it, some time later, so the trial has a thread of its own.
    pub fn probe() -> io::Result<()> {
        let trial = std::thread::Builder::new().spawn(|| Self::new().map(drop))?;
        trial.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Accepts connections from `listener`, until [`Ring::stop_listening`]. Listeners are numbered
    /// from zero, in the order that they are given.
    pub fn listen(&mut self, listener: TcpListener) {
        self.listeners.push(Listener { socket: Some(listener), accepting: false });
        self.accept();
    }

    /// Starts accepting again after [`Event::AcceptFailed`]; otherwise does nothing.
    pub fn accept(&mut self) {
        for (number, listener) in self.listeners.iter_mut().enumerate() {
            match (&listener.socket, listener.accepting) {
                (Some(_), false) if self.is_closing => listener.socket = None,
                (Some(socket), false) => {
                    let accept = opcode::AcceptMulti::new(Fd(socket.as_raw_fd()));
                    let entry = accept.flags(libc::SOCK_CLOEXEC).build();
                    // SAFETY: the listener is not closed while `accepting`.
                    unsafe { self.queue.push(Operation::Accept, SocketId(number), entry) };
                    listener.accepting = true;
                }
                _ => {}
            }
        }
    }

    /// Begins to close our copies of the listeners. Whoever else holds one gets its next connections.
    pub fn stop_listening(&mut self) {
        if !std::mem::replace(&mut self.is_closing, true) {
            (0..self.listeners.len())
                .for_each(|number| self.queue.cancel(Operation::Accept, SocketId(number)));
            self.accept();
        }
    }

    /// Whether a connection can still be accepted.
    pub fn is_listening(&self) -> bool {
        self.listeners.iter().any(|listener| listener.socket.is_some())
    }

    /// Takes a connection over and starts receiving from it.
    pub fn adopt(&mut self, stream: TcpStream) -> SocketId {
        let id = SocketId(self.sockets.insert(Socket {
            stream,
            wants_bytes: false,
            receiving: false,
            sending: None,
            reading: None,
            closed: false,
        }));
        self.want_bytes(id, true);
        id
    }

    /// Who is at the other end.
    pub fn peer(&self, id: SocketId) -> io::Result<SocketAddr> {
        self.sockets[id.0].stream.peer_addr()
    }

    /// How many connections it holds.
    pub fn sockets(&self) -> usize {
        self.sockets.len()
    }

    /// Pauses or resumes receiving. Bytes already on their way still arrive after a pause.
    #[inline]
    pub fn want_bytes(&mut self, id: SocketId, wanted: bool) {
        let socket = &mut self.sockets[id.0];
        if socket.wants_bytes != wanted {
            socket.wants_bytes = wanted;
            match (wanted, socket.receiving) {
                (true, false) => self.submit_receive(id),
                (false, true) => self.queue.cancel(Operation::Receive, id),
                _ => {}
            }
        }
    }

    /// The bytes of a chunk from this turn.
    #[inline]
    pub fn bytes(&self, chunk: Chunk) -> &[u8] {
        assert_eq!(chunk.turn, self.turn, "a chunk lasts one turn");
        // SAFETY: chunks are made only from completions, and this one's turn is not over.
        let filled =
            |buffers| unsafe { Buffers::filled(buffers, chunk.buffer, chunk.length as usize) };
        self.buffers.as_ref().map_or(&[], filled)
    }

    /// Sends all of `bytes`, then reports [`Event::Sent`]. One send at a time for each socket.
    #[inline]
    pub fn send(&mut self, id: SocketId, bytes: Vec<u8>) {
        self.begin_send(id, bytes, 0);
    }

    /// The same, but the last packet waits for [`Ring::end_sending`], and carries its news too.
    pub fn send_last(&mut self, id: SocketId, bytes: Vec<u8>) {
        self.begin_send(id, bytes, libc::MSG_MORE);
    }

    #[inline]
    fn begin_send(&mut self, id: SocketId, bytes: Vec<u8>, flags: i32) {
        let socket = &mut self.sockets[id.0];
        assert!(socket.sending.is_none(), "one send at a time");
        // A large send may go only in part, and the rest must not wait for some other event.
        self.immediate += usize::from(bytes.len() <= SMALL_SEND_BYTES);
        socket.sending = Some(Sending { bytes, sent: 0 });
        self.submit_send(id, flags | libc::MSG_DONTWAIT);
    }

    /// Fills `bytes` from `file` for a socket's sake, then reports [`Event::Read`]. One at a time.
    pub fn read(&mut self, id: SocketId, file: Arc<File>, offset: u64, bytes: Vec<u8>) {
        let socket = &mut self.sockets[id.0];
        assert!(socket.reading.is_none(), "one read at a time");
        socket.reading = Some(Reading { bytes, filled: 0, file, offset });
        self.submit_read(id);
    }

    /// Tells the peer that nothing more will be sent.
    pub fn end_sending(&mut self, id: SocketId) {
        // On a broken connection this fails, and the pending receive reports it.
        let _ = self.sockets[id.0].stream.shutdown(Shutdown::Write);
    }

    /// Closes a socket. Later turns report nothing more of it.
    pub fn close(&mut self, id: SocketId) {
        self.want_bytes(id, false);
        let socket = &mut self.sockets[id.0];
        assert!(!std::mem::replace(&mut socket.closed, true), "a socket is closed once");
        if socket.sending.is_some() {
            self.queue.cancel(Operation::Send, id);
        }
        self.release_if_finished(id);
    }

    /// Submits what was queued, waits as `wait` says, and adds what happened to `events`.
    ///
    /// A small send does not end the wait.
    pub fn turn(&mut self, wait: Wait, events: &mut Vec<Event>) -> io::Result<()> {
        self.turn += 1;
        self.finished.drain(..).for_each(|id| drop(self.sockets.remove(id.0)));
        if let Some(buffers) = &mut self.buffers {
            buffers.give_back();
        }
        self.queue.enter(wait, std::mem::take(&mut self.immediate))?;
        let mut completions = std::mem::take(&mut self.completions);
        self.queue.reap(&mut completions);
        events.extend(completions.drain(..).filter_map(|completion| self.complete(&completion)));
        self.completions = completions;
        Ok(())
    }

    fn submit_receive(&mut self, id: SocketId) {
        let socket = &mut self.sockets[id.0];
        socket.receiving = true;
        let entry = opcode::RecvMulti::new(Fd(socket.stream.as_raw_fd()), buffers::GROUP).build();
        // SAFETY: the socket is not released while `receiving`, and the buffers outlive it.
        unsafe { self.queue.push(Operation::Receive, id, entry) };
    }

    #[inline]
    fn submit_send(&mut self, id: SocketId, flags: i32) {
        let Socket { stream, sending: Some(sending), .. } = &self.sockets[id.0] else { return };
        let rest = &sending.bytes[sending.sent..];
        let send = opcode::Send::new(Fd(stream.as_raw_fd()), rest.as_ptr(), length_of(rest));
        let entry = send.flags(flags | libc::MSG_NOSIGNAL).build();
        // SAFETY: the socket is not released, nor its bytes touched, until this completes.
        unsafe { self.queue.push(Operation::Send, id, entry) };
    }

    fn submit_read(&mut self, id: SocketId) {
        let Some(reading) = &mut self.sockets[id.0].reading else { return };
        let rest = &mut reading.bytes[reading.filled..];
        let read =
            opcode::Read::new(Fd(reading.file.as_raw_fd()), rest.as_mut_ptr(), length_of(rest));
        let entry = read.offset(reading.offset.saturating_add(reading.filled as u64)).build();
        // SAFETY: the socket holds the file and the bytes, untouched, until this completes.
        unsafe { self.queue.push(Operation::Read, id, entry) };
    }

    fn release_if_finished(&mut self, id: SocketId) {
        if let Socket { closed: true, receiving: false, sending: None, reading: None, .. } =
            self.sockets[id.0]
        {
            self.finished.push(id);
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        let reading = self.sockets.iter().any(|(_, socket)| socket.reading.is_some());
        // A disk read cannot be called back, so the kernel may yet write to its buffer.
        if !self.queue.cancel_all() || reading {
            std::mem::forget((self.buffers.take(), std::mem::take(&mut self.sockets)));
        }
    }
}

/// A longer buffer is simply sent or read in several steps.
#[inline]
fn length_of(bytes: &[u8]) -> u32 {
    u32::try_from(bytes.len()).unwrap_or(u32::MAX)
}

fn explain(error: io::Error) -> io::Error {
    let cause = match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES) => {
            "a seccomp profile or kernel.io_uring_disabled forbids it"
        }
        Some(libc::ENOSYS) => "this kernel or sandbox does not have it",
        Some(libc::EINVAL) => "it needs Linux 6.1 or later",
        Some(libc::ENOMEM) => "the limit on locked memory is too low",
        _ => "it could not be set up",
    };
    io::Error::new(error.kind(), format!("io_uring is unavailable: {cause} ({error})"))
}
