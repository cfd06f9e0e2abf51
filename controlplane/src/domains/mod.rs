//! Short domains: finding the one that a name, a number or a URL means.

mod calls;
mod exported;
mod input;

use std::sync::Arc;

use atalho_link::{Domain, DomainId, Host, Key, Link, PublicBase};
use atalho_model::{ApiError, Code, ShortDomain, Terms, domain_name, public_name};
use url::Url;

use crate::instance::Instance;
use crate::service::Service;

/// Means the default domain wherever one is named.
const DEFAULT: &str = "default";

impl Instance {
    /// Tells the nodes where visitors reach the default domain. What has been printed under an earlier
    /// public URL goes on working.
    pub(crate) async fn announce_public_url(&self) -> Result<(), ApiError> {
        let url = &self.settings.public_url;
        let Some(host) = url.host() else { return Ok(()) };
        let owner = self.policies.rules(|rules| {
            let mut served = rules.other_domains().filter(|domain| !domain.removed);
            served
                .find(|domain| {
                    domain.name.iter().chain(&domain.aliases).any(|taken| *taken == host)
                })?
                .name
                .clone()
        });
        if let Some(owner) = owner {
            return Err(Code::Conflict.because(format_args!(
            "public_url: {host} belongs to the domain {owner}, whose links would get the default domain's visitors. \
             Keep the public URL, or first take that host from that domain"
        )));
        }
        let before =
            match self.policies.get(&public_name(&self.regions.name)).map(|policy| policy.terms) {
                Some(Terms::PublicHost { base, .. }) => Some(base),
                _ => None,
            };
        let mut base = before.clone().unwrap_or(PublicBase {
            host: host.clone(),
            former_hosts: Vec::new(),
            paths: Vec::new(),
        });
        // With a path, the rest of that host was some other site's.
        if base.host != host && base.paths.is_empty() {
            remember(&mut base.former_hosts, base.host.clone());
        }
        if !url.path().is_empty() {
            remember(&mut base.paths, url.path().into());
        }
        base.host = host;
        if before.as_ref() != Some(&base) {
            self.enact(
                &self.ticket(),
                Terms::PublicHost { region: self.regions.name.clone(), base },
                None,
            )
            .await?;
        }
        Ok(())
    }
}

impl Service {
    pub(crate) fn domain(&self, id: DomainId) -> Arc<ShortDomain> {
        match self.instance.policies.get(&domain_name(id)).map(|policy| policy.terms) {
            Some(Terms::Domain(domain)) => domain,
            _ => Arc::new(ShortDomain::new(Domain { id, ..Domain::default() })),
        }
    }

    /// The domain with this name or alias, or with none the default.
    pub(crate) async fn find_domain(
        &self,
        name: Option<&str>,
    ) -> Result<Arc<ShortDomain>, ApiError> {
        let name = name.unwrap_or_default();
        if self.domain_named(name).is_none() {
            // Another control plane may have created it just now.
            self.instance.refresh_policies().await?;
        }
        self.domain_named(name).ok_or_else(|| no_domain(name))
    }

    pub(crate) fn domain_named(&self, name: &str) -> Option<Arc<ShortDomain>> {
        if name.is_empty() || name == DEFAULT {
            return Some(self.domain(DomainId::DEFAULT));
        }
        let host = str::from_utf8(Host::in_authority(name.as_bytes())).ok()?.parse().ok()?;
        self.domain_at(&host)
    }

    fn domain_at(&self, host: &Host) -> Option<Arc<ShortDomain>> {
        let named = self
            .instance
            .policies
            .rules(|rules| Some(rules.domain_named(host.as_str().as_bytes())?.id));
        let is_public = || self.settings().public_url.host().as_ref() == Some(host);
        named.or_else(|| is_public().then_some(DomainId::DEFAULT)).map(|id| self.domain(id))
    }

    /// The domain and the path that a node would see if `url` were visited, unless it leads elsewhere.
    pub(crate) fn locate(&self, url: &str) -> Option<(Arc<ShortDomain>, String)> {
        let url = Url::parse(url).ok()?;
        let path = self.settings().public_url.path_of(&url)?;
        Some((self.domain_at(&url.host_str()?.parse().ok()?)?, path.into()))
    }

    pub(crate) fn domain_name(&self, domain: &Domain) -> String {
        domain.name.as_ref().map_or(self.settings().public_url.domain(), Host::as_str).into()
    }

    /// The same as [`Self::short_url`], with the slash that some links need after their slug.
    pub(crate) fn short_url_of(&self, link: &Link) -> String {
        self.short_url(&link.key) + link.options.clauses().paths().path_match.ending()
    }

    pub(crate) fn short_url(&self, key: &Key) -> String {
        let name = self.instance.policies.rules(|rules| rules.domain(key.domain)?.name.clone());
        self.settings().public_url.short_url(name.as_ref(), &key.slug)
    }
}

fn remember<T: PartialEq>(all: &mut Vec<T>, item: T) {
    if !all.contains(&item) {
        all.push(item);
    }
}

fn no_domain(name: &str) -> ApiError {
    Code::NotFound.because(format_args!("there is no domain {name:?}"))
}
