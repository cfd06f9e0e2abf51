//! One of the generator's connections: requests out and checked answers in, perhaps through TLS.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use atalho_kernel::{Ring, SocketId};
use rustls::{ClientConfig, ClientConnection};

use super::Sample;
use crate::certificate::HOST;
use crate::workload::{Response, Workload};

pub(super) struct Connection {
    socket: SocketId,
    tls: Option<Box<ClientConnection>>,
    /// None while the ring has it.
    outbox: Option<Vec<u8>>,
    inbox: Vec<u8>,
    /// The link and the due time of each request that awaits its answer.
    waiting: VecDeque<(u64, Instant)>,
    has_asked: bool,
}

impl Connection {
    pub(super) fn new(socket: SocketId, tls: Option<Arc<ClientConfig>>) -> anyhow::Result<Self> {
        let begin = |config| anyhow::Ok(ClientConnection::new(config, HOST.try_into()?)?.into());
        Ok(Self {
            socket,
            tls: tls.map(begin).transpose()?,
            outbox: Some(Vec::new()),
            inbox: Vec::new(),
            waiting: VecDeque::new(),
            has_asked: false,
        })
    }

    pub(super) fn is_idle(&self) -> bool {
        self.outbox.is_some() && self.waiting.is_empty()
    }

    pub(super) fn is_answered(&self) -> bool {
        self.has_asked && self.waiting.is_empty()
    }

    /// Writes `depth` requests, for an idle connection's next flush.
    pub(super) fn ask(&mut self, depth: usize, due: Instant, workload: &mut impl Workload) {
        let outbox = self.outbox.get_or_insert_default();
        self.waiting.extend((0..depth).map(|_| (workload.request(outbox), due)));
        self.has_asked = true;
    }

    /// Sends what there is to send, unless a send is under way.
    pub(super) fn flush(&mut self, ring: &mut Ring) -> anyhow::Result<()> {
        if let (Some(outbox), Some(tls)) = (&mut self.outbox, &mut self.tls) {
            tls.writer().write_all(outbox)?;
            outbox.clear();
            while tls.wants_write() {
                tls.write_tls(outbox)?;
            }
        }
        if let Some(bytes) = self.outbox.take_if(|outbox| !outbox.is_empty()) {
            ring.send(self.socket, bytes);
        }
        Ok(())
    }

    pub(super) fn on_sent(&mut self, mut bytes: Vec<u8>) {
        bytes.clear();
        self.outbox = Some(bytes);
    }

    pub(super) fn receive(&mut self, mut bytes: &[u8]) -> anyhow::Result<()> {
        let Some(tls) = &mut self.tls else { return Ok(self.inbox.write_all(bytes)?) };
        while !bytes.is_empty() && tls.read_tls(&mut bytes)? > 0 {
            tls.process_new_packets()?;
            match tls.reader().read_to_end(&mut self.inbox) {
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error.into()),
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn check_answers(
        &mut self,
        workload: &mut impl Workload,
        now: Instant,
        mut on_answer: impl FnMut(Sample),
    ) -> anyhow::Result<()> {
        let mut rest = &self.inbox[..];
        while let Some(response) = next_response(&mut rest)? {
            let (link, due) = self.waiting.pop_front().context("an answer came unasked")?;
            workload.check(link, &response)?;
            on_answer(Sample { link, latency: now - due });
        }
        self.inbox.drain(..self.inbox.len() - rest.len());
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
