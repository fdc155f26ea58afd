//! Lets a request through to `/mcp` under the same tokens, rate and body limits as every route.

use axum::{extract::Request, http::header::EXPECT, response::Response};

use super::{
    Guard, Result,
    body::{Incoming, check_breadth},
};
use crate::{mcp, net::Pool};

pub async fn answer(request: Request, guard: &Guard, memory: &Pool) -> Result<Response> {
    let ((head, body), gateway) = (request.into_parts(), guard.gateway());
    let mut body = Incoming::new(body, head.headers.contains_key(EXPECT));
    let caller = guard.admit(&head.headers).await?;
    let bytes = body.read(mcp::MOST_REQUEST_BYTES, memory, &gateway.settings().config.limits).await?;
    check_breadth(&bytes)?;
    mcp::answer(gateway.clone(), caller, Request::from_parts(head, bytes.into())).await
}
