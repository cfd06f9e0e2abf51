//! Listeners that share one port.

use std::io;
use std::net::{SocketAddr, TcpListener};

use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

/// The kernel caps this at `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

/// Opens `count` listeners on `address`, among which the kernel spreads new connections.
///
/// Fails if anything listens there already. `SO_REUSEPORT` alone would let a second server take
/// half of the first one's visitors in silence, so the first socket binds without it.
pub fn listen_shared(mut address: SocketAddr, count: usize) -> io::Result<Vec<TcpListener>> {
    let mut listeners = Vec::with_capacity(count);
    for index in 0..count {
        let listener = listen(address, index > 0)?;
        address = listener.local_addr()?;
        listeners.push(listener);
    }
    Ok(listeners)
}

pub(crate) fn listen(address: SocketAddr, beside_others: bool) -> io::Result<TcpListener> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    sockopt::set_socket_reuseaddr(&socket, true)?;
    sockopt::set_socket_reuseport(&socket, beside_others)?;
    // Accepted sockets inherit this.
    sockopt::set_tcp_nodelay(&socket, true)?;
    if address.is_ipv6() {
        // So `[::]` takes IPv4 too, whatever `net.ipv6.bindv6only` says.
        sockopt::set_ipv6_v6only(&socket, false)?;
    }
    net::bind(&socket, &address)?;
    sockopt::set_socket_reuseport(&socket, true)?;
    net::listen(&socket, BACKLOG)?;
    Ok(socket.into())
}

#[cfg(test)]
mod tests {
    use std::net::TcpStream;

    use super::*;

    #[test]
    fn every_listener_gets_connections_and_a_second_server_is_refused() {
        let listeners = listen_shared("127.0.0.1:0".parse().unwrap(), 2).unwrap();
        let address = listeners[0].local_addr().unwrap();
        let _clients: Vec<_> = (0..64).map(|_| TcpStream::connect(address).unwrap()).collect();
        for listener in &listeners {
            listener.set_nonblocking(true).unwrap();
            listener.accept().unwrap();
        }
        assert_eq!(listen_shared(address, 1).unwrap_err().kind(), io::ErrorKind::AddrInUse);
    }
}
