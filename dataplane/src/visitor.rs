//! Who a request is from, as far as its headers can be believed.

use std::net::IpAddr;
use std::sync::Arc;

use atalho_link::{Atlas, Country, client_address};
use ipnet::IpNet;

/// What a request's headers say of its sender.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Visitor<'a> {
    pub(crate) user_agent: &'a [u8],
    pub(crate) referer: &'a [u8],
    /// These two are believed only from a trusted peer.
    pub(crate) country: &'a [u8],
    pub(crate) forwarded_for: &'a [u8],
}

/// Finds a visitor's address and country.
#[derive(Clone, Default)]
pub struct Locator {
    /// The edges and proxies whose word on those is believed.
    pub trusted_proxies: Vec<IpNet>,
    /// Those that begin each connection with a PROXY header, which names the real peer.
    pub proxy_protocol_from: Vec<IpNet>,
    /// Gives the country where no edge does.
    pub atlas: Option<Arc<Atlas>>,
}

impl Locator {
    /// Whether anything can depend on who connected.
    pub(crate) fn needs_peers(&self) -> bool {
        self.atlas.is_some()
            || !self.trusted_proxies.is_empty()
            || !self.proxy_protocol_from.is_empty()
    }

    pub(crate) fn expects_proxy_header(&self, peer: IpAddr) -> bool {
        self.proxy_protocol_from.iter().any(|senders| senders.contains(&peer.to_canonical()))
    }

    pub(crate) fn address(&self, peer: IpAddr, forwarded_for: &[u8]) -> IpAddr {
        client_address(peer, [forwarded_for].into_iter(), &self.trusted_proxies)
    }

    pub(crate) fn country(&self, peer: Option<IpAddr>, visitor: &Visitor<'_>) -> Option<Country> {
        let peer = peer?.to_canonical();
        let is_trusted = self.trusted_proxies.iter().any(|proxies| proxies.contains(&peer));
        let told = Country::parse(visitor.country).filter(|_| is_trusted);
        told.or_else(|| self.atlas.as_ref()?.country_of(self.address(peer, visitor.forwarded_for)))
    }
}
