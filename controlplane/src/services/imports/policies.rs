//! Importing the domains and blocks of an export.

use std::sync::Arc;

use atalho_model::{ApiError, Code, Role};
use atalho_protocol::v1;

use super::{Import, failure};
use crate::services::domains::Domains;
use crate::services::moderation::Moderation;
use crate::services::shared::{DomainResolver, Shared};

pub(crate) struct PolicyImporter {
    resolver: Arc<DomainResolver>,
    domains: Arc<Domains>,
    moderation: Arc<Moderation>,
}

impl PolicyImporter {
    pub(crate) fn new(
        shared: &Shared,
        domains: &Arc<Domains>,
        moderation: &Arc<Moderation>,
    ) -> Arc<Self> {
        Arc::new(Self {
            resolver: shared.resolver.clone(),
            domains: domains.clone(),
            moderation: moderation.clone(),
        })
    }

    pub(super) async fn import_policy(
        self: &Arc<Self>,
        import: &Import,
        policy: v1::ExportedPolicy,
    ) -> Result<v1::ImportResult, ApiError> {
        let outcome = match policy {
            v1::ExportedPolicy { domain: Some(domain), block: None } => {
                self.import_domain(import, domain).await
            }
            v1::ExportedPolicy { domain: None, block: Some(block) } => {
                self.import_block(import, block).await
            }
            _ => Err(ApiError::invalid("policy", "expected a domain or a block")),
        };
        match outcome {
            Ok(outcome) => Ok(v1::ImportResult { outcome: outcome.into(), ..Default::default() }),
            Err(error) => failure(error),
        }
    }

    async fn import_domain(
        self: &Arc<Self>,
        import: &Import,
        given: v1::ExportedDomain,
    ) -> Result<&'static str, ApiError> {
        import.caller.must_be(Role::Admin)?;
        let (before, wanted) = self.domains.domain_as_exported(&given)?;
        let lacks_paths = self.domains.public_base_with(&given.public_paths)?.is_some();
        let outcome = match &before {
            None => "created",
            Some(before) if **before == wanted && !lacks_paths => return Ok("unchanged"),
            Some(before) if **before == wanted || before.is_blank() || import.updates => "updated",
            Some(before) => {
                let name = self.resolver.domain_name(&before.served);
                return Err(Code::Conflict.because(format_args!(
                    "the domain {name} has other settings, and is left alone without --update"
                )));
            }
        };
        match import.dry_run() {
            Some(run) => run.domains.lock().push(Arc::new(wanted)),
            None => self.domains.restore_domain(&import.caller, given, before.is_none()).await?,
        }
        Ok(outcome)
    }

    async fn import_block(
        self: &Arc<Self>,
        import: &Import,
        block: v1::ExportedBlock,
    ) -> Result<&'static str, ApiError> {
        import.caller.must_be(Role::Moderator)?;
        if self.moderation.has_block(&block)? {
            return Ok("unchanged");
        } else if !import.is_dry {
            self.moderation.restore_block(&import.caller, block).await?;
        }
        Ok("created")
    }
}
