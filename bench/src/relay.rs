//! A long wire: it passes TCP connections on, each byte a fixed time late.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// Listens on `host` for as long as the process lives, and returns where.
pub(crate) fn delaying(host: IpAddr, to: SocketAddr, delay: Duration) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((host, 0))?;
    let address = listener.local_addr()?;
    let join = move |near: TcpStream| {
        let far = TcpStream::connect(to)?;
        carry(near.try_clone()?, far.try_clone()?, delay)?;
        carry(far, near, delay)
    };
    // A connection that cannot be passed on is dropped, and its client tries again.
    thread::spawn(move || listener.incoming().for_each(|near| drop(near.and_then(join))));
    Ok(address)
}

fn carry(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, under_way) = mpsc::sync_channel(1024);
    thread::spawn(move || {
        let mut bytes = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut bytes)
            && sender.send((Instant::now() + delay, bytes[..length].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        drop(under_way.iter().try_for_each(|(due, bytes)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        }));
        to.shutdown(Shutdown::Both)
    });
    Ok(())
}
