//! Taking mail from the outbox to the relay. Each attempt is recorded first, so a crash means a duplicate, not a loss.

use std::time::Duration;

use super::{Gateway, Result, Tx};
use crate::{
    model::{
        Address, AuditContent, AuditEntry, Body, Delivery, DeliveryStatus, Event, HOUR, Message, MessageId, OutboxState,
    },
    policy::timing,
    store::{Records, Signal, key},
};

/// Short, and renewed while an attempt runs, so that mail leaves soon after a crash.
const LEASE: Duration = Duration::from_secs(15);
/// While the relay is away there is no sender to annoy, so we look again soon.
const RECONNECT: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// Of the relay's words, which are kept with the delivery.
const PROBLEM_CHARS: usize = 500;
/// RFC 3463: delivery time expired.
const EXPIRED: &str = "4.4.7";

/// A delivery that this process has leased.
pub struct Parcel {
    pub id: MessageId,
    pub sender: Address,
    pub recipients: Vec<Address>,
    body: Body,
    attempt: u32,
    gateway: Gateway,
}

impl Drop for Parcel {
    fn drop(&mut self) {
        self.gateway.0.in_flight.lock().remove(&self.id);
    }
}

/// What the relay said for one recipient.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Attempt {
    Sent,
    Deferred(String),
    Refused { status: Option<String>, reply: String },
    Unreachable(String),
}

impl Attempt {
    fn word(&self) -> &'static str {
        match self {
            Self::Sent => "sent",
            Self::Deferred(_) => "deferred",
            Self::Refused { .. } => "refused",
            Self::Unreachable(_) => "unreachable",
        }
    }

    fn problem(&self) -> Option<&str> {
        match self {
            Self::Sent => None,
            Self::Deferred(reply) | Self::Refused { reply, .. } | Self::Unreachable(reply) => Some(reply),
        }
    }
}

impl Gateway {
    /// Waits until deliveries are due, and leases up to `most`. Empty only at shutdown.
    pub async fn next_deliveries(&self, most: usize) -> Result<Vec<Parcel>> {
        while !self.0.stopping.is_cancelled() {
            let next_due = |records: &Records| Ok(self.waiting(records, 1)?.pop().map(|delivery| delivery.due_at));
            if !self.until_due(Signal::Outbox, None, next_due).await? {
                continue;
            }
            let gateway = self.clone();
            let parcels = self.write(move |tx| gateway.lease_deliveries(tx, most)).await?;
            if !parcels.is_empty() {
                return Ok(parcels);
            }
        }
        Ok(Vec::new())
    }

    fn waiting(&self, records: &Records, most: usize) -> Result<Vec<Delivery>> {
        let pending = records.each(Delivery::BY_STATE.under(key![OutboxState::Pending.as_str()]));
        let is_idle = |delivery: &Delivery| !self.0.in_flight.lock().contains(&delivery.id);
        Ok(pending.filter(|found| found.as_ref().map_or(true, is_idle)).take(most).collect::<Result<_, _>>()?)
    }

    fn lease_deliveries(&self, tx: &mut Tx, most: usize) -> Result<Vec<Parcel>> {
        let (now, mut parcels) = (tx.now, Vec::new());
        for delivery in self.waiting(tx, most)?.into_iter().filter(|delivery| delivery.due_at <= now) {
            let delivery =
                Delivery { attempts: delivery.attempts + 1, due_at: now + LEASE, attempting: true, ..delivery };
            tx.put(&delivery)?;
            let Delivery { id, sender, pending: recipients, body, attempts: attempt, .. } = delivery;
            self.0.in_flight.lock().insert(id);
            parcels.push(Parcel { id, sender, recipients, body, attempt, gateway: self.clone() });
        }
        Ok(parcels)
    }

