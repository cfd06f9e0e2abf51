//! Gives each request an id, which is on every line that it logs and in its answer.

use axum::extract::Request;
use axum::http::{HeaderName, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use tracing::Instrument;

const HEADER: HeaderName = HeaderName::from_static("x-request-id");

pub(super) async fn identify(request: Request, next: Next) -> Response {
    let id = format!("{:016x}", rand::random::<u64>());
    // At the highest level, so that it is on every line that the log's level lets through.
    let span = tracing::error_span!("request", %id);
    let answer = async {
        tracing::debug!("{} {:.300}", request.method(), request.uri().path());
        let response = next.run(request).await;
        tracing::debug!("answered {}", response.status());
        response
    };
    let mut response = answer.instrument(span).await;
    response.headers_mut().extend(HeaderValue::try_from(id).map(|id| (HEADER, id)));
    response
}
