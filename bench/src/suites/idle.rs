//! What does a connection cost while it rests?

use crate::Bench;
use crate::peers::{Cores, Field, Peer, Snapshot};
use crate::report::{Goal, goals, table};
use crate::workload::{Headers, Traffic};

/// The server's own memory is read before the connections open, and once each has had an answer
/// and the server has had this long to tidy up. The kernel's memory for sockets is not in it.
const REST: std::time::Duration = std::time::Duration::from_secs(5);

pub(crate) fn run(bench: &Bench, connections: usize) -> anyhow::Result<()> {
    let snapshot = Snapshot::build(bench, &bench.dataset)?;
    let (mut rows, mut ours) = (Vec::new(), None);
    for peer in [Peer::Atalho, Peer::Epoll, Peer::Nginx] {
        let bytes_each = |has_tls| {
            let field = Field::start(bench, &snapshot, &[peer], Cores::One)?;
            let Some((_, server)) = field.servers.first() else { return anyhow::Ok(None) };
            let traffic = Traffic { headers: Headers::Browser, has_tls, ..Traffic::KEEP_ALIVE };
            // What any traffic makes it allocate once is no connection's.
            server.cost(bench, traffic)?;
            std::thread::sleep(REST);
            let before = server.process.own_memory();
            let mut load = server.load(bench, traffic)?;
            let open = load.leave_idle(connections)?;
            std::thread::sleep(REST);
            Ok(Some(server.process.own_memory().saturating_sub(before) as f64 / open as f64))
        };
        if let (Some(plain), Some(secure)) = (bytes_each(false)?, bytes_each(true)?) {
            rows.push([peer.name().into(), format!("{plain:.0}"), format!("{secure:.0}")]);
            ours = ours.or((peer == Peer::Atalho).then_some(plain));
        }
    }
    table(&format!("Bytes for each of {connections} idle connections"), ["", "plain", "TLS"], rows);
    goals(ours.map(|bytes| ("bytes for an idle connection", bytes.into(), Goal::AtMost(1000.0))));
    Ok(())
}
