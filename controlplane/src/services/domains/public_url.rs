//! Telling the nodes where visitors reach the default domain.

use atalho_link::PublicBase;
use atalho_model::{ApiError, Code, PolicyKind, public_policy_name};

use super::Domains;

impl Domains {
    /// Tells the nodes where visitors reach the default domain. What has been printed under an earlier
    /// public URL goes on working.
    pub(crate) async fn announce_public_url(&self) -> Result<(), ApiError> {
        let url = &self.public_url;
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
        let before = match self
            .policies
            .get(&public_policy_name(&self.regions.name))
            .map(|policy| policy.kind)
        {
            Some(PolicyKind::PublicHost { base, .. }) => Some(base),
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
            self.policy_repo
                .commit(
                    &self.writer.begin_write(),
                    PolicyKind::PublicHost { region: self.regions.name.clone(), base },
                    None,
                )
                .await?;
        }
        Ok(())
    }
}

pub(super) fn remember<T: PartialEq>(all: &mut Vec<T>, item: T) {
    if !all.contains(&item) {
        all.push(item);
    }
}
