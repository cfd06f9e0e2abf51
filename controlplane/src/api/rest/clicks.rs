//! Stats and edges' logs, as REST.

use atalho_model::{ApiError, given};
use atalho_protocol::v1;
use axum::extract::{Request, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use utoipa_axum::routes;

use super::extract::{Bytes, Parameters, Segment, SlugPath, read};
use super::{Answer, Routes, Serving, Who};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_link_stats))
        .routes(routes!(get_stats))
        .routes(routes!(send_edge_log))
}

/// Get the stats of a link
#[utoipa::path(get, path = "/v1/links/{slug}/stats", params(SlugPath, v1::StatsRequest),
    responses((status = 200, description = "The stats", content((v1::Stats = "application/json"), (String = "text/csv")))))]
async fn get_link_stats(
    services: Serving,
    caller: Who,
    Segment(slug): Segment,
    Parameters(request): Parameters<v1::StatsRequest>,
) -> Result<Response, ApiError> {
    get_stats(services, caller, Parameters(v1::StatsRequest { link: Some(slug), ..request })).await
}

/// Get the stats and the top links of an owner, a tag, a domain or everything
#[utoipa::path(get, path = "/v1/stats", params(v1::StatsRequest),
    responses((status = 200, description = "The stats", content((v1::Stats = "application/json"), (String = "text/csv")))))]
async fn get_stats(
    State(services): Serving,
    Extension(caller): Who,
    Parameters(request): Parameters<v1::StatsRequest>,
) -> Result<Response, ApiError> {
    let as_csv = match given(&request.format) {
        None | Some("json") => false,
        Some("csv") => true,
        Some(_) => return Err(ApiError::invalid("format", "expected json or csv")),
    };
    let stats = services.stats.stats(&caller, request).await?;
    if as_csv {
        Ok(([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], stats.to_csv()).into_response())
    } else {
        Ok(Json(stats).into_response())
    }
}

/// Count the requests that an edge answered from its cache
///
/// The body is a log of Varnish, Fastly, CloudFront or Cloudflare, gzipped or not.
#[utoipa::path(post, path = "/v1/edge-logs", request_body(content = inline(Bytes), content_type = "application/octet-stream"),
    responses((status = 200, description = "What became of its lines", body = v1::EdgeLogResult)))]
async fn send_edge_log(
    State(services): Serving,
    Extension(caller): Who,
    request: Request,
) -> Answer<v1::EdgeLogResult> {
    services
        .edge_logs
        .accept_edge_log(&caller, v1::EdgeLog { data: read(request).await?.into() })
        .await
        .map(Json)
}
