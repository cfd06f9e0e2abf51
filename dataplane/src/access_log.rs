//! A sample of the requests, as JSON lines. A thread of its own writes them, so a slow disk delays
//! no answer. A line has no query, which may hold a secret, and only the network of an address.

use std::fs::File;
use std::io::{self, Write};
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use atalho_link::Timestamp;
use atalho_protocol::without_keys;
use ipnet::IpNet;
use serde_json::json;

use crate::AccessLogging;

/// With more lines waiting for the disk, new ones are dropped.
const LINES_WAITING: usize = 8192;
const FIELD_BYTES_MAX: usize = 512;
/// Lines gather for this long, so that one write takes many and no serving thread wakes the writer.
const LINGER: Duration = Duration::from_millis(50);

/// One serving thread's way into the log.
#[derive(Clone)]
pub(crate) struct AccessLog {
    lines: SyncSender<AccessEntry>,
    one_in: u32,
    skipped: u32,
}

pub(crate) struct AccessEntry {
    pub(crate) time: Timestamp,
    pub(crate) client: Option<IpAddr>,
    pub(crate) status: u16,
    /// The method, the host, the path and the user agent.
    pub(crate) texts: [String; 4],
}

impl AccessLog {
    /// The thread ends when every copy of the log is dropped, and all is written.
    pub(crate) fn start(
        AccessLogging { file, one_in }: AccessLogging,
    ) -> io::Result<(Self, JoinHandle<()>)> {
        open(&file)?;
        let (log, waiting) = Self::new(one_in.get());
        let thread = thread::Builder::new().name("access-log".into());
        let thread = thread.spawn(move || write_all(&file, &waiting))?;
        Ok((log, thread))
    }

    fn new(one_in: u32) -> (Self, Receiver<AccessEntry>) {
        let (lines, waiting) = mpsc::sync_channel(LINES_WAITING);
        (Self { lines, one_in, skipped: 0 }, waiting)
    }

    /// Logs the request if it is its turn. False if its line had to be dropped.
    pub(crate) fn offer(&mut self, line: impl FnOnce() -> AccessEntry) -> bool {
        self.skipped = (self.skipped + 1) % self.one_in;
        self.skipped > 0 || self.lines.try_send(line()).is_ok()
    }
}

impl AccessEntry {
    pub(crate) fn text(bytes: &[u8]) -> String {
        String::from_utf8_lossy(&bytes[..bytes.len().min(FIELD_BYTES_MAX)]).into()
    }

    fn into_json(self) -> String {
        let Self { time, client, status, texts: [method, host, path, user_agent] } = self;
        let network = client
            .map(|client| client.to_canonical())
            .and_then(|client| IpNet::new(client, if client.is_ipv4() { 24 } else { 48 }).ok());
        let line = json!({
            "time": time.to_string(),
            "network": network.map(|network| network.trunc().to_string()),
            "method": method,
            "host": host,
            "path": format!("/{path}"),
            "status": status,
            "user_agent": user_agent,
        });
        without_keys(&format!("{line}\n"))
    }
}

fn open(path: &Path) -> io::Result<File> {
    let opened = File::options().create(true).append(true).mode(0o600).open(path);
    opened.map_err(|cause| io::Error::other(format!("cannot open {}: {cause}", path.display())))
}

/// The file is opened for each write, so a rotation needs no signal.
fn write_all(path: &Path, waiting: &Receiver<AccessEntry>) {
    let mut is_failing = false;
    while let Ok(first) = waiting.recv() {
        thread::sleep(LINGER);
        let lines = [first].into_iter().chain(waiting.try_iter().take(LINES_WAITING));
        let text = String::from_iter(lines.map(AccessEntry::into_json));
        let written = open(path).and_then(|mut file| file.write_all(text.as_bytes()));
        if let (Err(cause), false) = (&written, is_failing) {
            tracing::warn!("the access log loses lines: {cause}");
        }
        is_failing = written.is_err();
    }
}

#[cfg(test)]
mod tests {
    use atalho_limits::limit;

    use super::*;

    #[test]
    fn a_line_is_dropped_when_too_many_wait_and_a_long_text_is_cut() {
        let (mut log, _stalled_disk) = AccessLog::new(1);
        let lines = limit("Lines waiting for the access log").value();
        let bytes = limit("A text in the access log").value();
        let line = || AccessEntry {
            time: Timestamp::ZERO,
            client: None,
            status: 302,
            texts: Default::default(),
        };
        assert!((0..lines).all(|_| log.offer(line)) && !log.offer(line));
        assert_eq!(AccessEntry::text(&vec![b'x'; bytes + 1]).len(), bytes);
    }
}
