//! What lies between a socket and HTTP: perhaps a PROXY header, and perhaps TLS. Like a session, it
//! takes bytes and gives bytes, so both drivers share it.

mod proxy;
mod tls;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use rustls::ServerConfig;

use crate::http::{Next, Page, REST, Responder, Session};
use proxy::Header;
use tls::TlsSession;

pub(crate) struct Wire {
    pub(crate) session: Session,
    /// What has come of a PROXY header, while one is owed.
    preface: Option<Vec<u8>>,
    tls_session: Option<Box<TlsSession>>,
    /// When bytes last came that the session may not have seen.
    heard_at: Instant,
}

impl Wire {
    /// Asking for the peer costs a system call, so it is done only if that can matter.
    pub(crate) fn new(
        peer: impl FnOnce() -> io::Result<SocketAddr>,
        tls: Option<&Arc<ServerConfig>>,
        responder: &Responder,
    ) -> io::Result<Self> {
        let mut session = Session::new(responder);
        let peer = responder.needs_peers().then(peer).transpose()?.map(|peer| peer.ip());
        peer.into_iter().for_each(|peer| session.set_peer(peer));
        let is_proxied = peer.is_some_and(|peer| responder.locator.expects_proxy_header(peer));
        let tls_session = tls.map(|tls| TlsSession::new(tls.clone()).map(Box::new)).transpose()?;
        Ok(Self {
            session,
            preface: is_proxied.then(Vec::new),
            tls_session,
            heard_at: responder.instant,
        })
    }

    /// As [`Session::on_bytes`].
    #[inline]
    pub(crate) fn on_bytes(
        &mut self,
        input: &[u8],
        responder: &mut Responder,
        out: &mut Vec<u8>,
    ) -> Next {
        if self.preface.is_some() {
            return self.on_preface(input, responder, out);
        }
        let Some(tls_session) = &mut self.tls_session else {
            return self.session.on_bytes(input, responder, out);
        };
        self.heard_at = responder.instant;
        if tls_session.is_plain_http(input) {
            self.tls_session = None;
            return self.refuse(Page::NOT_TLS, responder, out);
        }
        let (mut request, mut reply) = (responder.pool.take(), responder.pool.take());
        tls_session.open(input, &mut request, &responder.counters);
        let next = match self.session.on_bytes(&request, responder, &mut reply) {
            Next::Receive if tls_session.has_ended() => self.session.hang_up(responder),
            next => next,
        };
        tls_session.seal(&reply, matches!(next, Next::Close), out);
        [request, reply].into_iter().for_each(|buffer| responder.pool.give_back(buffer));
        next
    }

    /// As [`Session::keep`].
    #[inline]
    pub(crate) fn keep(&mut self, input: &[u8], responder: &mut Responder) {
        let Some(tls_session) = &mut self.tls_session else {
            return self.session.keep(input, responder);
        };
        let mut request = responder.pool.take();
        tls_session.open(input, &mut request, &responder.counters);
        self.session.keep(&request, responder);
        responder.pool.give_back(request);
    }

    /// As [`Session::closable_at`].
    pub(crate) fn closable_at(&self) -> Option<Instant> {
        let is_midway = self.preface.as_ref().is_some_and(|bytes| !bytes.is_empty())
            || self.tls_session.as_ref().is_some_and(|tls_session| tls_session.is_midway());
        self.session.closable_at().filter(|_| !is_midway).map(|at| at.max(self.heard_at + REST))
    }

    /// As [`Session::on_timeout`].
    pub(crate) fn on_timeout(&mut self, responder: &mut Responder, out: &mut Vec<u8>) {
        self.session.on_timeout(responder, out);
        if let (Some(tls_session), false) = (&mut self.tls_session, out.is_empty()) {
            tls_session.seal(&std::mem::take(out), true, out);
        }
    }

    /// Answers a connection that is past the limit, unless that would take a handshake. Go on as for
    /// [`Next::Close`].
    pub(crate) fn turn_away(&mut self, responder: &mut Responder, out: &mut Vec<u8>) {
        self.refuse(Page::BUSY, responder, out);
    }

    fn refuse(&mut self, page: Page<'_>, responder: &mut Responder, out: &mut Vec<u8>) -> Next {
        self.preface = None;
        if self.tls_session.take().is_none() {
            self.session.refuse(page, &[], responder, out);
        }
        self.session.hang_up(responder)
    }

    #[cold]
    fn on_preface(&mut self, input: &[u8], responder: &mut Responder, out: &mut Vec<u8>) -> Next {
        let mut bytes = self.preface.take().unwrap_or_default();
        bytes.extend_from_slice(input);
        self.heard_at = responder.instant;
        match Header::parse(&bytes) {
            Header::Partial => {
                self.preface = Some(bytes);
                Next::Receive
            }
            Header::Whole { length, client } => {
                client.into_iter().for_each(|client| self.session.set_peer(client));
                self.on_bytes(&bytes[length..], responder, out)
            }
            Header::Wrong => {
                responder.counters.bad_proxy_headers.add(1);
                self.refuse(Page::NO_PROXY_HEADER, responder, out)
            }
        }
    }
}
