//! A listener: HTTP/1.1 and HTTP/2, perhaps under TLS, with limits.

use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tower::Layer;

use crate::metrics::Metrics;

/// Past this, new connections are closed at once.
const CONNECTIONS_MAX: usize = 4096;
/// For a request's head, and so also the longest that an HTTP/1.1 connection stays idle.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const PING_EVERY: Duration = Duration::from_secs(10);

/// Serves until `stop`, and then until the calls under way are answered.
pub(crate) async fn serve(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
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
    let (connections, room) = (GracefulShutdown::new(), Arc::new(Semaphore::new(CONNECTIONS_MAX)));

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
        let (builder, watcher, stop) = (builder.clone(), connections.watcher(), stop.clone());
        let (service, tls) =
            (TowerToHyperService::new(Extension(peer).layer(router.clone())), tls.clone());
        tokio::spawn(async move {
            let opening = async {
                let Some(tls) = tls else {
                    // hyper's own timeout starts only once it knows which HTTP this is.
                    timeout(HEAD_TIMEOUT, stream.readable()).await.ok()?.ok()?;
                    return Some(Either::Left(stream));
                };
                timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await.ok()?.ok().map(Either::Right)
            };
            if let Some(Some(stream)) = stop.run_until_cancelled(opening).await {
                drop(watcher.watch(builder.serve_connection(TokioIo::new(stream), service)).await);
            }
            drop(place);
        });
    }
    drop(listener);
    connections.shutdown().await;
}
