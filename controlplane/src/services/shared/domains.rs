//! Short domains: finding the one that a name, a number or a URL means.

use std::sync::Arc;

use atalho_link::{Domain, DomainId, Host, Key, Link};
use atalho_model::{ApiError, Code, PolicyKind, PublicUrl, ShortDomain, domain_policy_name};
use url::Url;

use crate::handles::Handles;
use crate::repo::policies::{PolicyCache, PolicyRepo};

/// Means the default domain wherever one is named.
pub(crate) const DEFAULT: &str = "default";

pub(crate) struct DomainResolver {
    policies: Arc<PolicyCache>,
    policy_repo: Arc<PolicyRepo>,
    public_url: PublicUrl,
}

impl DomainResolver {
    pub(crate) fn new(handles: &Handles) -> Arc<Self> {
        Arc::new(Self {
            policies: handles.policies.clone(),
            policy_repo: handles.policy_repo.clone(),
            public_url: handles.settings.public_url.clone(),
        })
    }

    pub(crate) fn domain(&self, id: DomainId) -> Arc<ShortDomain> {
        match self.policies.get(&domain_policy_name(id)).map(|policy| policy.kind) {
            Some(PolicyKind::Domain(domain)) => domain,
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
            self.policy_repo.refresh().await?;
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

    pub(crate) fn domain_at(&self, host: &Host) -> Option<Arc<ShortDomain>> {
        let named =
            self.policies.rules(|rules| Some(rules.domain_named(host.as_str().as_bytes())?.id));
        let is_public = || self.public_url.host().as_ref() == Some(host);
        named.or_else(|| is_public().then_some(DomainId::DEFAULT)).map(|id| self.domain(id))
    }

    /// The domain and the path that a node would see if `url` were visited, unless it leads elsewhere.
    pub(crate) fn locate(&self, url: &str) -> Option<(Arc<ShortDomain>, String)> {
        let url = Url::parse(url).ok()?;
        let path = self.public_url.path_of(&url)?;
        Some((self.domain_at(&url.host_str()?.parse().ok()?)?, path.into()))
    }

    pub(crate) fn domain_name(&self, domain: &Domain) -> String {
        domain.name.as_ref().map_or(self.public_url.domain(), Host::as_str).into()
    }

    /// The same as [`Self::short_url`], with the slash that some links need after their slug.
    pub(crate) fn short_url_of(&self, link: &Link) -> String {
        self.short_url(&link.key) + link.options.clauses().paths().path_match.ending()
    }

    pub(crate) fn short_url(&self, key: &Key) -> String {
        let name = self.policies.rules(|rules| rules.domain(key.domain)?.name.clone());
        self.public_url.short_url(name.as_ref(), &key.slug)
    }

    pub(crate) fn removed_domain_named(&self, name: &str) -> Option<Arc<ShortDomain>> {
        let name = Some(name.parse().ok()?);
        let id = self.policies.rules(|rules| {
            Some(rules.other_domains().find(|domain| domain.removed && domain.name == name)?.id)
        });
        Some(self.domain(id?))
    }
}

pub(crate) fn no_domain(name: &str) -> ApiError {
    Code::NotFound.because(format_args!("there is no domain {name:?}"))
}

/// In a body or a filter, a domain that is not there is bad input.
pub(crate) fn as_input(error: ApiError) -> ApiError {
    if error.code == Code::NotFound { ApiError::invalid("domain", error) } else { error }
}
