//! The rule that no key or password crosses a network in the clear, unless a setting says so.

use std::net::IpAddr;

use anyhow::ensure;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use url::{Host, Url};

/// The global setting `allow_plaintext`, for any number of a command's parts to read.
#[derive(Clone, Copy)]
pub(crate) struct Plaintext {
    is_allowed: bool,
}

impl FromArgMatches for Plaintext {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self { is_allowed: matches.get_one("allow_plaintext") == Some(&true) })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|read| *self = read)
    }
}

impl Args for Plaintext {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

impl Plaintext {
    /// For a `secret` that would travel without TLS to or from `place`, a host and a port.
    pub(crate) fn check(self, secret: &str, place: &str, remedy: &str) -> anyhow::Result<()> {
        if is_local(&format!("http://{place}")) {
            Ok(())
        } else {
            self.check_allowed(secret, place, remedy)
        }
    }

    /// For a cluster, whose first server may name others anywhere.
    pub(crate) fn check_cluster(self, secret: &str, remedy: &str) -> anyhow::Result<()> {
        self.check_allowed(secret, "its servers", remedy)
    }

    pub(crate) fn check_url(self, secret: &str, url: &Url) -> anyhow::Result<()> {
        match url.scheme() {
            "http" => self.check(
                secret,
                &url[url::Position::BeforeHost..url::Position::AfterPort],
                "use https",
            ),
            _ => Ok(()),
        }
    }

    fn check_allowed(self, secret: &str, place: &str, remedy: &str) -> anyhow::Result<()> {
        ensure!(
            self.is_allowed,
            "{secret} would cross the network to {place} in the clear: {remedy}, or give --allow-plaintext if you trust that network"
        );
        Ok(())
    }
}

pub(crate) fn is_local(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => IpAddr::from(address).to_canonical().is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    })
}
