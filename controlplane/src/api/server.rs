//! A listener: HTTP/1.1 and HTTP/2, perhaps under TLS, with limits.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Version};
use axum::middleware::map_response;
use axum::response::Response;
use axum::{Extension, Router};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::Layer;

use crate::metrics::Metrics;

/// Past this, new connections are closed at once.
const CONNECTIONS_MAX: usize = 4096;
/// For a request's head, and so also the longest that an HTTP/1.1 connection stays idle.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const PING_EVERY: Duration = Duration::from_secs(10);
/// After a stop, the time for requests that were on their way to arrive.
pub(crate) const LAST_CALL: Duration = Duration::from_millis(100);
/// And for a client that has begun by then to finish its handshake, and make its first.
const FIRST_CALL: Duration = Duration::from_secs(2);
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
    /// Waits for the first byte, since hyper's own timeout starts only once it knows which HTTP this is.
    async fn first_byte(&self, stream: &TcpStream) -> Option<u8> {
        let patience =
            if matches!(self, Self::Everybody(_)) { HANDSHAKE_TIMEOUT } else { HEAD_TIMEOUT };
        let mut first = [0];
        timeout(patience, stream.peek(&mut first)).await.ok()?.ok().map(|_| first[0])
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

/// Is cancelled once its connection has had an answer.
#[derive(Clone)]
struct Served(CancellationToken);

/// Serves until `stop`, and then until the calls under way are answered.
pub(crate) async fn serve(
    listener: TcpListener,
    tls: Tls,
    router: Router,
    metrics: Arc<Metrics>,
    stop: CancellationToken,
) {
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).half_close(true);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_EVERY)
        .keep_alive_timeout(PING_EVERY);
    let (connections, room) = (TaskTracker::new(), Arc::new(Semaphore::new(CONNECTIONS_MAX)));
    let (stopping, closed) = (stop.clone(), CancellationToken::new());
    let router = router.layer(map_response(
        move |version: Version, Extension(Served(served)), mut response: Response| {
            served.cancel();
            if stopping.is_cancelled() && version < Version::HTTP_2 {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            async { response }
        },
    ));

    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let Ok((stream, peer)) = accepted else {
            metrics.overflow("descriptors");
            // Accepting again at once would spin.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let Ok(place) = room.clone().try_acquire_owned() else {
            metrics.overflow("connections");
            continue;
        };
        drop(stream.set_nodelay(true));
        let (builder, tls, closed, served) =
            (builder.clone(), tls.clone(), closed.clone(), CancellationToken::new());
        let service = (Extension(peer), Extension(Served(served.clone()))).layer(router.clone());
        connections.spawn(async move {
            let (_place, first) =
                (place, closed.run_until_cancelled(tls.first_byte(&stream)).await??);
            let mut dismissal = pin!(async {
                closed.cancelled().await;
                drop(timeout(FIRST_CALL, served.cancelled()).await);
            });
            let stream = tokio::select! {
                stream = tls.open(stream, first) => TokioIo::new(stream?),
                () = &mut dismissal => return None,
            };
            let mut connection =
                pin!(builder.serve_connection(stream, TowerToHyperService::new(service)));
            tokio::select! {
                ended = &mut connection => return ended.ok(),
                () = dismissal => connection.as_mut().graceful_shutdown(),
            }
            connection.await.ok()
        });
    }
    drop(listener);
    tokio::time::sleep(LAST_CALL).await;
    closed.cancel();
    connections.close();
    connections.wait().await;
}
