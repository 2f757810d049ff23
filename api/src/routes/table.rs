//! Builds the router and its OpenAPI description from one list, so that they cannot disagree.

use std::sync::{Arc, OnceLock};

use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use axum::{Extension, Router};
use bytes::Bytes;
use cougar_sql::suggest;
use utoipa::__dev::SchemaReferences;
use utoipa::ToSchema;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{
    Components, Content, HttpMethod, Info, OpenApi, Paths, Ref, RefOr, ResponseBuilder, Schema,
};

use super::Shared;
use super::extract::access_token;
use crate::access::Audience;
use crate::app::App;
use crate::error::ApiError;
use crate::wire::ErrorReply;

const TOKEN_SCHEME: &str = "token";

/// Makes the reply for a caller who may not use a route.
type Refuse = fn(ApiError, &HeaderMap) -> Response;

const USUAL_REFUSAL: Refuse = |error, _| error.into_response();

#[derive(Default)]
pub(super) struct Table {
    router: Router<Arc<App>>,
    paths: Paths,
    schemas: Vec<(String, RefOr<Schema>)>,
}

impl Table {
    /// Adds `handler` at the method and path of its `#[utoipa::path]`, which is `description`.
    pub fn add<Description: utoipa::Path + SchemaReferences, Extractors: 'static>(
        self,
        audience: Audience,
        description: Description,
        handler: impl Handler<Extractors, Arc<App>>,
    ) -> Self {
        self.add_refusing(audience, description, handler, USUAL_REFUSAL)
    }

    /// As [`add`](Self::add), for a protocol that has its own form of refusal.
    pub fn add_refusing<Description: utoipa::Path + SchemaReferences, Extractors: 'static>(
        mut self,
        audience: Audience,
        _description: Description,
        handler: impl Handler<Extractors, Arc<App>>,
        refuse: Refuse,
    ) -> Self {
        let (path, methods) = (Description::path(), Description::methods());
        let mut operation = Description::operation();
        let needs = |role: &str| SecurityRequirement::new(TOKEN_SCHEME, [role]);
        operation.security = Some(audience.roles().iter().map(|role| needs(role.name())).collect());
        let refusal = ResponseBuilder::new()
            .description("A refusal, with its cause and remedy")
            .content("application/json", Content::new(Some(Ref::from_schema_name("ErrorReply"))));
        operation.responses.responses.insert("default".into(), refusal.build().into());
        Description::schemas(&mut self.schemas);
        self.paths.add_path_operation(&path, methods.clone(), operation);
        let filter = match methods[..] {
            [HttpMethod::Get] => MethodFilter::GET,
            [HttpMethod::Post] => MethodFilter::POST,
            [HttpMethod::Put] => MethodFilter::PUT,
            [HttpMethod::Delete] => MethodFilter::DELETE,
            _ => unreachable!("{path} must have one method, of GET, POST, PUT and DELETE"),
        };
        self.route(audience, filter, &path, handler, refuse)
    }

    /// For what is no part of the API, such as a page's files.
    pub fn add_undescribed<Extractors: 'static>(
        self,
        audience: Audience,
        method: MethodFilter,
        path: &str,
        handler: impl Handler<Extractors, Arc<App>>,
    ) -> Self {
        self.route(audience, method, path, handler, USUAL_REFUSAL)
    }

    fn route<Extractors: 'static>(
        mut self,
        audience: Audience,
        method: MethodFilter,
        path: &str,
        handler: impl Handler<Extractors, Arc<App>>,
        refuse: Refuse,
    ) -> Self {
        let guarded = async move |State(app): Shared, mut request: Request| {
            let in_address = (audience == Audience::LiveViews).then(|| access_token(request.uri()));
            match app.gate.check(audience, request.headers(), in_address.flatten()) {
                Ok(caller) => {
                    request.extensions_mut().insert(caller);
                    handler.call(request, app).await
                }
                Err(refusal) => refuse(refusal, request.headers()),
            }
        };
        self.router = self.router.route(path, on(method, guarded));
        self
    }

    pub fn finish(self, app: Arc<App>) -> Router {
        // The description lists its own route, so it is filled in after that has been added.
        let document = Arc::new(OnceLock::new());
        let handler = openapi.layer(Extension(document.clone()));
        let Self { router, paths, schemas } =
            self.add(Audience::ReadOrIngest, __path_openapi, handler);
        let known: Arc<[String]> = paths.paths.keys().cloned().collect();
        document.get_or_init(|| describe(paths, schemas));
        router
            .method_not_allowed_fallback(wrong_method)
            .fallback(async move |uri: Uri| unknown_path(uri.path(), &known))
            .with_state(app)
    }
}

/// This description of the API.
#[utoipa::path(get, path = "/openapi.json", responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
async fn openapi(Extension(document): Extension<Arc<OnceLock<Bytes>>>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], document.get().cloned().unwrap_or_default())
}

fn describe(paths: Paths, mut schemas: Vec<(String, RefOr<Schema>)>) -> Bytes {
    schemas.push((ErrorReply::name().into(), <ErrorReply as utoipa::PartialSchema>::schema()));
    <ErrorReply as ToSchema>::schemas(&mut schemas);
    let mut components = Components::new();
    components.schemas.extend(schemas);
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    components.add_security_scheme(TOKEN_SCHEME, bearer);
    let mut info = Info::new("Cougar", env!("CARGO_PKG_VERSION"));
    info.description = Some("Live, time-bucketed analytics from log lines.".into());
    let mut document = OpenApi::new(info, paths);
    document.components = Some(components);
    serde_json::to_vec(&document).expect("a description is plain JSON").into()
}

/// The router adds the `Allow` header.
async fn wrong_method(method: Method, uri: Uri) -> ApiError {
    let message =
        format!("{} does not take {method}; use a method that the Allow header lists", uri.path());
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
}

fn unknown_path(path: &str, routes: &[String]) -> ApiError {
    // A route is compared with the caller's own names in place of its parameters. The second form
    // is for a caller who left out the version.
    let meant = [path.to_owned(), format!("/v1{path}")].into_iter().find_map(|path| {
        let stem = |route: &&String| route.split("/{").next() == Some(path.trim_end_matches('/'));
        let filled: Vec<String> = routes.iter().map(|route| fill(route, &path)).collect();
        let closest = || suggest::closest(&path, filled.iter().map(String::as_str));
        let route = routes.iter().find(stem).map(String::as_str).or_else(closest)?;
        Some(format!("; did you mean \"{route}\"?"))
    });
    let hint = meant.unwrap_or_else(|| "; /openapi.json lists the routes".into());
    ApiError::new(StatusCode::NOT_FOUND, "not_found", format!("no route \"{path}\"{hint}"))
}

fn fill(route: &str, path: &str) -> String {
    let mut given = path.split('/');
    let segments = route.split('/').map(|segment| match given.next() {
        Some(name) if segment.starts_with('{') && (1..=64).contains(&name.len()) => name,
        _ => segment,
    });
    segments.collect::<Vec<_>>().join("/")
}
