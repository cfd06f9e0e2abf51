//! CloudFront's invalidation by cache tags.

use std::error::Error;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use atalho_outbound::{Edge, Endpoint, Limits, Refusal};
use atalho_snapshot::Tag;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sigv4::http_request::{SignableBody, SignableRequest, sign};
use aws_sigv4::sign::v4::SigningParams;
use reqwest::{Method, RequestBuilder};
use tokio::sync::Mutex;

use crate::REPEAT_AFTER;

const VERSION: &str = "2020-05-31";
/// The service is global, and its requests are signed for this region.
const REGION: &str = "us-east-1";
const RENEWED_BEFORE: Duration = Duration::from_secs(60);
const CREDENTIALS_TIMEOUT: Duration = Duration::from_secs(10);

/// One distribution.
pub struct CloudFront {
    endpoint: Endpoint,
    distribution: String,
    share: u32,
    provider: Option<SharedCredentialsProvider>,
    credentials: Mutex<Option<Credentials>>,
}

impl CloudFront {
    /// Where the API is.
    pub const URL: &str = "https://cloudfront.amazonaws.com";

    /// It finds its credentials as the AWS SDK does, when it first needs them.
    pub async fn new(endpoint: Endpoint, distribution: String, share: u32) -> Self {
        let config = aws_config::defaults(BehaviorVersion::latest())
            .region(Region::new(REGION))
            .load()
            .await;
        Self {
            endpoint,
            distribution,
            share,
            provider: config.credentials_provider(),
            credentials: Mutex::default(),
        }
    }

    async fn signed(&self, body: String) -> Result<RequestBuilder, Box<dyn Error + Send + Sync>> {
        let now = SystemTime::now();
        let mut held = self.credentials.lock().await;
        let credentials = match held
            .take()
            .filter(|held| held.expiry().is_none_or(|end| now + RENEWED_BEFORE < end))
        {
            Some(credentials) => credentials,
            None => {
                let provider = self.provider.as_ref().ok_or("there are no AWS credentials")?;
                tokio::time::timeout(CREDENTIALS_TIMEOUT, provider.provide_credentials()).await??
            }
        };
        let identity = held.insert(credentials).clone().into();
        let params = SigningParams::builder()
            .identity(&identity)
            .region(REGION)
            .name("cloudfront")
            .time(now);
        let path = [VERSION, "distribution", &self.distribution, "invalidation"];
        let url = self.endpoint.url(&path);
        let signable = SignableRequest::new(
            "POST",
            url.as_str(),
            [].into_iter(),
            SignableBody::Bytes(body.as_bytes()),
        )?;
        let (signature, _) =
            sign(signable, &params.settings(Default::default()).build()?.into())?.into_parts();
        let mut request =
            self.endpoint.request(Method::POST, &path).header("Content-Type", "application/xml");
        for (name, value) in signature.headers() {
            request = request.header(name, value);
        }
        Ok(request.body(body))
    }
}

#[async_trait]
impl Edge for CloudFront {
    fn name(&self) -> String {
        format!("cloudfront {}", self.distribution)
    }

    fn limits(&self) -> Limits {
        Limits {
            // No second may have over 150 tags, so it holds two batches and the start of a third.
            batch: 50,
            per_request: Duration::ZERO,
            per_tag: Duration::from_millis(10) * self.share,
            burst: Duration::ZERO,
            repeats: &[REPEAT_AFTER],
            is_regional: false,
        }
    }

    async fn purge(&self, tags: &[Tag]) -> Result<(), Refusal> {
        // With the reference of an earlier request, a repeat would do nothing.
        let reference = rand::random::<u128>();
        let count = tags.len();
        let paths = String::from_iter(tags.iter().map(|tag| format!("<Path>#{tag}</Path>")));
        let body = format!(
            "<InvalidationBatch xmlns=\"http://cloudfront.amazonaws.com/doc/{VERSION}/\">\
             <Paths><Quantity>{count}</Quantity><Items>{paths}</Items></Paths>\
             <CallerReference>atalho-{reference:x}</CallerReference></InvalidationBatch>"
        );
        Endpoint::send(self.signed(body).await.map_err(|error| Refusal::of(&*error))?)
            .await
            .map(drop)
    }
}
