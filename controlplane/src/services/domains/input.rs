//! From what an admin sent to the settings of a domain.

use std::sync::Arc;

use atalho_link::{Domain, Host, Slug, Target};
use atalho_model::{ApiError, Code, Field, InField, ShortDomain, check_owner};
use atalho_protocol::v1;
use atalho_store::json_bytes;

use super::Domains;
use crate::services::shared::DEFAULT;

/// All of a domain, as JSON. With a full entry of the log, it still fits a DynamoDB item.
const DOMAIN_BYTES_MAX: usize = 96 << 10;

impl Domains {
    /// `domain` after `changes`, and the names of the fields that they give.
    pub(super) fn with_settings(
        &self,
        mut domain: ShortDomain,
        changes: v1::DomainSettings,
    ) -> Result<(ShortDomain, Vec<Field>), ApiError> {
        let serde_json::Value::Object(mut given) = serde_json::json!(changes) else {
            unreachable!("it is a struct")
        };
        given.retain(|_, value| {
            !value.is_null() && value.as_object().is_none_or(|files| !files.is_empty())
        });
        let served = Arc::make_mut(&mut domain.served);
        if let Some(names) = changes.aliases {
            served.former_aliases.append(&mut served.aliases);
            served.aliases = names
                .values
                .iter()
                .map(|name| host(name))
                .collect::<Result<_, _>>()
                .in_field("aliases")?;
            served.aliases.sort();
            served.aliases.dedup();
            served.former_aliases.retain(|host| !served.aliases.contains(host));
        }
        let url = |field, text: String| {
            let parsed = (!text.is_empty()).then(|| Target::parse(&text, &self.schemes));
            let url = parsed.transpose().in_field(field)?;
            url.iter().try_for_each(|url| self.blocks.check_url(field, url.as_str())).map(|()| url)
        };
        if let Some(text) = changes.root_url {
            served.root_url = url("root_url", text)?;
        }
        if let Some(text) = changes.not_found_url {
            served.not_found_url = url("not_found_url", text)?;
            served.keep_path &= served.not_found_url.is_some();
        }
        served.keep_path = changes.keep_path.unwrap_or(served.keep_path);
        for (page, html) in [
            (&mut served.not_found_page, changes.not_found_page),
            (&mut served.gone_page, changes.gone_page),
        ] {
            *page = html.or(page.take()).filter(|html| !html.is_empty());
        }
        for (path, text) in changes.files {
            served.files.insert(file_path(&path).in_field("files")?, text);
        }
        served.files.retain(|_, text| !text.is_empty());
        if served.keep_path {
            served.not_found_url =
                Some(base(served.not_found_url.as_ref()).in_field("not_found_url")?);
        }
        self.check_hosts(served)?;

        if let Some(reuse) = changes.reuse {
            (domain.reuse, domain.reuse_was_chosen) = (reuse, true);
        }
        if let Some(owners) = changes.owners {
            owners.values.iter().try_for_each(|owner| check_owner(owner)).in_field("owners")?;
            domain.owners = owners.values;
        }
        match json_bytes(&domain) {
            ..=DOMAIN_BYTES_MAX => Ok((domain, given.into_iter().map(|(name, _)| name.into()).collect())),
            bytes => Err(Code::TooLarge.because(format_args!(
                "with its pages and files the domain would have {bytes} bytes, and the limit is {DOMAIN_BYTES_MAX}"
            ))),
        }
    }

    /// No host means two domains, and a miss leads out of the domain.
    fn check_hosts(&self, domain: &Domain) -> Result<(), ApiError> {
        for host in &domain.aliases {
            if let Some(other) =
                self.resolver.domain_at(host).filter(|other| other.served.id != domain.id)
            {
                let other = self.resolver.domain_name(&other.served);
                return Err(
                    Code::Conflict.because(format_args!("{host} belongs to the domain {other}"))
                );
            }
        }
        let path_here = |target: &Option<Target>| {
            let url = url::Url::parse(target.as_ref()?.as_str()).ok()?;
            let host = url.host_str()?.parse().ok()?;
            let is_here = domain.name.iter().chain(&domain.aliases).any(|ours| *ours == host)
                || self.resolver.domain_at(&host).is_some_and(|found| found.served.id == domain.id);
            self.public_url.path_of(&url).filter(|_| is_here).map(String::from)
        };
        if path_here(&domain.not_found_url).is_some() {
            return Err(ApiError::invalid(
                "not_found_url",
                "it is in this same domain, where it could miss in turn",
            ));
        }
        Ok(())
    }
}

pub(super) fn host(name: &str) -> Result<Host, String> {
    match name.parse::<Host>() {
        Ok(host) if host.as_str() == DEFAULT => Err("that word means the default domain".into()),
        parsed => parsed.map_err(|cause| format!("{name:.100?}: {cause}")),
    }
}

/// A URL after which no path can change the host.
fn base(url: Option<&Target>) -> Result<Target, &'static str> {
    let text = url
        .map(Target::as_str)
        .filter(|text| !Host::in_url(text.as_bytes()).is_empty() && !text.contains(['?', '#']));
    let base = text.map(|text| format!("{}/", text.trim_end_matches('/')));
    base.and_then(|base| Target::from_stored(base.as_bytes()))
        .ok_or("keep_path needs one with a host, and no query or fragment")
}

fn file_path(path: &str) -> Result<String, String> {
    let path = path.strip_prefix('/').unwrap_or(path);
    let is_plain = |name: &str| {
        name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~/".contains(&byte))
            && format!("a/{name}").parse::<Slug>().is_ok()
    };
    let sound = path == "robots.txt" || path.strip_prefix(".well-known/").is_some_and(is_plain);
    sound.then(|| path.into()).ok_or_else(|| {
        format!("{path:.100?} is neither robots.txt nor a plain name under .well-known/")
    })
}
