//! Which of our domains a row goes to.

use std::collections::BTreeSet;
use std::sync::Arc;

use atalho_link::{DomainId, Host};
use atalho_model::{ApiError, Code, ShortDomain};
use atalho_protocol::v1;

use super::RowReader;
use crate::services::imports::Import;

impl RowReader {
    /// Whether there is any but the default, or would be by now.
    fn has_domains(&self, import: &Import) -> bool {
        self.policies.rules(|rules| rules.other_domains().next().is_some())
            || import.dry_run().is_some_and(|run| {
                run.domains.lock().iter().any(|domain| domain.served.name.is_some())
            })
    }

    pub(crate) fn domain_of(
        &self,
        import: &Import,
        row: &v1::ImportedLink,
    ) -> Result<Arc<ShortDomain>, ApiError> {
        let named = row.link.as_ref().and_then(|link| link.domain.as_deref());
        let has_domains = self.has_domains(import);
        let name = named.or(row.host.as_deref().filter(|_| has_domains)).unwrap_or_default();
        let pretended = || {
            let (run, name) = (import.dry_run()?, name.parse().ok()?);
            run.domains
                .lock()
                .iter()
                .find(|domain| {
                    domain.served.name.iter().chain(&domain.served.aliases).any(|own| *own == name)
                })
                .cloned()
        };
        let found = self.resolver.domain_named(name).or_else(pretended).or_else(|| match named {
            None => row.default_domain.then(|| self.resolver.domain(DomainId::DEFAULT)),
            // An export keeps the links of a removed domain.
            Some(_) => {
                self.resolver.removed_domain_named(name).filter(|_| row.exported_id.is_some())
            }
        });
        found.ok_or_else(|| {
            ApiError::invalid("domain", format_args!("{name:.100} is not one of ours: run `atalho domain add {name:.100}`, or give --map-domain {name:.100}=default"))
        })
    }

    /// While there is only the default domain, the rows of one host go there. Those of several would take each other's slugs.
    pub(crate) fn refuse_merging(
        &self,
        import: &Import,
        hosts: &[String],
        links: &[v1::ImportedLink],
    ) -> Result<(), ApiError> {
        if self.has_domains(import) {
            return Ok(());
        }
        let unplaced = links.iter().filter(|row| {
            row.link.as_ref().is_some_and(|link| link.domain.is_none()) && !row.default_domain
        });
        let hosts =
            BTreeSet::from_iter(hosts.iter().chain(unplaced.filter_map(|row| row.host.as_ref())));
        let bare = |host: &&String| {
            String::from_utf8_lossy(Host::in_authority(host.as_bytes())).to_lowercase()
        };
        let foreign = BTreeSet::from_iter(
            hosts.iter().filter(|host| self.resolver.domain_named(host).is_none()).map(bare),
        );
        let has_ours = hosts.iter().any(|host| self.resolver.domain_named(host).is_some());
        match foreign.first() {
            Some(first) if foreign.len() + usize::from(has_ours) > 1 => Err(Code::InvalidInput.because(format_args!(
                "the rows have several hosts, and there is only the default domain for {:.500}: keep a host apart with \
                 `atalho domain add {first:.100}`, or merge it with --map-domain {first:.100}=default",
                Vec::from_iter(foreign.iter().map(String::as_str)).join(", ")
            ))),
            _ => Ok(()),
        }
    }
}
