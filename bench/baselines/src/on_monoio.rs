//! monoio: a task to a connection, and a submission for each receive.

use std::io;

use monoio::io::{AsyncReadRent, AsyncWriteRentExt};
use monoio::net::{TcpListener, TcpStream};
use monoio::{IoUringDriver, RuntimeBuilder};

use crate::{Node, RECEIVE_BYTES};

pub(crate) fn serve(listener: std::net::TcpListener, node: Node) -> anyhow::Result<()> {
    RuntimeBuilder::<IoUringDriver>::new().build()?.block_on(async {
        let listener = TcpListener::from_std(listener)?;
        loop {
            monoio::spawn(converse(listener.accept().await?.0, node));
        }
    })
}

async fn converse(mut stream: TcpStream, node: Node) -> io::Result<()> {
    let mut conversation = node.borrow().converse();
    let (mut input, mut out) = (Vec::with_capacity(RECEIVE_BYTES), Vec::new());
    loop {
        let (received, sent);
        (received, input) = stream.read(input).await;
        if received? == 0 {
            return Ok(());
        }
        out.clear();
        let goes_on = node.borrow_mut().answer(&mut conversation, &input, &mut out);
        (sent, out) = stream.write_all(out).await;
        sent?;
        if !goes_on {
            return Ok(());
        }
    }
}
