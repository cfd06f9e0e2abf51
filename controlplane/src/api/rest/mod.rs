//! The service as REST, and its OpenAPI description.

mod cluster;
mod extract;

use std::sync::Arc;

use atalho_protocol::v1;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use utoipa::PartialSchema;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, OpenApi, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::error::{ApiError, Code};
use crate::keys::Caller;
use crate::links::Links;
use extract::{
    Batch, Body, DomainQuery, IdempotencyKey, IfMatch, Named, Nothing, Parameters, SlugPath,
    parse_object,
};

const PROBLEM_TYPE: &str = "application/problem+json";

type Service = State<Arc<Links>>;
type Who = Extension<Caller>;

/// The routes, which need a key, and the route that describes them, which does not.
pub(super) fn router(links: Arc<Links>) -> (Router, Router) {
    let (routes, description) = OpenApiRouter::new()
        .routes(routes!(create_link, list_links))
        .routes(routes!(batch_create_links))
        .routes(routes!(get_link, update_link, delete_link))
        .routes(routes!(restore_link))
        .routes(routes!(cluster::get_status))
        .routes(routes!(cluster::list_regions, cluster::add_region))
        .routes(routes!(cluster::remove_regions))
        .split_for_parts();
    let wrong_method =
        async || Code::MethodNotAllowed.because("this route does not take that method");
    let description = Json(complete(description));
    let describing = Router::new().route("/openapi.json", get(async move || description));
    (routes.method_not_allowed_fallback(wrong_method).with_state(links), describing)
}

/// Adds what holds for every operation.
fn complete(mut api: OpenApi) -> OpenApi {
    api.info = Info::new("atalho", env!("CARGO_PKG_VERSION"));
    api.security = Some(vec![SecurityRequirement::new("key", [""; 0])]);
    let components = api.components.get_or_insert_default();
    components.add_security_scheme("key", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.schemas.insert("Problem".into(), v1::Problem::schema());
    let problem = ResponseBuilder::new()
        .description("A refusal. `code` is stable, and `detail` names the cause.")
        .content(PROBLEM_TYPE, Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    for path in api.paths.paths.values_mut() {
        for operation in
            [&mut path.get, &mut path.post, &mut path.patch, &mut path.delete].into_iter().flatten()
        {
            operation.responses.responses.insert("default".into(), problem.clone().into());
        }
    }
    api
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let advice = match self.code {
            Code::Unavailable => Some([(header::RETRY_AFTER, "1")]),
            Code::Unauthenticated => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            _ => None,
        };
        let kind = [(header::CONTENT_TYPE, PROBLEM_TYPE)];
        (self.code.http(), advice, kind, Json(v1::Problem::from(self))).into_response()
    }
}

fn tagged(link: v1::Link) -> Response {
    ([(header::ETAG, link.etag.clone())], Json(link)).into_response()
}

/// Create a link
///
/// Returns once the link redirects on every healthy node of the region.
#[utoipa::path(post, path = "/v1/links", params(IdempotencyKey, DomainQuery), request_body = v1::NewLink,
    responses((status = 201, description = "The link", body = v1::Link)))]
async fn create_link(
    State(links): Service,
    Extension(caller): Who,
    IdempotencyKey { idempotency_key }: IdempotencyKey,
    Parameters(DomainQuery { domain }): Parameters<DomainQuery>,
    Body(mut link): Body<v1::NewLink>,
) -> Result<Response, ApiError> {
    link.domain = link.domain.or(domain);
    let link =
        links.create(&caller, v1::CreateLinkRequest { link: Some(link), idempotency_key }).await?;
    Ok((StatusCode::CREATED, tagged(link)).into_response())
}

/// Create up to 1,000 links
///
/// Each succeeds or fails by itself.
#[utoipa::path(post, path = "/v1/links:batch", params(IdempotencyKey, DomainQuery), request_body = v1::BatchCreateLinksRequest,
    responses((status = 200, description = "A result for each, in order", body = v1::BatchCreateLinksResponse)))]
async fn batch_create_links(
    State(links): Service,
    Extension(caller): Who,
    IdempotencyKey { idempotency_key }: IdempotencyKey,
    Parameters(DomainQuery { domain }): Parameters<DomainQuery>,
    Body(Batch { links: batch }): Body<Batch>,
) -> Result<Json<v1::BatchCreateLinksResponse>, ApiError> {
    let batch = batch.iter().map(|text| {
        let link: v1::NewLink = parse_object(text.get().as_bytes())?;
        Ok(v1::NewLink { domain: link.domain.or(domain.clone()), ..link })
    });
    links.create_batch(&caller, batch, idempotency_key).await.map(Json)
}

/// List links, newest first
#[utoipa::path(get, path = "/v1/links", params(v1::ListLinksRequest),
    responses((status = 200, description = "A page", body = v1::ListLinksResponse)))]
async fn list_links(
    State(links): Service,
    Extension(caller): Who,
    Parameters(request): Parameters<v1::ListLinksRequest>,
) -> Result<Json<v1::ListLinksResponse>, ApiError> {
    links.list(&caller, request).await.map(Json)
}

/// Get a link, in any state
#[utoipa::path(get, path = "/v1/links/{slug}", params(SlugPath, DomainQuery),
    responses((status = 200, description = "The link", body = v1::Link)))]
async fn get_link(
    State(links): Service,
    Extension(caller): Who,
    Named(link): Named,
) -> Result<Response, ApiError> {
    links.get(&caller, link).await.map(tagged)
}

/// Change a link
#[utoipa::path(patch, path = "/v1/links/{slug}", params(SlugPath, DomainQuery, IfMatch), request_body = v1::LinkChanges,
    responses((status = 200, description = "The link", body = v1::Link)))]
async fn update_link(
    State(links): Service,
    Extension(caller): Who,
    Named(link): Named,
    Body(changes): Body<v1::LinkChanges>,
) -> Result<Response, ApiError> {
    links
        .update(&caller, v1::UpdateLinkRequest { link: Some(link), changes: Some(changes) })
        .await
        .map(tagged)
}

/// Delete a link
///
/// It can be restored during the grace period.
#[utoipa::path(delete, path = "/v1/links/{slug}", params(SlugPath, DomainQuery, IfMatch),
    responses((status = 204, description = "It answers 410 from now on")))]
async fn delete_link(
    State(links): Service,
    Extension(caller): Who,
    Named(link): Named,
) -> Result<StatusCode, ApiError> {
    links.delete(&caller, link).await.map(|_| StatusCode::NO_CONTENT)
}

/// Revive a deleted or expired link
#[utoipa::path(post, path = "/v1/links/{slug}/restore", params(SlugPath, DomainQuery, IfMatch),
    responses((status = 200, description = "The link", body = v1::Link)))]
async fn restore_link(
    State(links): Service,
    Extension(caller): Who,
    Named(link): Named,
    _: Nothing,
) -> Result<Response, ApiError> {
    links.restore(&caller, link).await.map(tagged)
}
