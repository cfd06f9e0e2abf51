//! What every client of a control plane needs: a channel that carries its key.

use std::error::Error;
use std::time::Duration;

use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};

/// A channel on which every call carries a key.
pub type Authorized = InterceptedService<Channel, Bearer>;

/// Adds a key to each call.
#[derive(Clone)]
pub struct Bearer(AsciiMetadataValue);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        Ok(request)
    }
}

/// A channel to the control plane at `url`, which connects when it is first used.
pub fn connect_lazily(url: &str, key: &str) -> Result<Authorized, String> {
    let mut bearer = AsciiMetadataValue::try_from(format!("Bearer {}", key.trim()))
        .map_err(|_| "the key holds characters that no key has")?;
    bearer.set_sensitive(true);
    let endpoint =
        endpoint(url).ok().filter(|endpoint| endpoint.uri().scheme_str() == Some("http"));
    let endpoint = endpoint.ok_or_else(|| {
        format!("{url:?} is not the URL of a control plane, such as http://127.0.0.1:8081")
    })?;
    Ok(InterceptedService::new(endpoint.connect_lazy(), Bearer(bearer)))
}

/// A server that is noticed within seconds when it is gone.
pub fn endpoint(url: &str) -> Result<Endpoint, tonic::transport::Error> {
    Ok(Endpoint::from_shared(url.to_owned())?
        .connect_timeout(Duration::from_secs(2))
        .http2_keep_alive_interval(Duration::from_secs(2))
        .keep_alive_timeout(Duration::from_secs(5)))
}

/// Tells rustls which cryptography to use. If a dependency brought a second, it would panic.
pub fn choose_crypto() {
    // It fails only if the choice has been made.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}

/// Why a call failed, in one line: the server's words, or the deepest cause on our side.
pub fn describe_failure(status: &Status) -> String {
    let deepest = std::iter::successors(status.source(), |&error| error.source()).last();
    deepest.map_or_else(|| status.message().to_owned(), ToString::to_string)
}
