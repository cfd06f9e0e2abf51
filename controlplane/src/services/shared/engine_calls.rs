//! Waiting for the analytics engine on behalf of a caller.

use std::fmt::Display;
use std::time::Duration;

use atalho_model::{ApiError, Code};
use atalho_store::StoreError;

pub(crate) const ENGINE_DEADLINE: Duration = Duration::from_secs(20);

/// What a caller is told when the engine fails, such as "stats are unavailable".
#[derive(Clone, Copy)]
pub(crate) struct Outage(pub(crate) &'static str);

impl Outage {
    pub(crate) async fn unless_answered<T>(
        self,
        answer: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, ApiError> {
        match tokio::time::timeout(ENGINE_DEADLINE, answer).await {
            Ok(Err(StoreError::Unavailable(cause))) => Err(self.because(cause)),
            Ok(answer) => Ok(answer?),
            Err(_) => {
                Err(self
                    .because(format_args!("clicks.store has not answered in {ENGINE_DEADLINE:?}")))
            }
        }
    }

    pub(crate) fn because(self, cause: impl Display) -> ApiError {
        Code::Unavailable.because(format_args!("{}: {cause}", self.0))
    }
}
