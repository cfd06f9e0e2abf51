//! Parsers for the kinds of value that several settings have.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::num::NonZero;
use std::time::Duration;

use atalho_link::parse_duration;
use ipnet::IpNet;
use url::Url;

pub(crate) fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let first = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.ok_or("expected an address and a port, such as 127.0.0.1:8080 or [::]:8080")
}

pub(super) fn host_and_port(text: &str) -> Result<String, &'static str> {
    let is_port = |port: &str| port.parse::<NonZero<u16>>().is_ok();
    let parts = text
        .rsplit_once(':')
        .filter(|(host, port)| url::Host::parse(host).is_ok() && is_port(port));
    parts.map(|_| text.into()).ok_or("expected a host and a port, such as eu1.example:8084")
}

pub(super) fn duration_or_zero(text: &str) -> Result<Duration, atalho_link::TimeError> {
    match parse_duration(text) {
        Err(atalho_link::TimeError::Zero) => Ok(Duration::ZERO),
        parsed => parsed,
    }
}

pub(super) fn size_from<const LEAST: u64>(text: &str) -> Result<u64, String> {
    let size =
        text.parse::<bytesize::ByteSize>().map_err(|_| "expected a size such as 16MiB or 2GiB")?;
    (size.as_u64() >= LEAST)
        .then_some(size.as_u64())
        .ok_or_else(|| format!("expected at least {LEAST} bytes"))
}

pub(super) fn network(text: &str) -> Result<IpNet, &'static str> {
    let network = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| "expected an address, or a network such as 10.0.0.0/8")
}

pub(super) fn service(text: &str) -> Result<Url, &'static str> {
    Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("expected an http or https URL")
}
