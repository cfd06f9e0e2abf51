//! Short domains: finding the one that a name, a number or a URL means.

mod calls;
mod input;

use std::sync::Arc;

use atalho_link::{Domain, DomainId, Host, Key, Slug, SlugError};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::error::{ApiError, Code};
use crate::instance::Instance;
use crate::owners::{Caller, Role};
use crate::policy::{Terms, domain_name};
use crate::service::Service;

/// Means the default domain wherever one is named.
const DEFAULT: &str = "default";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ShortDomain {
    /// What nodes know of it.
    pub(crate) served: Arc<Domain>,
    /// Whether a slug may go to another owner after its cool-down.
    pub(crate) reuse: bool,
    /// Who may create links in it. With none, everyone.
    owners: Vec<String>,
}

impl ShortDomain {
    fn new(served: Domain) -> Self {
        Self { served: Arc::new(served), reuse: true, owners: Vec::new() }
    }

    pub(crate) fn key(&self, slug: &str) -> Result<Key, SlugError> {
        let slug = slug.parse::<Slug>()?;
        Ok(Key {
            domain: self.served.id,
            slug: if self.served.case_insensitive { slug.folded()? } else { slug },
        })
    }

    pub(crate) fn is_open_to(&self, caller: &Caller) -> bool {
        caller.role == Role::Admin || self.owners.is_empty() || self.owners.contains(&caller.owner)
    }
}

impl Instance {
    /// Tells the nodes which host is the default domain's, for when there are others.
    pub(crate) async fn announce_public_host(&self) -> Result<(), ApiError> {
        let Some(host) = self.settings.public_url.host() else { return Ok(()) };
        let terms = Terms::PublicHost { region: self.regions.name.clone(), host };
        if self.policies.get(&terms.name()).is_none_or(|held| held.terms != terms) {
            self.enact(&self.ticket(), terms, None).await?;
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

    pub(crate) fn short_url(&self, key: &Key) -> String {
        let name = self.instance.policies.rules(|rules| rules.domain(key.domain)?.name.clone());
        self.settings().public_url.short_url(name.as_ref(), &key.slug)
    }
}

fn no_domain(name: &str) -> ApiError {
    Code::NotFound.because(format_args!("there is no domain {name:?}"))
}
