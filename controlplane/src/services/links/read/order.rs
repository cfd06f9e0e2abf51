//! The order of a list, and its page tokens.

use atalho_analytics::{Order, Rank, whole_quarters};
use atalho_link::Timestamp;
use atalho_model::{ApiError, bad_token, given};
use atalho_protocol::v1;

use crate::repo::index::ID_CHARACTERS;
use crate::services::stats::read_period;

pub(super) fn read_order(
    request: &v1::ListLinksRequest,
    now: Timestamp,
) -> Result<Order, ApiError> {
    let v1::ListLinksRequest { sort, from, to, tz, .. } = request;
    let span = || read_period([from, to, tz], now).map(|(_, span)| whole_quarters(&span));
    match given(sort) {
        Some("clicks") => span().map(Order::FewestClicks),
        Some("-clicks") => span().map(Order::MostClicks),
        Some(_) => {
            Err(ApiError::invalid("sort", "expected clicks, -clicks, or none for newest first"))
        }
        None => match given(from).map(|_| "from").or(given(to).map(|_| "to")) {
            Some(field) => {
                Err(ApiError::invalid(field, "it says which clicks to sort by, and so needs sort"))
            }
            None => Ok(Order::Newest),
        },
    }
}

/// A link's id, and in an order by clicks those too.
pub(super) fn token_of(Rank { clicks, link_id }: Rank, order: &Order) -> String {
    if *order == Order::Newest { link_id } else { format!("{link_id}.{clicks}") }
}

pub(super) fn read_token(token: &str, order: &Order) -> Result<Rank, ApiError> {
    let (link_id, clicks) = match order {
        Order::Newest => (token, "0"),
        _ => token.split_once('.').ok_or_else(bad_token)?,
    };
    let is_id =
        link_id.len() == ID_CHARACTERS && link_id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let clicks = clicks.parse().ok().filter(|_| is_id).ok_or_else(bad_token)?;
    Ok(Rank { clicks, link_id: link_id.into() })
}
