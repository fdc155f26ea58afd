//! One conversation between an agent and the parties that it is bound to.

use serde::{Deserialize, Serialize};

use super::{Address, Binding, DAY, JobId, MessageId, Providers, SessionId, Time};

words! {
    SessionState {
        /// The agent may send once.
        Open = "open",
        AwaitingReply = "awaiting_reply",
        Closed = "closed",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: SessionId,
    pub agent: String,
    pub address: Address,
    pub external_id: Option<String>,
    pub context: serde_json::Value,
    pub bindings: Vec<Binding>,
    /// It has never had a binding, so its first send chooses one.
    pub binds_on_send: bool,
    pub turn: Turn,
    pub created_at: Time,
    pub last_mail_at: Time,
    /// When a `no_reply` job is due.
    pub wake_at: Time,
    /// The quiet time that the last ack asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wake_after_seconds: Option<u64>,
    /// Apart from the turn, so that closing and reopening cannot win one back.
    pub closed_at: Option<Time>,
    pub sends: u32,
    pub last_send: Option<MessageId>,
    /// A spam complaint came in, so an admin sees the next send first.
    pub review_next_send: bool,
    pub inbound: DayCount,
    pub reports: DayCount,
    pub jobs_made: u64,
    pub jobs_unfinished: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    Agent { given_by: Option<JobId> },
    Awaiting { from: Vec<Address> },
}

impl Session {
    pub fn state(&self) -> SessionState {
        match (self.closed_at, &self.turn) {
            (Some(_), _) => SessionState::Closed,
            (None, Turn::Agent { .. }) => SessionState::Open,
            (None, Turn::Awaiting { .. }) => SessionState::AwaitingReply,
        }
    }

    /// Whom it waits for. A closed session waits for nobody.
    pub fn awaited(&self) -> &[Address] {
        match (self.closed_at, &self.turn) {
            (None, Turn::Awaiting { from }) => from,
            _ => &[],
        }
    }

    pub fn may_write_to(&self, address: &Address, providers: &Providers) -> bool {
        self.bindings.iter().any(|binding| !binding.receive_only && binding.covers(address, providers))
    }
}

/// A count that starts again each UTC day.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DayCount(u64, u32);

impl DayCount {
    fn day(now: Time) -> u64 {
        now.seconds() / DAY.as_secs()
    }

    pub fn on(self, now: Time) -> u32 {
        if self.0 == Self::day(now) { self.1 } else { 0 }
    }

    pub fn add(&mut self, now: Time, count: usize) {
        *self = Self(Self::day(now), self.on(now).saturating_add(count.try_into().unwrap_or(u32::MAX)));
    }
}

/// What an agent has used of its daily budgets.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub agent: String,
    pub sends: DayCount,
    pub new_domains: DayCount,
    pub escalations: DayCount,
    pub inbox_sessions: DayCount,
    /// Of the audit entries for its previews and refusals.
    pub audit_bytes: DayCount,
}

words! {
    Relation {
        /// The live session has this binding.
        Bound = "bound",
        /// The session was the agent's last to await this address.
        WroteTo = "wrote_to",
        /// The session was the agent's first to write to this domain.
        Introduced = "introduced",
    }
}

/// Finds an agent's sessions by a domain or an address.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    pub agent: String,
    pub relation: Relation,
    pub party: String,
    pub session: SessionId,
}

impl Contact {
    pub fn of(session: &Session, relation: Relation, party: String) -> Self {
        Self { agent: session.agent.clone(), relation, party, session: session.id }
    }
}
