//! The console: the files of `console/`, as they are. It calls the REST API like any client.

use axum::Router;
use axum::http::header;
use axum::routing::get;

macro_rules! embed {
    ($($path:literal),* $(,)?) => {
        [$(($path, include_str!(concat!("../../console/", $path)))),*]
    };
}

const FILES: &[(&str, &str)] = &embed![
    "index.html",
    "icon.svg",
    "base.css",
    "pages.css",
    "app.js",
    "api.js",
    "dom.js",
    "parts.js",
    "pages/actions.js",
    "pages/audit.js",
    "pages/blocks.js",
    "pages/domains.js",
    "pages/editor.js",
    "pages/fleet.js",
    "pages/import.js",
    "pages/keys.js",
    "pages/link.js",
    "pages/links.js",
    "pages/share.js",
    "pages/stats.js"
];
/// Nothing runs or loads that is not one of these files, and no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

pub(super) fn router() -> Router {
    FILES.iter().fold(Router::new(), |router, &(name, text)| {
        let (path, kind) = match name.rsplit('.').next() {
            Some("html") => ("/".into(), "text/html; charset=utf-8"),
            Some("css") => (format!("/console/{name}"), "text/css; charset=utf-8"),
            Some("svg") => (format!("/console/{name}"), "image/svg+xml"),
            _ => (format!("/console/{name}"), "text/javascript; charset=utf-8"),
        };
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(&path, get(async move || (headers, text)))
    })
}
