//! Every error leaves as a problem document (RFC 9457).

use std::time::Duration;

use axum::{
    http::{StatusCode, header::RETRY_AFTER},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::output;
use crate::model::{Code, Finding, MessageId, Refusal, Scope};

pub(super) const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// Always `about:blank`: `code` tells problems apart.
    pub r#type: String,
    pub title: String,
    pub status: u16,
    pub code: Code,
    /// What was wrong, and what the caller may do next.
    pub detail: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_seconds: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing_scope: Option<Scope>,
    /// The message that a used confirmation token sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_as: Option<MessageId>,
}

pub fn status_of(code: Code) -> StatusCode {
    match code {
        Code::InvalidRequest => StatusCode::BAD_REQUEST,
        Code::Unauthorized => StatusCode::UNAUTHORIZED,
        Code::Forbidden
        | Code::RecipientNotAllowed
        | Code::RecipientNotBound
        | Code::SendingDisabled
        | Code::TokenMismatch
        | Code::PreviewRequired => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::Conflict | Code::LeaseLost | Code::IdempotencyConflict | Code::AwaitingReply | Code::SessionClosed => {
            StatusCode::CONFLICT
        }
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::InvalidMessage | Code::SensitiveContent | Code::PolicyViolation => StatusCode::UNPROCESSABLE_ENTITY,
        Code::RateLimited | Code::BudgetExceeded => StatusCode::TOO_MANY_REQUESTS,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    }
}

impl Problem {
    pub(super) fn with_status(refusal: Refusal, status: StatusCode) -> Self {
        let Refusal { code, detail, retry_after, findings, missing_scope, sent_as } = refusal;
        let retry_after = retry_after.or(code.is_temporary().then_some(Duration::from_secs(1)));
        Self {
            r#type: "about:blank".into(),
            // RFC 9457 section 4.2.1: with that type, the title is the status phrase.
            title: status.canonical_reason().unwrap_or_default().into(),
            status: status.as_u16(),
            code,
            detail,
            findings,
            // Rounded up, so that whoever waits this long gets in.
            retry_after_seconds: retry_after.map(|wait| wait.as_secs() + u64::from(wait.subsec_nanos() > 0)),
            missing_scope,
            sent_as,
        }
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let status = status_of(refusal.code);
        Self::with_status(refusal, status)
    }
}

/// For clients of the API.
impl From<Problem> for Refusal {
    fn from(Problem { code, detail, findings, retry_after_seconds, missing_scope, sent_as, .. }: Problem) -> Self {
        Self {
            code,
            detail,
            retry_after: retry_after_seconds.map(Duration::from_secs),
            findings,
            missing_scope,
            sent_as,
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = output::response(status, MEDIA_TYPE, serde_json::to_vec(&self).unwrap_or_default());
        if let Some(seconds) = self.retry_after_seconds {
            response.headers_mut().insert(RETRY_AFTER, seconds.into());
        }
        response
    }
}
