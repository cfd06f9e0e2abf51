//! A request's body that is too large, or is refused before it has all arrived.

use std::time::Duration;

use atalho_model::{ApiError, Code};
use atalho_protocol::MESSAGE_BYTES_MAX;
use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::Request;
use axum::http::Version;
use axum::response::Response;
use futures_util::{StreamExt, stream};

/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_secs(10);

pub(crate) fn too_large() -> ApiError {
    Code::TooLarge.because(format_args!("the body is over {} MiB", MESSAGE_BYTES_MAX >> 20))
}

/// Tonic refuses a message by its stated length, but with a status that means something else.
pub(super) fn name_oversized_message(response: Response) -> Result<Response, ApiError> {
    match response.headers().get("grpc-status").map(|code| tonic::Code::from_bytes(code.as_ref())) {
        Some(tonic::Code::OutOfRange) => Err(too_large()),
        _ => Ok(response),
    }
}

/// Lets a refusal go out at once, and still reach a client that sends all before it reads: closing
/// with input unread would reset the connection. HTTP/2 can end one stream, and needs none of this.
pub(super) fn lingering(request: Request) -> Request {
    if request.version() >= Version::HTTP_2 || request.body().is_end_stream() {
        return request;
    }
    request.map(|body| {
        let mut unread = Unread(body.into_data_stream());
        Body::from_stream(stream::poll_fn(move |context| unread.0.poll_next_unpin(context)))
    })
}

struct Unread(BodyDataStream);

impl Drop for Unread {
    fn drop(&mut self) {
        if !self.0.is_end_stream() {
            let mut rest = std::mem::replace(&mut self.0, Body::empty().into_data_stream());
            let discard = async move { while let Some(Ok(_)) = rest.next().await {} };
            tokio::spawn(async { tokio::time::timeout(LINGER, discard).await });
        }
    }
}
