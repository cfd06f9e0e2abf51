//! The conventional design: hyper on Tokio, and one multiplexed connection to Redis.

use std::net::SocketAddr;

use hyper::header::{CACHE_CONTROL, LOCATION};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use redis::aio::MultiplexedConnection;
use tokio::net::TcpListener;

pub(crate) fn serve(listener: std::net::TcpListener, redis: SocketAddr) -> anyhow::Result<()> {
    listener.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::from_std(listener)?;
        let client = redis::Client::open(format!("redis://{redis}"))?;
        let redis = client.get_multiplexed_async_connection().await?;
        loop {
            let stream = TokioIo::new(listener.accept().await?.0);
            let redis = redis.clone();
            let service =
                service_fn(move |request| answer(request.into_parts().0.uri, redis.clone()));
            tokio::spawn(http1::Builder::new().serve_connection(stream, service));
        }
    })
}

async fn answer(uri: Uri, mut redis: MultiplexedConnection) -> anyhow::Result<Response<String>> {
    let target: Option<Vec<u8>> = redis::cmd("GET").arg(uri.path()).query_async(&mut redis).await?;
    let response = match target {
        Some(target) => Response::builder()
            .status(StatusCode::FOUND)
            .header(LOCATION, target)
            .header(CACHE_CONTROL, "public, max-age=0, s-maxage=300"),
        None => Response::builder().status(StatusCode::NOT_FOUND),
    };
    Ok(response.body(String::new())?)
}
