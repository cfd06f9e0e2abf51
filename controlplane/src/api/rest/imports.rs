//! Imports, as REST.

use atalho_protocol::v1;
use axum::extract::{Request, State};
use axum::{Extension, Json};
use utoipa_axum::routes;

use super::extract::{Body, Bytes, Parameters, Segment, read};
use super::{Answer, Routes, Serving, Who};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(import_links, list_imports))
        .routes(routes!(read_import_file))
        .routes(routes!(undo_import))
}

/// Import up to 1,000 links
///
/// Each succeeds or fails by itself, and a repeat changes nothing more.
#[utoipa::path(post, path = "/v1/imports", request_body = v1::ImportLinksRequest,
    responses((status = 200, description = "A result for each, in order", body = v1::ImportLinksResponse)))]
async fn import_links(
    State(services): Serving,
    Extension(caller): Who,
    Body(request): Body<v1::ImportLinksRequest>,
) -> Answer<v1::ImportLinksResponse> {
    services.imports.import_links(&caller, request).await.map(Json)
}

/// List the imports that can be undone
#[utoipa::path(get, path = "/v1/imports", responses((status = 200, description = "The last 100", body = v1::ListImportsResponse)))]
async fn list_imports(
    State(services): Serving,
    Extension(caller): Who,
) -> Answer<v1::ListImportsResponse> {
    services.import_history.list_imports(&caller, v1::ListImportsRequest {}).await.map(Json)
}

/// Read a file as links to import
///
/// It writes nothing.
#[utoipa::path(post, path = "/v1/imports:read", params(v1::ReadingOptions), request_body(content = inline(Bytes), content_type = "application/octet-stream"),
    responses((status = 200, description = "Its links, and the rows that are none", body = v1::ImportPreview)))]
async fn read_import_file(
    State(services): Serving,
    Extension(caller): Who,
    Parameters(options): Parameters<v1::ReadingOptions>,
    request: Request,
) -> Answer<v1::ImportPreview> {
    let file = v1::ImportFile { data: read(request).await?.into(), options: Some(options) };
    services.imports.read_import_file(&caller, file).await.map(Json)
}

/// Undo a part of an import
///
/// Repeat it until it is `done`.
#[utoipa::path(post, path = "/v1/imports/{id}/undo", params(("id" = String, Path)),
    responses((status = 200, description = "What was undone", body = v1::UndoImportResponse)))]
async fn undo_import(
    State(services): Serving,
    Extension(caller): Who,
    Segment(id): Segment,
) -> Answer<v1::UndoImportResponse> {
    services.import_undo.undo_import(&caller, v1::UndoImportRequest { id }).await.map(Json)
}
