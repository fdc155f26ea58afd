//! One row of the table of routes. Its handler's types say how it is parsed, answered and described.

use std::sync::Arc;

use axum::{
    extract::Request,
    http::{Method, header::EXPECT},
    response::Response,
};
use futures_util::future::BoxFuture;
use tokio::{runtime::Handle, sync::Semaphore};

use super::{
    Guard, Result,
    body::Incoming,
    input::{self, Call, Input},
    openapi::{self, Operation},
    output::Output,
};
use crate::{
    config::Limits,
    gateway::Gateway,
    model::{Caller, Refusal},
    net::Pool,
};

/// Far fewer than the runtime's blocking threads, of which a slow handler may need a second.
const SLOW_AT_ONCE: usize = 32;

/// What the routes of one router share.
pub struct Capacity {
    pub memory: Pool,
    slow: Arc<Semaphore>,
}

impl Capacity {
    pub fn new(limits: &Limits) -> Self {
        Self { memory: Pool::for_drafts(limits), slow: Arc::new(Semaphore::new(SLOW_AT_ONCE)) }
    }
}

type Work = BoxFuture<'static, Result<Response>>;
/// Reads the request, and returns the work that answers it.
type Parse = Box<dyn for<'a> Fn(&'a mut Call, Gateway, Caller) -> BoxFuture<'a, Result<Work>> + Send + Sync>;

enum Handler {
    Open(Box<dyn Fn(Gateway) -> Work + Send + Sync>),
    Guarded { parse: Parse, query: Vec<String> },
}

/// A route that has no handler yet.
pub struct Heading {
    pub method: Method,
    pub path: &'static str,
    /// The OpenAPI `operationId`.
    pub name: &'static str,
    /// Who may call it, for the description only: the gateway decides.
    pub needs: &'static str,
    pub summary: &'static str,
    is_slow: bool,
}

pub struct Route {
    heading: Heading,
    pub describe: fn(&mut Operation),
    handler: Handler,
}

impl std::ops::Deref for Route {
    type Target = Heading;

    fn deref(&self) -> &Heading {
        &self.heading
    }
}

macro_rules! methods {
    ($($function:ident $method:ident),+) => {$(
        pub fn $function(path: &'static str, name: &'static str, needs: &'static str, summary: &'static str) -> Heading {
            Heading { method: Method::$method, path, name, needs, summary, is_slow: false }
        }
    )+};
}

methods!(get GET, post POST, patch PATCH, delete DELETE);

impl Heading {
    /// For a handler that scans much or takes many steps. It gets a thread, and finishes even if the client leaves.
    pub fn slow(self) -> Self {
        Self { is_slow: true, ..self }
    }

    pub fn to<I: Input, O: Output, F: Future<Output = Result<O>> + Send + 'static>(
        self,
        handler: impl Fn(Gateway, Caller, I) -> F + Copy + Send + Sync + 'static,
    ) -> Route {
        let parse: Parse = Box::new(move |call, gateway, caller| {
            Box::pin(async move {
                let input = I::take(call).await?;
                Ok(Box::pin(async move { handler(gateway, caller, input).await?.respond() }) as Work)
            })
        });
        let describe = |operation: &mut Operation| {
            I::describe(operation);
            O::describe(operation);
        };
        Route { heading: self, describe, handler: Handler::Guarded { parse, query: openapi::query_names(I::describe) } }
    }

    /// For a route that needs no token.
    pub fn open_to<O: Output, F: Future<Output = Result<O>> + Send + 'static>(
        self,
        handler: impl Fn(Gateway) -> F + Copy + Send + Sync + 'static,
    ) -> Route {
        let work = move |gateway| Box::pin(async move { handler(gateway).await?.respond() }) as Work;
        Route { heading: self, describe: O::describe, handler: Handler::Open(Box::new(work)) }
    }
}

impl Route {
    pub fn is_open(&self) -> bool {
        matches!(self.handler, Handler::Open(_))
    }

    pub async fn answer(&self, request: Request, guard: &Guard, capacity: &Capacity) -> Result<Response> {
        let gateway = guard.gateway().clone();
        let (parse, query) = match &self.handler {
            Handler::Open(work) => return work(gateway).await,
            Handler::Guarded { parse, query } => (parse, query),
        };
        let ((head, body), settings) = (request.into_parts(), gateway.settings());
        let body = Incoming::new(body, head.headers.contains_key(EXPECT));
        let caller = guard.admit(&head.headers).await?;
        let pairs = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        input::check_names(pairs.map(|(name, _)| name), query)?;

        // It lives to the end, with the memory that its body holds.
        let mut call = Call { head, body, memory: &capacity.memory, limits: &settings.config.limits };
        let work = parse(&mut call, gateway, caller).await?;
        if !self.is_slow {
            return work.await;
        }
        let turn = capacity.slow.clone().acquire_owned().await;
        let apart = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            Handle::current().block_on(work)
        });
        apart.await.map_err(|_| Refusal::unfinished())?
    }
}
