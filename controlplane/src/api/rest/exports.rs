//! Exports, as REST.

use atalho_model::{ApiError, Code};
use atalho_protocol::v1;
use axum::Extension;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, TryStreamExt};
use utoipa_axum::routes;

use super::extract::{Bytes, Parameters};
use super::{Routes, Serving, Who};

const JSON_LINES: &str = "application/x-ndjson";
/// For generated clients, which know no way to read the other.
const FILE: &str = "application/octet-stream";

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(export_links)).routes(routes!(export))
}

/// Export links as JSON Lines
///
/// If it fails half way, the connection is cut. If it leaves out links whose rows are damaged, its last
/// line is `{"error": …}`, with a problem that names them.
#[utoipa::path(get, path = "/v1/links:export", params(v1::ListLinksRequest),
    responses((status = 200, description = "A link on each line",
        content((inline(Bytes) = "application/x-ndjson"), (inline(Bytes) = "application/octet-stream")))))]
async fn export_links(
    State(services): Serving,
    Extension(caller): Who,
    Parameters(request): Parameters<v1::ListLinksRequest>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let links = services.exports.export_links(&caller, request).await?;
    Ok(lines(links.map_ok(|link| v1::ExportRecord { link: Some(link), policy: None }), &headers))
}

/// Export all that visitors' answers depend on
///
/// It is `/v1/links:export`, with more lines for an admin who gives no filter: first `{"export_version": …, "policy": …}` for
/// each domain and block, and last a link without a `url` for each tombstone.
#[utoipa::path(get, path = "/v1/export", params(v1::ListLinksRequest),
    responses((status = 200, description = "A link or a policy on each line",
        content((inline(Bytes) = "application/x-ndjson"), (inline(Bytes) = "application/octet-stream")))))]
async fn export(
    State(services): Serving,
    Extension(caller): Who,
    Parameters(request): Parameters<v1::ListLinksRequest>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    Ok(lines(services.exports.export(&caller, request).await?, &headers))
}

fn lines(
    records: impl Stream<Item = Result<v1::ExportRecord, ApiError>> + Send + 'static,
    request: &HeaderMap,
) -> Response {
    let line = |record: Result<v1::ExportRecord, ApiError>| -> Result<String, axum::BoxError> {
        match record {
            Err(error) if error.code == Code::Damaged => {
                Ok(format!("{}\n", serde_json::json!({"error": v1::Problem::from(error)})))
            }
            record => Ok(record?.to_json_line()?),
        }
    };
    let kind = if request.get(header::ACCEPT).is_some_and(|accepted| accepted == FILE) {
        FILE
    } else {
        JSON_LINES
    };
    ([(header::CONTENT_TYPE, kind)], axum::body::Body::from_stream(records.map(line)))
        .into_response()
}