    /// Signs the message, has `attempt` offer it to the relay, and records its answer for each recipient.
    pub async fn deliver(&self, parcel: Parcel, attempt: impl AsyncFnOnce(&Parcel, &[u8]) -> Vec<Attempt>) {
        let (id, number, settings) = (parcel.id, parcel.attempt, self.settings());
        // If it cannot be read, the lease runs out and it is tried again.
        let Ok(raw) = self.read(|records| Ok(records.body(parcel.body)?)) else { return };
        let results = match settings.signer.as_ref().map(|signer| signer.sign(&raw)).transpose() {
            Ok(signature) => {
                let signed = [signature.unwrap_or_default().as_bytes(), &raw].concat();
                tokio::select! {
                    results = attempt(&parcel, &signed) => results,
                    never = self.keep_leased(id, number) => never,
                }
            }
            Err(error) => vec![Attempt::Deferred(format!("cannot sign: {error}")); parcel.recipients.len()],
        };
        for result in &results {
            self.0.metrics.delivered(result.word());
        }
        // Cut after it is scrubbed, since half a secret would not be found.
        let problem: Option<String> = results
            .iter()
            .find_map(Attempt::problem)
            .map(|text| settings.scrub(&text.replace(char::is_control, " ")).chars().take(PROBLEM_CHARS).collect());
        tracing::info!(%id, attempt = number, result = results.first().map(Attempt::word), problem, "delivery");

        let results: Vec<_> = parcel.recipients.iter().cloned().zip(results).collect();
        // Giving up here would send the mail again, so wait for the store to come back.
        loop {
            let (results, problem, settings) = (results.clone(), problem.clone(), settings.clone());
            let record =
                self.write(move |tx| tx.record_attempt(id, number, results, problem, |text| settings.scrub(text)));
            if record.await.is_ok() || self.0.stopping.is_cancelled() {
                return;
            }
            tokio::time::sleep(RECONNECT.0).await;
        }
    }

    async fn keep_leased<T>(&self, id: MessageId, attempt: u32) -> T {
        loop {
            tokio::time::sleep(LEASE / 3).await;
            let renew = self.write(move |tx| match tx.get::<Delivery>(id)?.filter(|found| found.attempts == attempt) {
                Some(delivery) => Ok(tx.records.put(&Delivery { due_at: tx.now + LEASE, ..delivery })?),
                None => Ok(()),
            });
            _ = renew.await;
        }
    }
}

impl Tx<'_, '_> {
    fn record_attempt(
        &mut self,
        id: MessageId,
        number: u32,
        results: Vec<(Address, Attempt)>,
        problem: Option<String>,
        scrub: impl Fn(&str) -> String,
    ) -> Result<()> {
        let Some(mut delivery) = self.get::<Delivery>(id)? else { return Ok(()) };
        let mut message = self.get::<Message>(id)?;
        let relay = self.config.relay.as_ref();
        let is_expired = relay.is_some_and(|relay| self.now.since(delivery.queued_at) >= relay.give_up_after.0);
        let mut wait = timing::back_off(RECONNECT.0, number, RECONNECT.1);
        for (address, result) in results {
            if !delivery.pending.contains(&address) {
                continue;
            }
            let outcome = result.word();
            let (outcome, bounce) = match result {
                Attempt::Sent => (outcome, None),
                Attempt::Refused { status, .. } => (outcome, Some(status)),
                _ if is_expired => ("expired", Some(Some(EXPIRED.into()))),
                Attempt::Deferred(_) => {
                    wait = relay.map_or(wait, |relay| timing::back_off(relay.retry_after.0, number, HOUR));
                    continue;
                }
                Attempt::Unreachable(_) => continue,
            };
            delivery.pending.retain(|other| *other != address);
            let entry = AuditEntry::of(Event::Delivery).session(delivery.session_id).message(id).outcome(outcome);
            let entry =
                AuditEntry { message_id: message.as_ref().and_then(|message| message.message_id.clone()), ..entry };
            self.log_with(
                entry,
                AuditContent { recipients: vec![scrub(&address.to_string())], ..AuditContent::default() },
            )?;
            delivery.failed.extend(bounce.is_some().then(|| address.clone()));
            match (&mut message, bounce) {
                (Some(message), Some(status)) => {
                    let mut session = self.must_get(message.session)?;
                    self.bounce(&mut session, message, address, status)?;
                    self.put(&session)?;
                }
                // A quick delivery report can overtake this record.
                (Some(message), None) if !message.has_bounced(&address) => {
                    message.mark(&address, DeliveryStatus::Sent);
                }
                _ => {}
            }
        }
        message.map(|message| self.put(&message)).transpose()?;
        if delivery.pending.is_empty() && delivery.failed.is_empty() {
            return self.forget_delivery(&delivery);
        }
        if delivery.attempts == number {
            (delivery.due_at, delivery.attempting) = (self.now + wait, false);
            delivery.last_error = problem.or(delivery.last_error);
            self.raise(&Signal::Outbox);
        }
        Ok(self.put(&delivery)?)
    }
}

impl Message {
    fn has_bounced(&self, address: &Address) -> bool {
        let mut recipients = self.outgoing().into_iter().flat_map(|sent| &sent.recipients);
        recipients.any(|recipient| recipient.address == *address && recipient.status == DeliveryStatus::Bounced)
    }
}
