//! Listeners that outlive the process. systemd holds a copy of each, so connections queue while one
//! run ends and the next begins. Without systemd, they are opened and closed as usual.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, FromRawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::net::{Shutdown, shutdown, sockopt};
use sd_notify::NotifyState;

use crate::listen::{listen, listen_shared};

/// Tells the listeners that we stored from those of a socket unit.
const NAME: &str = "kept";

/// The listeners that were handed to this process.
#[derive(Default)]
pub struct HeldListeners(Vec<TcpListener>);

impl HeldListeners {
    /// Takes those on the `wanted` addresses. The rest of ours stop listening, which frees their
    /// ports and makes systemd drop them. Only the first call in a process finds any.
    pub fn inherit(wanted: &[SocketAddr]) -> io::Result<Self> {
        static TAKEN: AtomicBool = AtomicBool::new(false);
        let mut held = Vec::new();
        if TAKEN.swap(true, Relaxed) {
            return Ok(Self(held));
        }
        for (descriptor, name) in sd_notify::listen_fds_with_names()? {
            // SAFETY: LISTEN_PID has named this process, so its parent opened the descriptor for it.
            // `listen_fds` has checked that it is open, and `TAKEN` that nothing else owns it.
            let listener = unsafe { TcpListener::from_raw_fd(descriptor) };
            let is_wanted = listener.local_addr().is_ok_and(|address| wanted.contains(&address));
            if is_wanted && sockopt::socket_acceptconn(&listener)? {
                listener.set_nonblocking(false)?;
                sockopt::set_tcp_nodelay(&listener, true)?;
                held.push(listener);
            } else if name == NAME {
                // This fails only if it has stopped already.
                let _ = shutdown(&listener, Shutdown::Read);
            }
        }
        Ok(Self(held))
    }

    /// Whether connections may have been waiting for this process.
    pub fn any(&self) -> bool {
        !self.0.is_empty()
    }

    /// Every inherited listener on `address`, and new ones up to `count` if the port can be shared.
    pub fn listen(&mut self, address: SocketAddr, count: usize) -> io::Result<Vec<TcpListener>> {
        let is_there = |held: &mut TcpListener| held.local_addr().is_ok_and(|at| at == address);
        let mut listeners = Vec::from_iter(self.0.extract_if(.., is_there));
        let new = match listeners.len() {
            0 => listen_shared(address, count)?,
            held => (held..count).map_while(|_| listen(address, true).ok()).collect(),
        };
        for listener in &new {
            let store = [NotifyState::FdStore, NotifyState::FdName(NAME)];
            // A supervisor that does not hear it is no reason not to serve.
            let _ = sd_notify::notify_with_fds(&store, &[listener.as_fd()]);
        }
        listeners.extend(new);
        Ok(listeners)
    }
}
