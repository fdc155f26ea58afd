//! The one error of the use cases: a stable code, and a sentence that says what the caller may do next.

use std::time::Duration;

use super::{Finding, MessageId, Scope};

words! {
    Code {
        Unauthorized = "unauthorized",
        Forbidden = "forbidden",
        NotFound = "not_found",
        InvalidRequest = "invalid_request",
        Conflict = "conflict",
        TooLarge = "too_large",
        RateLimited = "rate_limited",
        LeaseLost = "lease_lost",
        SendingDisabled = "sending_disabled",
        PreviewRequired = "preview_required",
        TokenMismatch = "token_mismatch",
        IdempotencyConflict = "idempotency_conflict",
        InvalidMessage = "invalid_message",
        RecipientNotAllowed = "recipient_not_allowed",
        RecipientNotBound = "recipient_not_bound",
        AwaitingReply = "awaiting_reply",
        SessionClosed = "session_closed",
        BudgetExceeded = "budget_exceeded",
        SensitiveContent = "sensitive_content",
        PolicyViolation = "policy_violation",
        Unavailable = "unavailable",
    }
}

impl Code {
    /// Whether the very same request may succeed shortly.
    pub fn is_temporary(self) -> bool {
        matches!(self, Self::Unavailable | Self::RateLimited)
    }

    pub fn because(self, detail: impl Into<String>) -> Refusal {
        Refusal {
            code: self,
            detail: detail.into(),
            retry_after: None,
            findings: Vec::new(),
            missing_scope: None,
            sent_as: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{code}: {detail}")]
pub struct Refusal {
    pub code: Code,
    pub detail: String,
    pub retry_after: Option<Duration>,
    pub findings: Vec<Finding>,
    pub missing_scope: Option<Scope>,
    /// The message that a used confirmation token sent.
    pub sent_as: Option<MessageId>,
}

impl Refusal {
    /// The same for what does not exist and what is another agent's.
    pub fn not_found(what: &str) -> Self {
        Code::NotFound.because(format!("There is no such {what}. Check the id."))
    }

    /// After a panic, whose cause is already in the log.
    pub fn unfinished() -> Self {
        Code::Unavailable
            .because("The request could not be finished. Try it again, and tell an operator if this repeats.")
    }
}
