//! The messages of a session, and their way out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Address, Authentication, BodyId, Envelope, Finding, Flag, JobId, Mailbox, MatchedBy, MessageId, SessionId, Time,
};

/// Where a message's bytes are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Body {
    pub id: BodyId,
    pub size: usize,
}

impl Body {
    /// About what keeping it takes: whole disk blocks, and one more for the records that go with it.
    pub fn stored_bytes(self) -> u64 {
        (self.size as u64).next_multiple_of(4096) + 4096
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub id: MessageId,
    pub session: SessionId,
    pub at: Time,
    /// The Message-ID header, without angle brackets.
    pub message_id: Option<String>,
    pub subject: String,
    /// The ids of its thread, oldest first.
    pub references: Vec<String>,
    /// Between the agent and the operators, so never threaded into mail to a vendor.
    pub internal: bool,
    pub body: Body,
    pub way: Way,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Way {
    Received(Received),
    Sent(Outgoing),
    /// A delivery report. Nobody vouches for its text, so only admins can read it.
    Report,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Received {
    pub from: Option<Mailbox>,
    pub recipient: String,
    pub envelope: Envelope,
    pub authentication: Authentication,
    pub matched_by: MatchedBy,
    /// An out-of-office or a receipt, which a follow-up does not answer by default.
    pub automatic: bool,
    /// What the gate knows about it; the flags about its text are found when it is read.
    pub flags: Vec<Flag>,
    /// The same for every copy to the same recipient.
    pub fingerprint: String,
    pub job: JobId,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outgoing {
    pub status: SendStatus,
    pub to: Vec<Mailbox>,
    pub recipients: Vec<Recipient>,
    pub findings: Vec<Finding>,
    pub credential: String,
    pub rationale: Option<String>,
    pub retry: Option<Retry>,
}

/// Lets a repeated request get the first answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retry {
    pub key: String,
    pub draft: String,
    pub answer: SendStatus,
}

words! {
    SendStatus {
        Queued = "queued",
        Held = "held",
        Denied = "denied",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Recipient {
    pub address: Address,
    pub status: DeliveryStatus,
}

words! {
    DeliveryStatus {
        Pending = "pending",
        /// The relay took it.
        Sent = "sent",
        /// The relay refused it, it expired, or a delivery report came back.
        Bounced = "bounced",
        /// A reviewer kept the message from leaving.
        Denied = "denied",
    }
}

impl Message {
    pub fn received(&self) -> Option<&Received> {
        if let Way::Received(received) = &self.way { Some(received) } else { None }
    }

    pub fn outgoing(&self) -> Option<&Outgoing> {
        if let Way::Sent(outgoing) = &self.way { Some(outgoing) } else { None }
    }

    pub fn outgoing_mut(&mut self) -> Option<&mut Outgoing> {
        if let Way::Sent(outgoing) = &mut self.way { Some(outgoing) } else { None }
    }
}

/// An entry of the outbox. It goes once the relay has taken the mail for everybody.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Delivery {
    /// The id of its message.
    pub id: MessageId,
    /// None for the gateway's own digest.
    pub session_id: Option<SessionId>,
    pub sender: Address,
    #[schemars(with = "serde_json::Value")]
    pub body: Body,
    pub pending: Vec<Address>,
    pub failed: Vec<Address>,
    pub attempts: u32,
    pub attempting: bool,
    pub queued_at: Time,
    /// The next attempt or, during one, when it counts as lost.
    pub due_at: Time,
    pub last_error: Option<String>,
}

words! {
    OutboxState {
        Pending = "pending",
        Failed = "failed",
    }
}

impl Delivery {
    pub fn state(&self) -> OutboxState {
        if self.pending.is_empty() { OutboxState::Failed } else { OutboxState::Pending }
    }
}

/// A draft that passed the gate and waits for its confirmation token.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preview {
    pub token_hash: String,
    pub caller: String,
    pub session: SessionId,
    /// The draft as JSON; gone once it is sent.
    pub draft: Option<Body>,
    pub sent_as: Option<MessageId>,
    pub expires_at: Time,
}
