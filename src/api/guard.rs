//! Turns a request's headers into a caller who is within their rate, and a refusal into a response.

use std::{collections::HashMap, num::NonZeroU32, sync::Arc};

use axum::{
    http::{
        HeaderMap, HeaderValue,
        header::{AUTHORIZATION, WWW_AUTHENTICATE},
    },
    response::{IntoResponse, Response},
};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock};
use parking_lot::Mutex;

use super::{
    Problem, Result,
    oauth::{self, Resource, Verifier},
};
use crate::{
    gateway::Gateway,
    model::{Caller, Code, Refusal},
};

/// Clones share their token buckets and the issuer's keys.
#[derive(Clone)]
pub struct Guard {
    gateway: Gateway,
    /// None on the admin socket, which needs no token.
    resource: Option<Resource>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// One for each agent, not each token: an agent can mint tokens.
    buckets: Mutex<HashMap<String, Bucket>>,
    verifier: Verifier,
}

struct Bucket {
    rate: NonZeroU32,
    limiter: DefaultDirectRateLimiter,
}

impl Guard {
    pub fn new(gateway: Gateway) -> Self {
        Self { gateway, resource: Some(Resource::Api), shared: Arc::default() }
    }

    pub fn local(gateway: Gateway) -> Self {
        Self { resource: None, ..Self::new(gateway) }
    }

    /// The same guard in front of `/mcp`, which OAuth treats as a resource of its own.
    pub fn for_mcp(&self) -> Self {
        Self { resource: Some(Resource::Mcp), ..self.clone() }
    }

    pub fn takes_tokens(&self) -> bool {
        self.resource.is_some()
    }

    pub fn gateway(&self) -> &Gateway {
        &self.gateway
    }

    /// Authenticates the request, and counts it against its agent's rate.
    pub async fn admit(&self, headers: &HeaderMap) -> Result<Caller> {
        let Some(resource) = self.resource else { return Ok(Caller::local_admin()) };
        let (token, settings) = (bearer(headers)?, self.gateway.settings());
        let caller = match &settings.config.oauth {
            // Our own tokens have no dots.
            Some(oauth) if token.contains('.') => self.shared.verifier.caller(token, oauth, resource).await?,
            _ => self.gateway.authenticate(token)?,
        };
        if let Some((name, agent)) = caller.agent().and_then(|name| settings.config.agents.get_key_value(name)) {
            self.count(name, agent.requests_per_second)?;
        }
        Ok(caller)
    }

    fn count(&self, agent: &str, rate: NonZeroU32) -> Result<()> {
        let mut buckets = self.shared.buckets.lock();
        if buckets.get(agent).is_none_or(|bucket| bucket.rate != rate) {
            buckets.insert(agent.into(), Bucket { rate, limiter: RateLimiter::direct(Quota::per_second(rate)) });
        }
        let limiter = &buckets[agent].limiter;
        limiter.check().map_err(|early| Refusal {
            retry_after: Some(early.wait_time_from(limiter.clock().now())).filter(|wait| !wait.is_zero()),
            ..Code::RateLimited.because(format!("This agent is over {rate} requests a second. Wait, then try again."))
        })
    }

    /// The problem document, with a challenge if another token would help (RFC 6750 section 3).
    pub fn refuse(&self, refusal: Refusal) -> Response {
        let settings = self.gateway.settings();
        let refusal = settings.scrub_refusal(refusal);
        let oauth = settings.config.oauth.as_ref().zip(self.resource);
        let challenge = match (refusal.code, refusal.missing_scope) {
            (Code::Unauthorized, _) => {
                // RFC 6750 section 3.1: a request that showed no token gets no error code.
                let error = (refusal != no_token()).then_some("invalid_token");
                Some(oauth::challenge(oauth, error, None))
            }
            (_, Some(scope)) => Some(oauth::challenge(oauth, Some("insufficient_scope"), Some(scope))),
            _ => None,
        };
        let mut response = Problem::from(refusal).into_response();
        if let Some(challenge) = challenge.and_then(|text| HeaderValue::try_from(text).ok()) {
            response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
        }
        response
    }
}

fn no_token() -> Refusal {
    Code::Unauthorized.because("Send one header `Authorization: Bearer TOKEN`. `replygate token create` makes a token.")
}

fn bearer(headers: &HeaderMap) -> Result<&str> {
    let mut values = headers.get_all(AUTHORIZATION).iter();
    let only = values.next().filter(|_| values.next().is_none());
    match only.and_then(|value| value.to_str().ok()?.split_once(' ')) {
        // RFC 9110 section 11.1: a scheme's name is matched in any case.
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err(no_token()),
    }
}
