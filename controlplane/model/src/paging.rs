//! What every paged list has in common.

use crate::error::ApiError;

const PAGE_SIZE: u32 = 50;
const PAGE_SIZE_MAX: u32 = 1000;
/// Items that one call looks at. A filter that matches few gets a short page and a token.
pub const EXAMINED_MAX: usize = 10_000;

/// The size that was asked for, or the default. One out of range is refused.
pub fn page_size(asked: Option<u32>) -> Result<u32, ApiError> {
    let size = Some(asked.unwrap_or(PAGE_SIZE)).filter(|size| (1..=PAGE_SIZE_MAX).contains(size));
    size.ok_or_else(|| {
        ApiError::invalid("page_size", format_args!("it must be 1 to {PAGE_SIZE_MAX}"))
    })
}

/// The refusal of a page token that cannot be read.
pub fn bad_token() -> ApiError {
    ApiError::invalid("page_token", "it is not a next_page_token of ours")
}

/// A form sends an empty field for one that was left out.
pub fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}
