//! A node on loopback that serves made-up links, and a client that speaks raw bytes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::num::NonZero;
use std::time::{Duration, Instant};

use atalho_dataplane::{Io, Listeners, Node, Serving, Settings, StartError};
use atalho_link::*;
use atalho_snapshot::{Builder, Cursor, Identity, Options};
use prometheus_client::registry::Registry;

/// Only a failing test waits this long.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const LINKS: usize = 2000;

/// Both drivers. A host that forbids io_uring tests only the other and says so, but CI may not.
pub(crate) fn drivers() -> Vec<Io> {
    let Err(error) = atalho_kernel::Ring::probe() else { return vec![Io::Uring, Io::Epoll] };
    assert!(std::env::var_os("CI").is_none(), "{error}");
    // Not eprintln!, which the test runner would hide.
    let _ = writeln!(std::io::stderr(), "NOT TESTED: the io_uring driver, because {error}");
    vec![Io::Epoll]
}

/// Link 0 has the longest target that there can be.
pub(crate) fn target(number: usize) -> String {
    format!("https://example.com/{number:0>width$}", width = if number == 0 { 7980 } else { 1 })
}

pub(crate) fn request(number: usize) -> String {
    format!("GET /l{number} HTTP/1.1\r\nHost: h\r\n\r\n")
}

pub(crate) struct Running {
    pub(crate) node: Option<Node>,
    pub(crate) address: SocketAddr,
    registry: Registry,
    _folder: tempfile::TempDir,
}

impl Running {
    /// With 40 KiB of memory, about half of the links are read from disk.
    pub(crate) fn try_start(io: Io, serving: Serving) -> Result<Self, StartError> {
        let folder = tempfile::tempdir().unwrap();
        let replica =
            Options { shard_bytes: 16 << 10, memory_bytes: 40 << 10, ..Options::default() };
        let mut builder = Builder::new(folder.path(), Identity::random(), &replica).unwrap();
        for number in 0..LINKS {
            let key = format!("l{number}").parse::<Slug>().unwrap().into();
            let target = Target::parse(&target(number), &Schemes::default()).unwrap();
            let behaviour =
                Behaviour { forward_query: ForwardQuery::VisitorWins, ..Behaviour::default() };
            builder
                .push(
                    &Link {
                        key,
                        version: Version::first(Timestamp::ZERO, RegionId(0)),
                        target,
                        behaviour,
                        options: Default::default(),
                    },
                    0,
                )
                .unwrap();
        }
        builder.finish(&Cursor::default(), drop, drop).unwrap();

        let listeners = Listeners::bind("127.0.0.1:0".parse().unwrap(), NonZero::new(1))?;
        let (address, mut registry) = (listeners.address(), Registry::default());
        let settings = Settings {
            data: folder.path().into(),
            deny_file: folder.path().join("deny"),
            io,
            control: None,
            access_log: None,
            locator: Default::default(),
            counting: Some(atalho_dataplane::Counting { spool_bytes: 1 << 20 }),
            serving,
            replica,
        };
        let node = Some(Node::start(&settings, listeners, &mut registry)?);
        let running = Self { node, address, registry, _folder: folder };
        running.wait_for("snapshot_mapped_bytes", |bytes| bytes > 24 << 10);
        Ok(running)
    }

    pub(crate) fn start(io: Io) -> Self {
        Self::try_start(io, Serving::default()).unwrap()
    }

    pub(crate) fn connect(&self) -> Client {
        let stream = TcpStream::connect(self.address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        Client(BufReader::new(stream))
    }

    pub(crate) fn metric(&self, name: &str) -> u64 {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).unwrap();
        text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap()
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, name: &str, condition: impl Fn(u64) -> bool) {
        let deadline = Instant::now() + TIMEOUT;
        while !condition(self.metric(name)) {
            assert!(Instant::now() < deadline, "{name} is {}", self.metric(name));
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

pub(crate) struct Client(pub(crate) BufReader<TcpStream>);

impl Client {
    pub(crate) fn stream(&self) -> &TcpStream {
        self.0.get_ref()
    }

    pub(crate) fn send(&self, bytes: impl AsRef<[u8]>) {
        self.stream().write_all(bytes.as_ref()).unwrap();
    }

    /// Reads an answer that has no body, and checks that it is link `number`'s.
    #[track_caller]
    pub(crate) fn expect(&mut self, number: usize) {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(self.0.read_line(&mut head).unwrap() > 0, "closed after {head:?}");
        }
        assert!(
            head.starts_with("HTTP/1.1 302 ")
                && head.contains(&format!("Location: {}\r", target(number))),
            "{head}"
        );
    }

    /// Everything up to a clean close.
    pub(crate) fn rest(&mut self) -> String {
        let mut text = String::new();
        self.0.read_to_string(&mut text).unwrap();
        text
    }
}
