//! The load generator: one thread, one ring, and every answer checked.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use atalho_kernel::{Event, Ring, SocketId, Wait};

use crate::workload::{Response, Workload};

pub(crate) const CONNECTIONS: usize = 256;
/// A server that is silent for this long has failed.
const PATIENCE: Duration = Duration::from_secs(15);

pub(crate) struct Load<W> {
    ring: Ring,
    workload: W,
    connections: Vec<Connection>,
    /// Connections with nothing under way, longest idle first.
    idle: VecDeque<usize>,
    events: Vec<Event>,
    heard_at: Instant,
}

struct Connection {
    socket: SocketId,
    /// None while the ring has it.
    outbox: Option<Vec<u8>>,
    inbox: Vec<u8>,
    /// The link and the due time of each request that awaits its answer.
    waiting: VecDeque<(u64, Instant)>,
}

/// How one request fared.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub(crate) link: u64,
    pub(crate) latency: Duration,
}

/// What an open loop does between requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Between {
    /// It adds no delay of its own, but takes a whole core.
    Spin,
    Sleep,
}

impl<W: Workload> Load<W> {
    pub(crate) fn connect(address: SocketAddr, workload: W) -> anyhow::Result<Self> {
        let in_testbed = std::env::var("TESTBED_EU").is_ok_and(|eu| eu.parse() == Ok(address.ip()));
        ensure!(
            address.ip().is_loopback() || in_testbed,
            "load goes to loopback or the testbed only"
        );
        // Time that the generator spends waiting for its own core would be charged to the server.
        atalho_kernel::wake_promptly()?;
        let mut ring = Ring::new()?;
        let connect = |_| {
            let stream = TcpStream::connect(address)
                .with_context(|| format!("cannot connect to {address}"))?;
            stream.set_nodelay(true)?;
            Ok(Connection {
                socket: ring.adopt(stream),
                outbox: Some(Vec::new()),
                inbox: Vec::new(),
                waiting: VecDeque::new(),
            })
        };
        let connections = (0..CONNECTIONS).map(connect).collect::<anyhow::Result<_>>()?;
        Ok(Self {
            ring,
            workload,
            connections,
            idle: (0..CONNECTIONS).collect(),
            events: Vec::new(),
            heard_at: Instant::now(),
        })
    }

    /// Every connection sends `depth` requests, and the next as soon as all are answered. Returns
    /// how many were.
    pub(crate) fn closed_loop(&mut self, depth: usize, length: Duration) -> anyhow::Result<u64> {
        let (start, mut answered) = (Instant::now(), 0);
        self.heard_at = start;
        while self.heard_at < start + length || self.idle.len() < CONNECTIONS {
            while self.heard_at < start + length && self.send(depth, start) {}
            self.turn(PATIENCE, |_| answered += 1)?;
        }
        Ok(answered)
    }

    /// Sends at a fixed rate whatever the server does. Latency counts from when a request was due,
    /// so a stall is charged for every request that it holds up.
    pub(crate) fn open_loop(
        &mut self,
        rate: u32,
        length: Duration,
        between: Between,
    ) -> anyhow::Result<Vec<Sample>> {
        let gap = Duration::from_secs(1) / rate.max(1);
        let total = usize::try_from(length.as_nanos() / gap.as_nanos().max(1))?;
        // Touched now, so that no page fault falls into a measurement.
        let mut samples = vec![Sample { link: 1, latency: gap }; total];
        samples.clear();
        let (mut due, mut sent) = (Instant::now(), 0);
        self.heard_at = due;
        while samples.len() < total {
            let now = Instant::now();
            while sent < total && due <= now && self.send(1, due) {
                (due, sent) = (due + gap, sent + 1);
            }
            let timeout = match between {
                Between::Spin => Duration::ZERO,
                Between::Sleep if sent < total && due > now => due - now,
                Between::Sleep => PATIENCE,
            };
            self.turn(timeout, |sample| samples.push(sample))?;
        }
        Ok(samples)
    }

    /// False if every connection is busy.
    fn send(&mut self, depth: usize, due: Instant) -> bool {
        let Some(index) = self.idle.pop_front() else { return false };
        let connection = &mut self.connections[index];
        let mut bytes = connection.outbox.take().unwrap_or_default();
        bytes.clear();
        connection.waiting.extend((0..depth).map(|_| (self.workload.request(&mut bytes), due)));
        self.ring.send(connection.socket, bytes);
        true
    }

    fn turn(&mut self, timeout: Duration, mut on_answer: impl FnMut(Sample)) -> anyhow::Result<()> {
        self.ring.turn(Wait::at_most(timeout), &mut self.events)?;
        let now = Instant::now();
        ensure!(now < self.heard_at + PATIENCE, "the server has stopped answering");
        for event in self.events.drain(..) {
            self.heard_at = now;
            let connection = match event {
                Event::Sent(socket, bytes) => {
                    let connection = &mut self.connections[socket.index()];
                    connection.outbox = Some(bytes);
                    connection
                }
                Event::Received(socket, chunk) => {
                    let connection = &mut self.connections[socket.index()];
                    connection.inbox.extend_from_slice(self.ring.bytes(chunk));
                    let mut rest = &connection.inbox[..];
                    while let Some(response) = next_response(&mut rest)? {
                        let (link, due) =
                            connection.waiting.pop_front().context("an answer came unasked")?;
                        self.workload.check(link, &response)?;
                        on_answer(Sample { link, latency: now - due });
                    }
                    connection.inbox.drain(..connection.inbox.len() - rest.len());
                    connection
                }
                other => bail!("the server dropped a connection: {other:?}"),
            };
            if connection.outbox.is_some() && connection.waiting.is_empty() {
                self.idle.push_back(connection.socket.index());
            }
        }
        Ok(())
    }
}

/// Takes a whole response off the front of `bytes`, if one is there.
pub(crate) fn next_response<'a>(bytes: &mut &'a [u8]) -> anyhow::Result<Option<Response<'a>>> {
    let mut headers = [const { MaybeUninit::uninit() }; 16];
    let mut head = httparse::Response::new(&mut []);
    let parsed = httparse::ParserConfig::default().parse_response_with_uninit_headers(
        &mut head,
        bytes,
        &mut headers,
    )?;
    let httparse::Status::Complete(start) = parsed else { return Ok(None) };
    let header = |name: &str| {
        head.headers.iter().find(|h| h.name.eq_ignore_ascii_case(name)).map(|h| h.value)
    };
    let length: usize =
        str::from_utf8(header("content-length").context("an answer has no length")?)?.parse()?;
    let Some(body) = bytes.get(start..start + length) else { return Ok(None) };
    *bytes = &bytes[start + length..];
    Ok(Some(Response {
        status: head.code.unwrap_or(0),
        location: header("location").unwrap_or_default(),
        body,
    }))
}
