//! Other ways to build a node, each on one thread. The benchmark starts them.

mod on_glommio;
mod on_monoio;
mod with_redis;

use std::cell::RefCell;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use atalho_dataplane::{Counting, Embedded};
use clap::Parser;

/// The same as the node's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Neither runtime has shared receive buffers, so each connection holds this much.
const RECEIVE_BYTES: usize = 4096;

#[derive(Parser)]
enum Baseline {
    /// The node's HTTP, lookups and counting, on monoio
    Monoio { listen: SocketAddr, data: PathBuf },
    /// The same on glommio
    Glommio { listen: SocketAddr, data: PathBuf },
    /// hyper on Tokio, which asks Redis for each link and counts nothing
    Redis { listen: SocketAddr, redis: SocketAddr },
}

type Node = &'static RefCell<Embedded>;

fn main() -> anyhow::Result<()> {
    atalho_kernel::raise_open_files_limit();
    let listener = |address| anyhow::Ok(atalho_kernel::listen_shared(address, 1)?.remove(0));
    match Baseline::parse() {
        Baseline::Monoio { listen, data } => on_monoio::serve(listener(listen)?, open(&data)?),
        Baseline::Glommio { listen, data } => on_glommio::serve(listen, open(&data)?),
        Baseline::Redis { listen, redis } => with_redis::serve(listener(listen)?, redis),
    }
}

fn open(data: &Path) -> anyhow::Result<Node> {
    let node = Embedded::open(data, &Counting { spool_bytes: 256 << 20 })?;
    Ok(Box::leak(Box::new(RefCell::new(node))))
}
