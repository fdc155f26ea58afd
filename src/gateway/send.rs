//! Sending: one transaction records the message, binding, turn, audit entry and outbox entry.

use std::{sync::Arc, time::Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Gateway, Result, Tx,
    order::{Judged, Order},
    prepare::{Passage, Prepared},
};
use crate::{
    model::{
        Address, Caller, Contact, DeliveryStatus, Draft, Finding, Job, Message, MessageId, Outgoing, Recipient,
        Relation, Retry, SendStatus, Session, SessionId, Turn, Way,
    },
    policy::outbound::Route,
};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Sent {
    pub id: MessageId,
    pub session_id: SessionId,
    /// `queued`, or `held` for an admin's review. Either way the turn is over.
    pub status: SendStatus,
    /// The Message-ID header, without angle brackets.
    pub message_id: String,
    pub findings: Vec<Finding>,
}

impl Sent {
    pub(super) fn of(message: &Message, status: SendStatus) -> Self {
        Self {
            id: message.id,
            session_id: message.session,
            status,
            message_id: message.message_id.clone().unwrap_or_default(),
            findings: message.outgoing().map(|sent| sent.findings.clone()).unwrap_or_default(),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Escalation {
    pub subject: String,
    pub text: String,
}

impl Gateway {
    pub async fn send(
        &self,
        caller: &Caller,
        session: SessionId,
        draft: Draft,
        idempotency_key: Option<&str>,
    ) -> Result<Sent> {
        self.dispatch(Order::new(caller, Route::Direct, session, draft).with_key(session, idempotency_key)).await
    }

    /// Writes to the operators, without using the agent's turn.
    pub async fn escalate(
        &self,
        caller: &Caller,
        session: SessionId,
        request: Escalation,
        idempotency_key: Option<&str>,
    ) -> Result<Sent> {
        let draft = Draft { subject: Some(request.subject), text: request.text, ..Draft::default() };
        self.dispatch(Order::new(caller, Route::Escalation, session, draft).with_key(session, idempotency_key)).await
    }

    pub(super) async fn dispatch(&self, mut order: Order) -> Result<Sent> {
        let started = Instant::now();
        let (passage, order) = (self.prepare(&mut order).await, Arc::new(order));
        let sent = match passage {
            Ok(Passage::New(prepared)) => {
                let order = order.clone();
                self.write(move |tx| tx.record_send(&order, prepared)).await
            }
            Ok(Passage::Repeat(first)) => Ok(first),
            Err(refusal) => Err(refusal),
        };
        match sent {
            Ok(sent) => {
                self.0.metrics.sent(sent.status, started.elapsed());
                tracing::info!(status = sent.status.as_str(), id = %sent.id, session = %sent.session_id, "send");
                Ok(sent)
            }
            Err(refusal) => Err(self.refuse(&order, refusal).await),
        }
    }
}

impl Tx<'_, '_> {
    fn record_send(&mut self, order: &Order, prepared: Prepared) -> Result<Sent> {
        let Prepared { id, draft, references, recipients, raw, findings, entry, content, .. } = prepared;
        // Another request may have used the key or the token meanwhile.
        if let Some(first) = order.first_answer(self)? {
            return Ok(first);
        }
        if let Some(token_hash) = &order.preview {
            self.use_preview(token_hash, id)?;
        }
        let Judged { permit, mut session, mut usage, new_domains } =
            order.judge(self, &recipients.all, &findings, self.now, self.config)?;
        if order.opens.is_some() {
            self.open(&session, Some(order.caller.id.clone()))?;
        }
        if let Some(binding) = permit.binds {
            self.bind(&mut session, binding, &order.caller.id)?;
        }
        if order.route == Route::Escalation {
            usage.escalations.add(self.now, 1);
        } else {
            usage.sends.add(self.now, 1);
            usage.new_domains.add(self.now, new_domains.len());
            for domain in new_domains {
                self.insert(&Contact::of(&session, Relation::Introduced, domain))?;
            }
            self.end_turn(&mut session, id, &recipients.all)?;
        }
        self.put(&usage)?;

        let is_delivered = |address: &Address| order.envelope.as_ref().is_none_or(|only| only.contains(address));
        let pending = recipients.all.into_iter().filter(is_delivered);
        let message = Message {
            id,
            session: session.id,
            at: self.now,
            message_id: entry.message_id.clone(),
            subject: draft.subject.unwrap_or_default(),
            references,
            internal: order.route == Route::Escalation,
            body: self.put_body(&raw),
            way: Way::Sent(Outgoing {
                status: permit.status,
                to: recipients.to,
                recipients: pending.map(|address| Recipient { address, status: DeliveryStatus::Pending }).collect(),
                findings,
                credential: order.caller.id.clone(),
                rationale: content.rationale.clone(),
                retry: order.retry.clone().map(|(key, draft)| Retry { key, draft, answer: permit.status }),
            }),
        };
        self.insert(&message)?;
        if permit.status == SendStatus::Queued {
            self.post(&mut session, &message)?;
        }
        self.put(&session)?;
        self.log_with(entry.outcome(permit.status.as_str()), content)?;
        Ok(Sent::of(&message, permit.status))
    }

    fn end_turn(&mut self, session: &mut Session, answer: MessageId, recipients: &[Address]) -> Result<()> {
        let ended = std::mem::replace(&mut session.turn, Turn::Awaiting { from: recipients.to_vec() });
        if let Turn::Agent { given_by: Some(job) } = ended
            && let Some(job) = self.get::<Job>(job)?
        {
            self.put(&Job { answered_by: Some(answer), ..job })?;
        }
        session.sends += 1;
        self.start_waiting(session);
        self.note_awaited(session)
    }
}
