//! A listener: HTTP/1.1 and HTTP/2, perhaps under TLS, with limits.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Version};
use futures_util::TryFutureExt;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::Service;

use super::body;
use super::connections::{Client, ConnectionEntry, ConnectionLimiter, Port};
use crate::metrics::Metrics;

/// As on a node. A slow client can make us hold this much without a key.
const HEAD_BYTES_MAX: u32 = 64 << 10;
/// For a request's head, and so also the longest that an HTTP/1.1 connection stays idle.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const PING_EVERY: Duration = Duration::from_secs(10);
/// After a stop, the time for requests that were on their way to arrive.
pub(crate) const DRAIN_WINDOW: Duration = Duration::from_millis(100);
/// And for a client that has begun by then to finish its handshake, and make its first.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const TLS_HANDSHAKE: u8 = 0x16;
const NOT_TLS: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n\
    This port speaks HTTPS, not HTTP. If you sent a key, revoke it.\n";

/// Who must speak TLS.
#[derive(Clone)]
pub(crate) enum Tls {
    Nobody,
    /// What a client on this machine sends crosses no network, so it has the choice.
    OtherMachines(TlsAcceptor),
    Everybody(TlsAcceptor),
}

impl Tls {
    /// The first byte tells whether the client speaks TLS.
    async fn first_byte(&self, stream: &TcpStream) -> Option<u8> {
        let wait_max =
            if matches!(self, Self::Everybody(_)) { HANDSHAKE_TIMEOUT } else { HEAD_TIMEOUT };
        let mut first = [0];
        timeout(wait_max, stream.peek(&mut first)).await.ok()?.ok().map(|_| first[0])
    }

    /// None if the client is too slow, or will not do as it must.
    async fn open(
        &self,
        mut stream: TcpStream,
        first: u8,
    ) -> Option<Either<TcpStream, TlsStream<TcpStream>>> {
        let acceptor = match self {
            Self::Nobody => return Some(Either::Left(stream)),
            Self::OtherMachines(_) if first != TLS_HANDSHAKE => {
                let [theirs, ours] = [stream.peer_addr().ok()?, stream.local_addr().ok()?]
                    .map(|end| end.ip().to_canonical());
                if theirs.is_loopback() || theirs == ours {
                    return Some(Either::Left(stream));
                }
                stream.write_all(NOT_TLS).await.and(stream.shutdown().await).ok()?;
                // Closing with its request unread would destroy the answer.
                let mut nowhere = tokio::io::sink();
                drop(timeout(HANDSHAKE_TIMEOUT, tokio::io::copy(&mut stream, &mut nowhere)).await);
                return None;
            }
            Self::OtherMachines(acceptor) | Self::Everybody(acceptor) => acceptor,
        };
        timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await.ok()?.ok().map(Either::Right)
    }
}

/// How far a connection has come.
#[derive(Clone, Default)]
struct ConnectionProgress {
    asked: CancellationToken,
    answered: CancellationToken,
}

/// Serves `/healthz` and its like for ever, with the same limits on heads and slow clients as the API.
pub async fn serve_ops(listener: TcpListener, router: Router) {
    serve(listener, Port::Ops, Tls::Nobody, router, None, CancellationToken::new()).await;
}

/// Serves until `stop`, and then until the calls under way are answered.
pub(crate) async fn serve(
    listener: TcpListener,
    port: Port,
    tls: Tls,
    router: Router,
    metrics: Option<Arc<Metrics>>,
    stop: CancellationToken,
) {
    let server = Arc::new(Server::new(tls, router, stop.clone()));
    let (connections, limiter) =
        (TaskTracker::new(), ConnectionLimiter::new(port.connections_max()));
    let evict_for = |bound| {
        metrics.iter().for_each(|metrics| metrics.overflow(bound));
        limiter.evict();
    };
    loop {
        // Another server may share the socket, and takes whoever comes after the stop.
        let accepted = tokio::select! {
            biased;
            () = stop.cancelled() => break,
            accepted = listener.accept() => accepted,
        };
        let (stream, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                // Accepting again at once would spin. Whoever took the last descriptor has this
                // long to be heard, and whoever is evicted as long to go.
                sleep(ACCEPT_PAUSE).await;
                if atalho_kernel::is_out_of_descriptors(&error) {
                    evict_for("descriptors");
                    sleep(ACCEPT_PAUSE).await;
                }
                continue;
            }
        };
        if limiter.is_full() {
            evict_for("connections");
        }
        let (server, permit) = (server.clone(), limiter.take().await);
        connections.spawn(async move {
            let serving = server.serve_connection(stream, peer, permit.entry.clone());
            permit.evicted.run_until_cancelled(serving).await;
            drop(permit);
        });
    }
    drop(listener);
    sleep(DRAIN_WINDOW).await;
    server.closed.cancel();
    connections.close();
    connections.wait().await;
}

