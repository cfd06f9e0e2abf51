//! Hashing the password that a caller sent, so that nothing further in ever sees it.

use std::sync::Arc;

use atalho_link::{PASSWORD_BYTES_MAX, PasswordHash};
use atalho_model::{ApiError, Caller, Code, InField, at_most};
use atalho_replication::Cluster;
use atalho_store::Process;
use rand::RngExt;
use tokio::sync::Semaphore;

use crate::handles::Handles;
use crate::services::shared::{Shared, TenantLimits};

pub(crate) struct PasswordHasher {
    process: Arc<Process>,
    cluster: Arc<Cluster>,
    tenant_limits: Arc<TenantLimits>,
    /// Passwords are hashed one at a time.
    permit: Arc<Semaphore>,
}

impl PasswordHasher {
    pub(crate) fn new(handles: &Handles, shared: &Shared) -> Arc<Self> {
        Arc::new(Self {
            process: handles.replication.process.clone(),
            cluster: handles.replication.cluster.clone(),
            tenant_limits: shared.tenant_limits.clone(),
            permit: Arc::new(Semaphore::new(1)),
        })
    }

    /// Puts the hash of a password in its place. One is hashed at a time, off the runtime's threads,
    /// and owners are served in rotation.
    ///
    /// With an idempotency key and its index in a batch, a repeat gives the same hash. So a body can
    /// be known again without a fast hash of its password being kept.
    pub(super) async fn hash_password(
        &self,
        caller: &Caller,
        repeatable: Option<(&str, usize)>,
        (password, hash): (&mut Option<String>, &mut Option<String>),
    ) -> Result<(), ApiError> {
        let Some(password) = password.take() else { return Ok(()) };
        at_most(password.len(), PASSWORD_BYTES_MAX, "bytes").in_field("password")?;
        if hash.replace(String::new()).is_some() {
            return Err(ApiError::invalid("password", "give password or password_hash, not both"));
        } else if password.contains(char::is_control) {
            return Err(ApiError::invalid(
                "password",
                "it holds a control character, which nobody could type",
            ));
        } else if password.is_empty() {
            return Ok(());
        }
        let salt = match repeatable {
            None => self.process.draw(|random| random.random()),
            Some(call) => self.cluster.secret_generator(&(&caller.owner, call)).random(),
        };
        let _first_of_its_owner = self.tenant_limits.of(&caller.owner).hashing.lock_owned().await;
        let permit = self.permit.clone().acquire_owned().await;
        let hashed = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            PasswordHash::new(&password, salt)
        })
        .await;
        let hashed = hashed
            .ok()
            .flatten()
            .ok_or_else(|| Code::Unavailable.because("the password could not be hashed"))?;
        *hash = Some(hashed.to_string());
        Ok(())
    }
}
