//! The HTTP door. It authenticates, limits the rate, parses, calls the gateway, and holds no rule.

mod body;
mod download;
mod guard;
mod input;
mod mcp;
mod oauth;
mod openapi;
mod output;
mod pace;
mod problem;
mod route;
mod routes;

use std::{panic::AssertUnwindSafe, sync::Arc};

use axum::{
    Router,
    extract::Request,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{MethodFilter, any, on},
};
use futures_util::FutureExt;

pub(crate) use self::{download::Download, input::misfit, output::Output, problem::status_of};
use self::{
    guard::Guard,
    route::{Capacity, Route},
};
pub use self::{
    problem::Problem,
    routes::{Prune, Unbind, Whoami},
};
use crate::{
    admin,
    gateway::Gateway,
    model::{Code, Refusal},
};

type Result<T, E = Refusal> = std::result::Result<T, E>;

/// For `listen.http`, where callers show a bearer token.
pub fn router(gateway: Gateway) -> Router {
    let guard = Guard::new(gateway.clone());
    serve(routes::all(), &guard).merge(admin::router(gateway))
}

/// For the admin socket, where whoever can connect is an admin.
pub fn local_router(gateway: Gateway) -> Router {
    serve(routes::all(), &Guard::local(gateway))
}

fn serve(table: Vec<Route>, guard: &Guard) -> Router {
    let capacity = Arc::new(Capacity::new(&guard.gateway().settings().config.limits));
    let mut router = Router::new();
    for route in table {
        let method = MethodFilter::try_from(route.method.clone()).expect("routes use standard methods");
        let (path, shared) = (route.path, Arc::new((route, guard.clone(), capacity.clone())));
        let handler = move |request: Request| async move {
            let (route, guard, capacity) = &*shared;
            respond(guard, route.answer(request, guard, capacity)).await
        };
        router = router.route(path, on(method, handler));
    }
    if guard.takes_tokens() {
        let shared = Arc::new((guard.for_mcp(), capacity));
        let handler = move |request: Request| async move {
            let (guard, capacity) = &*shared;
            respond(guard, mcp::answer(request, guard, &capacity.memory)).await
        };
        router = router.route("/mcp", any(handler));
    }
    router.method_not_allowed_fallback(async || wrong_method().into_response()).fallback(async || {
        Problem::from(Code::NotFound.because("There is no such route. /openapi.json lists them all.")).into_response()
    })
}

/// A refusal or a panic leaves as a problem document.
async fn respond(guard: &Guard, answer: impl Future<Output = Result<Response>>) -> Response {
    let answer = AssertUnwindSafe(answer).catch_unwind().await;
    answer.unwrap_or_else(|_| Err(Refusal::unfinished())).unwrap_or_else(|refusal| guard.refuse(refusal))
}

fn wrong_method() -> Problem {
    let refusal = Code::InvalidRequest.because("This route takes other methods. The Allow header lists them.");
    Problem::with_status(refusal, StatusCode::METHOD_NOT_ALLOWED)
}

#[cfg(test)]
mod tests {
    use axum::body::{Body, to_bytes};
    use hyper::service::Service;
    use hyper_util::service::TowerToHyperService;

    use super::{output::Done, *};
    use crate::config::Config;

    #[tokio::test]
    async fn a_panic_in_a_handler_is_a_problem_document_and_the_next_request_is_served() {
        let folder = tempfile::tempdir().unwrap();
        let config = Config::parse("domain = \"agents.example.com\"\ndata_dir = \"data\"", folder.path()).unwrap();
        let panics = |_, _, ()| async { Option::<Done>::None.ok_or_else(|| panic!("staged")) };
        let routes = vec![
            route::get("/quick", "quick", "", "").to(panics),
            route::get("/slow", "slow", "", "").slow().to(panics),
            route::get("/well", "well", "", "").to(|_, _, ()| async { Ok(Done) }),
        ];
        let service = TowerToHyperService::new(serve(routes, &Guard::local(Gateway::open(config).await.unwrap())));
        let get = |path| service.call(Request::get(path).body(Body::empty()).unwrap());
        for path in ["/quick", "/slow"] {
            let body = to_bytes(get(path).await.unwrap().into_body(), 4096).await.unwrap();
            let problem: Problem = serde_json::from_slice(&body).unwrap();
            assert_eq!((problem.status, problem.code), (503, Code::Unavailable));
            assert_eq!(get("/well").await.unwrap().status(), 204);
        }
    }
}
