//! Sizes, counts and times, each set above what real mail needs.

use std::time::Duration;

use serde::Deserialize;

use super::Span;
use crate::model::{DAY, MINUTE};

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub message_bytes: usize,
    pub recipients: usize,
    pub connections: usize,
    pub connections_per_client: usize,
    /// How long a mail client may stay silent (RFC 5321 section 4.5.3.2.7).
    pub idle: Span,
    /// Message bytes in memory at once, over all connections. Past it, senders wait.
    pub buffer_bytes: usize,
    /// Inbound messages that one session queues in a UTC day.
    pub inbound_per_session: u32,
    /// Held messages for postmaster, for each plain address and for each session.
    pub held_per_recipient: u64,
    pub held_bytes_per_recipient: u64,
    /// Of one session's previews that are neither applied nor expired.
    pub preview_bytes_per_session: u64,
    /// Of the audit entries for one agent's previews and refusals in a UTC day.
    pub audit_bytes_per_agent: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 25 << 20,
            recipients: 100,
            connections: 2000,
            connections_per_client: 50,
            idle: Span(5 * MINUTE),
            buffer_bytes: 256 << 20,
            inbound_per_session: 100,
            held_per_recipient: 1000,
            held_bytes_per_recipient: 256 << 20,
            preview_bytes_per_session: 256 << 20,
            audit_bytes_per_agent: 32 << 20,
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sessions {
    /// A session that is quiet for this long gets a `no_reply` job.
    pub no_reply_after: Span,
    /// A session closes after this long without mail.
    pub close_after: Span,
    /// Mail to a closed session is held for this long, and rejected afterwards.
    pub hold_after_close: Span,
}

impl Default for Sessions {
    fn default() -> Self {
        Self { no_reply_after: Span(7 * DAY), close_after: Span(90 * DAY), hold_after_close: Span(30 * DAY) }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Jobs {
    /// Deliveries of one job before it goes to the dead list.
    pub attempts: u32,
    /// The lease of a claim that asks for no other.
    pub lease: Span,
    /// The wait after a first nack. It doubles with each attempt, up to an hour.
    pub retry_after: Span,
}

impl Default for Jobs {
    fn default() -> Self {
        Self { attempts: 10, lease: Span(5 * MINUTE), retry_after: Span(Duration::from_secs(5)) }
    }
}

/// Held mail, unfinished jobs, pending deliveries and the audit log are never pruned.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    pub messages: Span,
    pub message_bytes: u64,
    pub rejected: Span,
    pub rejected_count: u64,
    pub rejected_bytes: u64,
    pub finished_jobs: Span,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            messages: Span(365 * DAY),
            message_bytes: 50 << 30,
            rejected: Span(30 * DAY),
            rejected_count: 100_000,
            rejected_bytes: 1 << 30,
            finished_jobs: Span(7 * DAY),
        }
    }
}
