//! Scanning a segment of a table, however many rows have been deleted from it.
//!
//! A page that meets too many tombstones fails. Its range of tokens is then scanned anew in parts, and
//! a single token in [slices](crate::slices).

use atalho_store::{Page, Range, Segment, StoreError, Table};
use scylla::response::PagingState;
use scylla::value::CqlValue;
use serde::{Deserialize, Serialize};

use crate::slices::{Slice, conditions, may_be_tombstones};
use crate::{Cql, failed};

const PARTS: u32 = 16;

/// The tokens after the first and up to the second.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Tokens(i64, i64);

/// A scan's place is a stack of these.
#[derive(Serialize, Deserialize)]
struct Part {
    tokens: Tokens,
    slice: Slice,
    /// Where the server goes on.
    paging: Option<Vec<u8>>,
}

impl Tokens {
    fn part(self, Segment { index, count }: Segment) -> Self {
        let edge = |index: u32| {
            let width = i128::from(self.1) - i128::from(self.0);
            let offset = width * i128::from(index) / i128::from(count.max(1));
            i64::try_from(i128::from(self.0) + offset).unwrap_or(i64::MAX)
        };
        Self(edge(index), edge(index + 1))
    }
}

impl Part {
    fn new(tokens: Tokens, slice: Slice) -> Self {
        Self { tokens, slice, paging: None }
    }

    /// In rising order. None if it cannot be split.
    fn split(&self) -> Option<Vec<Self>> {
        if self.tokens.1.abs_diff(self.tokens.0) <= 1 {
            return Some(
                self.slice
                    .split()?
                    .into_iter()
                    .map(|slice| Self::new(self.tokens, slice))
                    .collect(),
            );
        }
        let parts = (0..PARTS).map(|index| self.tokens.part(Segment { index, count: PARTS }));
        Some(
            parts
                .filter(|part| part.0 < part.1)
                .map(|part| Self::new(part, Slice::default()))
                .collect(),
        )
    }
}

pub(crate) async fn page(
    cql: &Cql,
    table: &Table,
    segment: Segment,
    from: Option<String>,
) -> Result<Page, StoreError> {
    let mut left = match from {
        Some(from) => serde_json::from_str(&from).map_err(failed)?,
        // No key has the lowest token.
        None => vec![Part::new(Tokens(i64::MIN, i64::MAX).part(segment), Slice::default())],
    };
    let (mut rows, everything) = (Vec::new(), Range::all(""));
    if let Some(mut part) = left.pop() {
        let bounds = part.slice.bounds(&everything).unwrap_or_default();
        let filtering = if bounds.is_empty() { "" } else { " ALLOW FILTERING" };
        let filter = format!(
            "token(\"{0}\") > ? AND token(\"{0}\") <= ?{1}{filtering}",
            table.partition,
            conditions(table, &bounds)
        );
        let keys = bounds.iter().map(|&(_, key)| CqlValue::Text(key.clone()));
        let values = Vec::from_iter(
            [part.tokens.0, part.tokens.1].map(CqlValue::BigInt).into_iter().chain(keys),
        );
        let paging =
            part.paging.take().map_or(PagingState::start(), PagingState::new_from_raw_bytes);
        match cql.select(table, &filter, values, paging).await {
            Ok((found, next)) => {
                rows = found;
                part.paging = next.and_then(|next| Some(next.as_bytes_slice()?.to_vec()));
                left.extend(part.paging.is_some().then_some(part));
            }
            Err(error)
                if may_be_tombstones(&error)
                    && let Some(parts) = part.split() =>
            {
                left.extend(parts.into_iter().rev());
            }
            Err(error) => return Err(failed(error)),
        }
    }
    Ok(Page { rows, next: (!left.is_empty()).then(|| serde_json::json!(left).to_string()) })
}