/// What a port's connections share.
struct Server {
    http: Builder<TokioExecutor>,
    tls: Tls,
    router: Router,
    stopping: CancellationToken,
    closed: CancellationToken,
}

impl Server {
    fn new(tls: Tls, router: Router, stopping: CancellationToken) -> Self {
        let mut http = Builder::new(TokioExecutor::new());
        http.http1()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(HEAD_BYTES_MAX as usize)
            .half_close(true);
        http.http2()
            .timer(TokioTimer::new())
            .max_header_list_size(HEAD_BYTES_MAX)
            .keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PING_EVERY);
        Self { http, tls, router, stopping, closed: CancellationToken::new() }
    }

    async fn serve_connection(
        &self,
        stream: TcpStream,
        peer: SocketAddr,
        entry: Arc<ConnectionEntry>,
    ) -> Option<()> {
        drop(stream.set_nodelay(true));
        let progress = ConnectionProgress::default();
        // hyper's own timeout starts only once it knows which HTTP this is, and HTTP/2 has none.
        let mut silence = pin!(async {
            if timeout(HEAD_TIMEOUT, progress.asked.cancelled()).await.is_ok() {
                std::future::pending().await
            }
        });
        let mut closing = pin!(async {
            self.closed.cancelled().await;
            drop(timeout(FIRST_REQUEST_TIMEOUT, progress.answered.cancelled()).await);
        });
        let first = self.closed.run_until_cancelled(self.tls.first_byte(&stream)).await??;
        let stream = tokio::select! {
            stream = self.tls.open(stream, first) => TokioIo::new(stream?),
            () = &mut closing => return None,
        };
        if matches!(self.tls, Tls::Everybody(_)) {
            // Only the cluster's own key gets through that handshake.
            entry.hear(Some(Client::Cluster));
        }
        let noted = Arc::new((entry, progress.clone(), self.stopping.clone()));
        let service = service_fn(|request: Request<_>| {
            let (mut request, noted) = (request.map(Body::new), noted.clone());
            let (entry, progress, _) = &*noted;
            entry.hear(None);
            progress.asked.cancel();
            request.extensions_mut().insert(peer);
            request.extensions_mut().insert(entry.clone());
            let version = request.version();
            let answer = self.router.clone().call(body::lingering(request));
            answer.map_ok(move |mut response| {
                let (_, progress, stopping) = &*noted;
                progress.answered.cancel();
                if version < Version::HTTP_2 && stopping.is_cancelled() {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                response
            })
        });
        let mut connection = pin!(self.http.serve_connection(stream, service));
        tokio::select! {
            ended = &mut connection => return ended.ok(),
            () = &mut silence => return None,
            () = closing => connection.as_mut().graceful_shutdown(),
        }
        connection.await.ok()
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;

    use atalho_limits::limit;
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_client_that_never_finishes_a_head_is_closed_whatever_it_speaks() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve_ops(listener, Router::new()));
        let allowed = limit("Time to send a call's head, or between calls in HTTP/1.1").duration();
        let mut soonest = Duration::MAX;
        for start in ["", "GET / HT", "PRI * HT"] {
            let (began, mut client) = (Instant::now(), TcpStream::connect(address).await.unwrap());
            client.write_all(start.as_bytes()).await.unwrap();
            while client
                .try_read(&mut [0])
                .is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
            {
                assert!(began.elapsed() < 2 * allowed, "{start:?}");
                // The paused clock leaps to the next timer, and this keeps its leaps short.
                sleep(Duration::from_millis(10)).await;
            }
            assert!(began.elapsed() >= allowed, "{start:?}");
            soonest = soonest.min(began.elapsed());
        }
        // The clock runs on while the kernel passes the close along, so any one may be seen late.
        assert_eq!(soonest.as_secs(), allowed.as_secs());
    }
}
