//! Calling the HTTP services that an operator names: edges, webhooks and the scanner.

use std::error::Error;
use std::time::Duration;

use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Client, Method, RequestBuilder, redirect};
use url::Url;

const ANSWER_BYTES_MAX: usize = 64 << 10;

/// Why a service did not do what was asked. It will be tried again.
#[derive(Debug)]
pub struct Refusal {
    /// For the operator.
    pub cause: String,
    /// How long we have been asked to wait.
    pub retry_after: Option<Duration>,
    /// The status of its answer, if one came.
    pub status: Option<u16>,
}

impl Refusal {
    /// What went wrong, and the start of what the other side said, on one line.
    pub fn new(what: &str, said: &str) -> Self {
        let words = Vec::from_iter(
            said.split(|c: char| c.is_whitespace() || c.is_control())
                .filter(|word| !word.is_empty()),
        );
        let colon = if words.is_empty() { "" } else { ": " };
        Self {
            cause: format!("{what:.300}{colon}{:.300}", words.join(" ")),
            retry_after: None,
            status: None,
        }
    }

    /// For an answer that may echo a secret, as a 404 page does its path.
    pub fn without_what_was_said(mut self) -> Self {
        self.cause.truncate(self.cause.find(": ").unwrap_or(self.cause.len()));
        self
    }

    /// By the deepest cause of an error.
    pub fn of(error: &(dyn Error + 'static)) -> Self {
        Self::new(&atalho_protocol::deepest_cause(error), "")
    }
}

/// One such service.
#[derive(Clone)]
pub struct Endpoint {
    client: Client,
    base: Url,
}

impl Endpoint {
    /// A request that takes longer than `timeout` has failed.
    pub fn new(base: Url, timeout: Duration) -> Result<Self, reqwest::Error> {
        atalho_protocol::choose_crypto();
        // A redirect would take the credentials along, and could lead to a link's target.
        let builder = Client::builder()
            .redirect(redirect::Policy::none())
            .timeout(timeout)
            .user_agent("atalho");
        // Plain HTTP is for a network of one's own, which needs no proxy and no certificates.
        let builder =
            if base.scheme() == "http" { builder.no_proxy().tls_certs_only([]) } else { builder };
        Ok(Self { client: builder.build()?, base })
    }

    /// Its URL, with more segments.
    pub fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let (Ok(mut path), [_, ..]) = (url.path_segments_mut(), segments) {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    /// Begins a request to that URL.
    pub fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        self.client.request(method, self.url(segments))
    }

    /// The headers and the body of an answer that says it went well.
    pub async fn send(request: RequestBuilder) -> Result<(HeaderMap, String), Refusal> {
        // The URL may hold a secret.
        let failed = |error: reqwest::Error| Refusal::of(&error.without_url());
        let mut response = request.send().await.map_err(failed)?;
        let mut body = Vec::new();
        while body.len() < ANSWER_BYTES_MAX
            && let Some(chunk) = response.chunk().await.map_err(failed)?
        {
            body.extend_from_slice(&chunk);
        }
        let status = response.status();
        let body = String::from_utf8_lossy(&body).into_owned();
        if status.is_success() {
            return Ok((response.headers().clone(), body));
        }
        let seconds =
            response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Refusal {
            retry_after: seconds.map(Duration::from_secs),
            status: Some(status.as_u16()),
            ..Refusal::new(&format!("it answered {status}"), &body)
        })
    }
}
