//! What each completion means: an event, a resubmission, or the end of a socket.

use std::io;
use std::net::TcpStream;
use std::os::fd::FromRawFd;

use io_uring::cqueue;

use super::queue::{Completion, Operation};
use super::{Chunk, Event, Ring, SocketId};

impl Ring {
    #[inline]
    pub(super) fn complete(&mut self, completion: &Completion) -> Option<Event> {
        let &Completion { operation, socket: id, result, flags } = completion;
        let event = match operation {
            Operation::Cancel => return None,
            Operation::Accept => return self.accepted(id.0, result, flags),
            Operation::Receive => self.received(id, result, flags),
            Operation::Send => self.sent(id, result),
            Operation::Read => self.was_read(id, result),
        };
        if self.sockets[id.0].closed {
            self.release_if_finished(id);
            return None;
        }
        event
    }

    fn accepted(&mut self, listener: usize, result: i32, flags: u32) -> Option<Event> {
        self.listeners[listener].accepting = cqueue::more(flags);
        if result < 0 && !self.is_closing {
            return Some(Event::AcceptFailed(io::Error::from_raw_os_error(-result)));
        }
        self.accept();
        // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
        (result >= 0).then(|| Event::Accepted(unsafe { TcpStream::from_raw_fd(result) }, listener))
    }

    #[inline]
    fn received(&mut self, id: SocketId, result: i32, flags: u32) -> Option<Event> {
        let buffer = cqueue::buffer_select(flags);
        if let (Some(buffers), Some(buffer)) = (&mut self.buffers, buffer) {
            buffers.lend(buffer);
        }
        let socket = &mut self.sockets[id.0];
        let event = match (result, buffer) {
            (1.., Some(buffer)) => {
                let length = result.cast_unsigned();
                Some(Event::Received(id, Chunk { buffer, length, turn: self.turn }))
            }
            // Out of buffers until the next turn, or paused.
            _ if matches!(-result, libc::ENOBUFS | libc::ECANCELED) => None,
            _ => {
                socket.wants_bytes = false;
                Some(if result == 0 { Event::Ended(id) } else { Event::Failed(id) })
            }
        };
        if !cqueue::more(flags) {
            socket.receiving = false;
            if socket.wants_bytes {
                self.submit_receive(id);
            }
        }
        event
    }

    #[inline]
    fn sent(&mut self, id: SocketId, result: i32) -> Option<Event> {
        let socket = &mut self.sockets[id.0];
        let mut sending = socket.sending.take()?;
        match usize::try_from(result) {
            Ok(sent) => sending.sent += sent,
            Err(_) if result == -libc::EAGAIN => {}
            Err(_) => return Some(Event::Failed(id)),
        }
        if sending.sent >= sending.bytes.len() || socket.closed {
            return Some(Event::Sent(id, sending.bytes));
        }
        // The peer is slow: this time let the kernel wait for room.
        socket.sending = Some(sending);
        self.submit_send(id, 0);
        None
    }

    fn was_read(&mut self, id: SocketId, result: i32) -> Option<Event> {
        let socket = &mut self.sockets[id.0];
        let mut reading = socket.reading.take()?;
        reading.filled += usize::try_from(result).unwrap_or(0);
        let progressing = result > 0 || matches!(-result, libc::EAGAIN | libc::EINTR);
        if progressing && reading.filled < reading.bytes.len() && !socket.closed {
            socket.reading = Some(reading);
            self.submit_read(id);
            return None;
        }
        reading.bytes.truncate(reading.filled);
        Some(Event::Read(id, reading.bytes))
    }
}
