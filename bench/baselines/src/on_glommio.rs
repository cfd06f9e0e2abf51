//! glommio: a task to a connection. It tries a plain system call first, and polls through its ring.

use std::io;
use std::net::SocketAddr;

use anyhow::anyhow;
use futures_util::{AsyncReadExt, AsyncWriteExt};
use glommio::LocalExecutor;
use glommio::net::{TcpListener, TcpStream};

use crate::{Node, RECEIVE_BYTES};

pub(crate) fn serve(listen: SocketAddr, node: Node) -> anyhow::Result<()> {
    LocalExecutor::default().run(async {
        let listener = TcpListener::bind(listen).map_err(|error| anyhow!("{error}"))?;
        loop {
            let stream = listener.accept().await.map_err(|error| anyhow!("{error}"))?;
            glommio::spawn_local(converse(stream, node)).detach();
        }
    })
}

async fn converse(mut stream: TcpStream, node: Node) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut conversation = node.borrow().converse();
    let (mut input, mut out) = (vec![0; RECEIVE_BYTES], Vec::new());
    while let length @ 1.. = stream.read(&mut input).await? {
        out.clear();
        let goes_on = node.borrow_mut().answer(&mut conversation, &input[..length], &mut out);
        stream.write_all(&out).await?;
        if !goes_on {
            break;
        }
    }
    Ok(())
}
