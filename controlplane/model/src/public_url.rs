//! The base of short URLs.

use std::fmt;
use std::str::FromStr;

use atalho_link::{Host, Slug};
use url::{Position, Url};

/// Where visitors reach the default domain.
#[derive(Clone, Debug)]
pub struct PublicUrl(Url);

impl PublicUrl {
    /// The name of the default domain: its host, and its port if that is not the usual one.
    pub fn domain(&self) -> &str {
        &self.0[Position::BeforeHost..Position::AfterPort]
    }

    /// Without the port. None if it is no valid [`Host`].
    pub fn host(&self) -> Option<Host> {
        self.0.host_str()?.parse().ok()
    }

    /// Its path, without the outer slashes.
    pub fn path(&self) -> &str {
        self.0.path().trim_matches('/')
    }

    /// Other domains than the default share its scheme and port.
    pub fn short_url(&self, host: Option<&Host>, slug: &Slug) -> String {
        let scheme = self.0.scheme();
        let port = &self.0[Position::AfterHost..Position::AfterPort];
        match host {
            Some(host) => format!("{scheme}://{host}{port}/{}", slug.in_url()),
            None => format!("{self}/{}", slug.in_url()),
        }
    }

    /// The path that a node would see if `url` were visited, supposing that its host is one of ours.
    pub fn path_of<'a>(&self, url: &'a Url) -> Option<&'a str> {
        let is_ours = self.is_host_of(url);
        let base = if is_ours { self.0.path().trim_end_matches('/') } else { "" };
        let reaches_us = url.port() == self.0.port() || (url.port().is_none() && !is_ours);
        let path = url.path().strip_prefix(base)?.strip_prefix('/');
        path.filter(|_| reaches_us && matches!(url.scheme(), "http" | "https"))
    }

    /// Whether `url` has the same host, whatever its port.
    pub fn is_host_of(&self, url: &Url) -> bool {
        Host::in_url(url.as_str().as_bytes()) == Host::in_url(self.0.as_str().as_bytes())
    }
}

impl FromStr for PublicUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url[Position::BeforeUsername..Position::BeforeHost].is_empty()
                && url[Position::AfterPath..].is_empty()
        };
        let url = Url::parse(text).ok().filter(plain);
        url.map(Self)
            .ok_or("expected an http or https URL with no query, such as https://sho.example")
    }
}

impl fmt::Display for PublicUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}
