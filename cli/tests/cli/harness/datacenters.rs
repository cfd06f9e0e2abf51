//! The two network namespaces of `testbed/regions`, each with a Cassandra in it.

use rustix::process::Pid;

use super::{Site, unique, variable};

/// The datacenter `eu` or `us`.
#[derive(Clone, Copy)]
pub(crate) struct Datacenter(pub(crate) &'static str);

impl Datacenter {
    pub(crate) const EU: Self = Self("eu");
    pub(crate) const US: Self = Self("us");

    pub(crate) fn address(self) -> String {
        variable(&format!("TESTBED_{}", self.0.to_uppercase()))
    }

    /// The process that the testbed started.
    pub(crate) fn cassandra(self) -> Pid {
        let id = variable(&format!("TESTBED_{}_CASSANDRA", self.0.to_uppercase()));
        Pid::from_raw(id.parse().unwrap()).unwrap()
    }

    pub(crate) fn inside(self) -> Site {
        let namespace = Some(format!("{}-{}", variable("TESTBED_NAMESPACE"), self.0));
        Site { namespace, ..Site::default() }
    }

    /// For the servers of a region with the datacenter's name.
    pub(crate) fn site(self, keyspace: &str) -> Site {
        let site = (self.inside())
            .with("ATALHO_ALLOW_PLAINTEXT", true)
            .with("ATALHO_REGION", self.0)
            .with("ATALHO_CQL_DATACENTER", self.0)
            .with("ATALHO_STORE", format!("cql://{}:9042/{}", self.address(), unique(keyspace)));
        let listeners = ["ATALHO_LISTEN", "ATALHO_API_LISTEN", "ATALHO_PEER_LISTEN", "ATALHO_OPS"];
        listeners.iter().fold(site, |site, name| site.with(name, self.address() + ":0"))
    }
}

/// Drops the packets between the datacenters that `which` matches, or with none, heals.
pub(crate) fn cut(which: Option<&str>) {
    for (here, there) in [(Datacenter::EU, Datacenter::US), (Datacenter::US, Datacenter::EU)] {
        let rule = which.map(|which| format!("ip saddr {} {which} drop;", there.address()));
        let rules = format!(
            "flush ruleset; table ip cut {{ chain in {{ type filter hook input priority 0; {} }}; }}",
            rule.unwrap_or_default()
        );
        assert!(here.inside().command("nft").arg(rules).status().unwrap().success());
    }
}
