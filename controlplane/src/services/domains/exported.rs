//! Exporting domains, and restoring them from an export.

use std::collections::BTreeSet;
use std::sync::Arc;

use atalho_link::{Domain, DomainId, PublicBase, Slug, Target};
use atalho_model::{
    ApiError, Caller, Code, Event, EventKind, Field, InField, PolicyKind, ShortDomain,
    public_policy_name,
};
use atalho_protocol::v1;

use super::public_url::remember;
use super::{Domains, input};

/// A node tries each of them on a miss.
const PUBLIC_PATHS_MAX: usize = 100;

impl Domains {
    /// Every domain that has anything to say, removed or not. It fails rather than leave out one that is damaged.
    pub(crate) fn exported_domains(
        &self,
        caller: &Caller,
    ) -> Result<Vec<v1::ExportedDomain>, ApiError> {
        let rules = self.policies.rules(Clone::clone);
        let public_paths =
            Vec::from_iter(BTreeSet::from_iter(rules.public_paths().iter().cloned()));
        let ids =
            [DomainId::DEFAULT].into_iter().chain(rules.other_domains().map(|domain| domain.id));
        let mut exported = Vec::new();
        for domain in ids.map(|id| self.resolver.domain(id)) {
            if domain.served.unreadable {
                return Err(Code::Damaged
                    .because("a domain's row in the store is damaged: `atalho status` names it"));
            }
            let shown = self.present_domain(&domain, caller).unwrap_or_default();
            let former = domain
                .served
                .former_aliases
                .iter()
                .filter(|host| rules.domain_named(host.as_str().as_bytes()).is_none());
            let former_aliases = Vec::from_iter(former.map(ToString::to_string));
            let public_paths = if shown.default { public_paths.clone() } else { Vec::new() };
            if shown.default && domain.is_blank() && public_paths.is_empty() {
                continue;
            }
            let settings = v1::DomainSettings {
                name: Some(shown.name),
                case_insensitive: Some(shown.case_insensitive),
                aliases: Some(v1::Names { values: shown.aliases }),
                reuse: Some(shown.reuse),
                owners: Some(v1::Names { values: shown.owners }),
                root_url: shown.root_url,
                not_found_url: shown.not_found_url,
                keep_path: Some(shown.keep_path),
                not_found_page: shown.not_found_page,
                gone_page: shown.gone_page,
                files: shown.files,
            };
            exported.push(v1::ExportedDomain {
                settings: Some(settings),
                default: shown.default,
                removed: domain.served.removed,
                former_aliases,
                public_paths,
            });
        }
        Ok(exported)
    }

    /// Our domain for one of an export, if we have it, and what that is to become.
    pub(crate) fn domain_as_exported(
        &self,
        given: &v1::ExportedDomain,
    ) -> Result<(Option<Arc<ShortDomain>>, ShortDomain), ApiError> {
        let mut settings = given.settings.clone().unwrap_or_default();
        let name = settings.name.clone().unwrap_or_default();
        let before = self
            .resolver
            .domain_named(&name)
            .or_else(|| given.default.then(|| self.resolver.domain(DomainId::DEFAULT)));
        let before = before.or_else(|| self.resolver.removed_domain_named(&name));
        let case_insensitive = settings.case_insensitive.unwrap_or(false);
        let served = match before.as_ref().map(|before| &before.served) {
            Some(ours) if ours.case_insensitive != case_insensitive => {
                return Err(ApiError::invalid(
                    "case_insensitive",
                    format_args!(
                        "here it is {} for {name:.100}, and cannot change",
                        !case_insensitive
                    ),
                ));
            }
            Some(ours) if given.removed && !ours.removed => {
                return Err(Code::Conflict.because(format_args!(
                    "the domain {name:.100} had been removed, and is in use here"
                )));
            }
            Some(ours) => {
                // An address that it has already may have been blocked since.
                let kept = |own: &Option<Target>, given: &mut Option<String>| {
                    own.clone().filter(|own| given.take_if(|url| url == own.as_str()).is_some())
                };
                Domain {
                    id: ours.id,
                    name: ours.name.clone(),
                    aliases: ours.aliases.clone(),
                    former_aliases: ours.former_aliases.clone(),
                    root_url: kept(&ours.root_url, &mut settings.root_url),
                    not_found_url: kept(&ours.not_found_url, &mut settings.not_found_url),
                    case_insensitive,
                    ..Domain::default()
                }
            }
            None => {
                let name = input::host(&name).in_field("name")?;
                Domain {
                    id: self.id_for(&name).0,
                    name: Some(name),
                    case_insensitive,
                    ..Domain::default()
                }
            }
        };

        let (mut wanted, _) = self.with_settings(ShortDomain::new(served), settings)?;
        if let Some(before) =
            before.as_ref().filter(|before| before.reuses_slugs() == wanted.reuses_slugs())
        {
            (wanted.reuse, wanted.reuse_was_chosen) = (before.reuse, before.reuse_was_chosen);
        }
        let served = Arc::make_mut(&mut wanted.served);
        served.removed = given.removed;
        for host in &given.former_aliases {
            remember(&mut served.former_aliases, input::host(host).in_field("former_aliases")?);
        }
        Ok((before, wanted))
    }

    /// This region's public URL with `paths` among those that it has had. None if they all are.
    pub(crate) fn public_base_with(
        &self,
        paths: &[String],
    ) -> Result<Option<PublicBase>, ApiError> {
        let (policies, here) = (&self.policies, &self.regions.name);
        let lacking = Vec::from_iter(
            paths
                .iter()
                .filter(|path| !policies.rules(|rules| rules.public_paths().contains(path))),
        );
        let (Some(PolicyKind::PublicHost { mut base, .. }), false) =
            (policies.get(&public_policy_name(here)).map(|policy| policy.kind), lacking.is_empty())
        else {
            return Ok(None);
        };
        for path in lacking {
            path.replace('%', "").parse::<Slug>().in_field("public_paths")?;
            remember(&mut base.paths, path.clone());
            if base.paths.len() > PUBLIC_PATHS_MAX {
                return Err(ApiError::invalid(
                    "public_paths",
                    format_args!("there would be over {PUBLIC_PATHS_MAX}"),
                ));
            }
        }
        Ok(Some(base))
    }

    pub(crate) async fn restore_domain(
        self: &Arc<Self>,
        caller: &Caller,
        given: v1::ExportedDomain,
        is_new: bool,
    ) -> Result<(), ApiError> {
        if let Some(base) = self.public_base_with(&given.public_paths)? {
            let event = Event::new(
                &self.process,
                EventKind::DomainEdited,
                &caller.actor(),
                self.public_url.domain().to_owned(),
            );
            let kind = PolicyKind::PublicHost { region: self.regions.name.clone(), base };
            self.policy_updates.apply(self, move |_| Ok((kind, event))).await?;
        }
        let decide = move |this: &Self| {
            let (before, wanted) = this.domain_as_exported(&given)?;
            // Edges are purged by the fields that an event names.
            let has_new_hosts =
                before.is_some_and(|before| before.served.aliases != wanted.served.aliases);
            Ok((wanted, Vec::from_iter(has_new_hosts.then_some(Field::Aliases))))
        };
        self.commit_domain(
            if is_new { EventKind::DomainCreated } else { EventKind::DomainEdited },
            caller,
            decide,
        )
        .await
        .map(drop)
    }
}
