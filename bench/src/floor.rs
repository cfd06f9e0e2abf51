//! The least that a socket server can cost here: the node's own ring and way of waiting, and one
//! canned reply to whatever arrives. It parses nothing and looks nothing up.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use atalho_kernel::{Event, Pace, Ring, Wait};

pub(crate) fn serve(listen: SocketAddr, location: &str) -> anyhow::Result<()> {
    let reply = format!(
        "HTTP/1.1 302 Found\r\nDate: Thu, 01 Jan 1970 00:00:00 GMT\r\nLocation: {location}\r\n\
         Cache-Control: public, max-age=0, s-maxage=300\r\nContent-Length: 0\r\n\r\n"
    );
    let mut ring = Ring::new()?;
    ring.listen(atalho_kernel::listen_shared(listen, 1)?.remove(0));
    let (mut events, mut replies) = (Vec::new(), Vec::new());
    let (mut pace, mut wait) = (Pace::default(), Wait::at_most(Duration::ZERO));
    loop {
        ring.turn(wait, &mut events)?;
        wait = pace.next(Instant::now(), events.len(), ring.sockets(), Duration::from_secs(1));
        for event in events.drain(..) {
            match event {
                Event::Accepted(stream, _) => drop(ring.adopt(stream)),
                Event::Received(socket, _) => {
                    ring.send(socket, replies.pop().unwrap_or_else(|| reply.clone().into()))
                }
                Event::Sent(_, reply) => replies.push(reply),
                Event::Ended(socket) | Event::Failed(socket) => ring.close(socket),
                Event::AcceptFailed(error) => return Err(error.into()),
                Event::Read(..) => {}
            }
        }
    }
}
