//! Why a call is refused, and the forms that this takes in REST and gRPC.

use std::fmt::Display;

use atalho_protocol::{CODE_TRAILER, v1};
use atalho_store::StoreError;
use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

/// The media type of a refusal in REST.
pub const PROBLEM_TYPE: &str = "application/problem+json";

/// The kinds of refusal. Programs depend on their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// A field or the body is malformed.
    InvalidInput,
    /// No valid key or session came with the call.
    Unauthenticated,
    /// The caller may not do that.
    Forbidden,
    /// There is no such thing, or none that the caller may see.
    NotFound,
    /// The path exists, but not for that method.
    MethodNotAllowed,
    /// Another link has the slug.
    SlugTaken,
    /// The idempotency key was used with another body.
    IdempotencyConflict,
    /// It is too late to change or to revive the link.
    GraceOver,
    /// The version that the caller named is not the current one.
    PreconditionFailed,
    /// The body is over its limit.
    TooLarge,
    /// Links to that host are blocked.
    TargetBlocked,
    /// The owner is blocked.
    OwnerBlocked,
    /// The owner or the cluster has as many as it may.
    QuotaExceeded,
    /// The present state of things does not allow it.
    Conflict,
    /// Too many calls. It is worth repeating later.
    RateLimited,
    /// A row that the call needs cannot be read.
    Damaged,
    /// The store or a region is away or busy. It is worth repeating later.
    Unavailable,
}

impl Code {
    fn facts(self) -> (&'static str, StatusCode, tonic::Code) {
        use StatusCode as Http;
        use tonic::Code as Grpc;
        match self {
            Self::InvalidInput => ("invalid_input", Http::BAD_REQUEST, Grpc::InvalidArgument),
            Self::Unauthenticated => ("unauthenticated", Http::UNAUTHORIZED, Grpc::Unauthenticated),
            Self::Forbidden => ("forbidden", Http::FORBIDDEN, Grpc::PermissionDenied),
            Self::NotFound => ("not_found", Http::NOT_FOUND, Grpc::NotFound),
            Self::MethodNotAllowed => {
                ("method_not_allowed", Http::METHOD_NOT_ALLOWED, Grpc::Unimplemented)
            }
            Self::SlugTaken => ("slug_taken", Http::CONFLICT, Grpc::AlreadyExists),
            Self::IdempotencyConflict => ("idempotency_conflict", Http::CONFLICT, Grpc::Aborted),
            Self::GraceOver => ("grace_over", Http::CONFLICT, Grpc::FailedPrecondition),
            Self::PreconditionFailed => {
                ("precondition_failed", Http::PRECONDITION_FAILED, Grpc::FailedPrecondition)
            }
            Self::TooLarge => ("too_large", Http::PAYLOAD_TOO_LARGE, Grpc::ResourceExhausted),
            Self::TargetBlocked => ("target_blocked", Http::BAD_REQUEST, Grpc::InvalidArgument),
            Self::OwnerBlocked => ("owner_blocked", Http::FORBIDDEN, Grpc::PermissionDenied),
            Self::QuotaExceeded => ("quota_exceeded", Http::FORBIDDEN, Grpc::ResourceExhausted),
            Self::Conflict => ("conflict", Http::CONFLICT, Grpc::FailedPrecondition),
            Self::RateLimited => ("rate_limited", Http::TOO_MANY_REQUESTS, Grpc::ResourceExhausted),
            Self::Damaged => ("damaged", Http::INTERNAL_SERVER_ERROR, Grpc::DataLoss),
            Self::Unavailable => ("unavailable", Http::SERVICE_UNAVAILABLE, Grpc::Unavailable),
        }
    }

    /// As the API spells it.
    pub fn name(self) -> &'static str {
        self.facts().0
    }

    pub(crate) fn http(self) -> StatusCode {
        self.facts().1
    }

    /// A refusal of this kind. A long `detail` is cut short.
    pub fn because(self, detail: impl Display) -> ApiError {
        /// Details quote input, and must still fit a gRPC trailer.
        const DETAIL_BYTES_MAX: usize = 1000;
        let mut detail = detail.to_string();
        detail.truncate(detail.floor_char_boundary(DETAIL_BYTES_MAX));
        let retry_after = matches!(self, Self::Unavailable | Self::RateLimited).then_some(1);
        ApiError { code: self, detail, field: None, retry_after }
    }
}

/// A refused call.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct ApiError {
    /// For programs.
    pub code: Code,
    /// For people.
    pub detail: String,
    field: Option<String>,
    /// Seconds, for a call that is worth repeating.
    pub retry_after: Option<u64>,
}

impl ApiError {
    /// For a call that a shutdown has cut off.
    pub fn stopping() -> Self {
        Code::Unavailable.because("the control plane is stopping")
    }

    /// Bad input in one field.
    pub fn invalid(field: &str, cause: impl Display) -> Self {
        let error = Code::InvalidInput.because(format_args!("{field:.100}: {cause}"));
        Self { field: Some(format!("{field:.100}")), ..error }
    }
}

/// Names the field whose parsing failed.
pub trait InField<T> {
    /// Turns the error into bad input in `field`.
    fn in_field(self, field: &str) -> Result<T, ApiError>;
}

impl<T, E: Display> InField<T> for Result<T, E> {
    fn in_field(self, field: &str) -> Result<T, ApiError> {
        self.map_err(|cause| ApiError::invalid(field, cause))
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable(cause) => {
                Code::Unavailable.because(format_args!("the store failed: {cause}"))
            }
            StoreError::BadRow(row) => Code::Damaged
                .because(format_args!("{row}; an admin can remove it, as `atalho status` shows")),
        }
    }
}

impl From<ApiError> for v1::Problem {
    fn from(ApiError { code, detail, field, .. }: ApiError) -> Self {
        let title = code.http().canonical_reason().unwrap_or_default().into();
        Self { title, status: code.http().as_u16().into(), code: code.name().into(), detail, field }
    }
}

impl From<ApiError> for tonic::Status {
    fn from(ApiError { code, detail, retry_after, .. }: ApiError) -> Self {
        let mut status = Self::new(code.facts().2, detail);
        status
            .metadata_mut()
            .insert(CODE_TRAILER, tonic::metadata::MetadataValue::from_static(code.name()));
        if let Some(seconds) = retry_after {
            status.metadata_mut().insert("retry-after", seconds.into());
        }
        status
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let advice = match self.code {
            Code::Unauthenticated => Some([(header::WWW_AUTHENTICATE, "Bearer".into())]),
            _ => self.retry_after.map(|seconds| [(header::RETRY_AFTER, seconds.to_string())]),
        };
        let content_type = [(header::CONTENT_TYPE, PROBLEM_TYPE)];
        (self.code.http(), advice, content_type, Json(v1::Problem::from(self))).into_response()
    }
}

/// Checks a count against its limit. `unit` is a plural, such as "bytes".
pub fn at_most(found: usize, limit: usize, unit: &str) -> Result<(), String> {
    if found > limit {
        Err(format!("it has {found} {unit}, and the limit is {limit}"))
    } else {
        Ok(())
    }
}
