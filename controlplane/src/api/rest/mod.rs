//! The service as REST, and its OpenAPI description.

mod clicks;
mod cluster;
mod domains;
mod exports;
mod extract;
mod imports;
mod links;
mod moderation;
mod owners;
mod webhooks;

use std::sync::Arc;

use atalho_model::{ApiError, Caller, Code, PROBLEM_TYPE};
use atalho_protocol::v1;
use axum::extract::State;
use axum::routing::get;
use axum::{Extension, Json, Router};
use utoipa::PartialSchema;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, OpenApi, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;

use crate::services::Services;

type Routes = OpenApiRouter<Arc<Services>>;
type Serving = State<Arc<Services>>;
type Who = Extension<Caller>;
type Answer<T> = Result<Json<T>, ApiError>;

/// The routes, which need a key, and the two that do not.
pub(super) fn router(services: Arc<Services>) -> (Router, Router) {
    let parts = [
        imports::routes(),
        exports::routes(),
        owners::routes(),
        domains::routes(),
        moderation::routes(),
        clicks::routes(),
        webhooks::routes(),
        cluster::routes(),
    ];
    let (routes, description) =
        parts.into_iter().fold(links::routes(), Routes::merge).split_for_parts();
    let wrong_method =
        async || Code::MethodNotAllowed.because("this route does not take that method");
    let description = Json(complete(description));
    let describing = Router::new().route("/openapi.json", get(async move || description));
    // Fastly sends no log to a host until it has agreed here. The log itself still needs a key.
    let describing = describing.route("/.well-known/fastly/logging/challenge", get(async || "*\n"));
    (routes.method_not_allowed_fallback(wrong_method).with_state(services), describing)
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
            [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete]
                .into_iter()
                .flatten()
        {
            operation.responses.responses.insert("default".into(), problem.clone().into());
        }
    }
    api
}
