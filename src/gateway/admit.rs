//! Carrying out the inbound gate's decision: a job, a bounce or a place in quarantine.

use bytes::Bytes;

use super::{Result, Tx, registry, sessions};
use crate::{
    model::{
        About, AuditEntry, Binding, Body, Case, DAY, Event, HOUR, Head, JobId, JobKind, MatchedBy, Message, MessageId,
        Quarantined, Reason, Received, Refusal, Session, SessionId, Turn, Verdict, Way,
    },
    policy::{
        inbound::{self, Admitted, Decision, Mailslot},
        reports,
    },
    store::Tally,
};

/// Anyone can send mail that is rejected, so only this much of it a day reaches the append-only log.
const STRANGER_ENTRIES_PER_DAY: u64 = 10_000;
/// Reports are unverified and use no budget, so the text of only this many a day is kept for a session.
const REPORTS_KEPT_PER_DAY: u32 = 20;
/// Enough to thread a follow-up.
const REFERENCES_KEPT: usize = 20;

/// A message whose bytes are stored when the first record needs them.
pub(super) struct Mail<'a> {
    head: &'a Head,
    raw: &'a Bytes,
    body: Option<Body>,
}

impl<'a> Mail<'a> {
    pub fn new(head: &'a Head, raw: &'a Bytes) -> Self {
        Self { head, raw, body: None }
    }

    fn keep(&mut self, tx: &mut Tx) -> Result<Body> {
        if let Some(body) = self.body {
            tx.share_body(body)?;
        }
        Ok(*self.body.get_or_insert_with(|| tx.put_body(self.raw)))
    }
}

fn message(id: MessageId, session: SessionId, head: &Head, case: &Case, body: Body, way: Way) -> Message {
    let ids = if head.references.is_empty() { &head.in_reply_to } else { &head.references };
    Message {
        id,
        session,
        at: case.received_at,
        message_id: head.message_id.clone(),
        subject: head.subject.clone(),
        references: ids.iter().skip(ids.len().saturating_sub(REFERENCES_KEPT)).cloned().collect(),
        internal: false,
        body,
        way,
    }
}

impl Tx<'_, '_> {
    /// Returns the session that the mail went to, or was meant for.
    pub(super) fn carry_out(
        &mut self,
        id: MessageId,
        decision: Decision,
        mail: &mut Mail,
        case: Case,
        mut session: Option<Session>,
    ) -> Result<Option<SessionId>> {
        let session_id = session.as_ref().map(|session| session.id);
        let entry =
            |event, reason: Reason| AuditEntry::of(event).session(session_id).message(id).outcome(reason.as_str());
        match decision {
            Decision::Defer(_) => return Ok(session_id),
            Decision::Queue(admitted) => {
                let body = mail.keep(self)?;
                let session = self.admit(id, admitted, mail.head, case, body, session)?;
                self.count_verdict(Verdict::Queue)?;
                return Ok(Some(session));
            }
            Decision::Accept(reason) => {
                if let (Reason::DeliveryReport, Some(session)) = (reason, &mut session) {
                    self.take_report(id, mail, &case, session)?;
                }
                self.log_stranger(entry(Event::MailAccepted, reason))?;
            }
            Decision::Hold(reason) => {
                if let (Reason::Complaint, Some(session)) = (reason, &mut session) {
                    session.review_next_send = true;
                    self.put(session)?;
                }
                let body = mail.keep(self)?;
                self.quarantine(id, Verdict::Hold, reason, mail.head, case, body)?;
                self.log(entry(Event::MailHeld, reason))?;
            }
            Decision::Reject(reason) => {
                let body = mail.keep(self)?;
                self.make_room_for_rejected(body.stored_bytes())?;
                self.quarantine(id, Verdict::Reject, reason, mail.head, case, body)?;
                self.log_stranger(entry(Event::MailRejected, reason))?;
            }
        }
        self.count_verdict(decision.verdict())?;
        Ok(session_id)
    }

    /// Queues mail that the table admitted, in the session that matched or in a new one at an open inbox.
    pub(super) fn admit(
        &mut self,
        id: MessageId,
        admitted: Admitted,
        head: &Head,
        case: Case,
        body: Body,
        session: Option<Session>,
    ) -> Result<SessionId> {
        let (session, matched_by) = if admitted.opens_session() {
            (Some(self.open_inbox_session(head, &case)?), Some(MatchedBy::Address))
        } else {
            (session, case.registry.session.as_ref().map(|snapshot| snapshot.matched_by))
        };
        let (mut session, matched_by) = session.zip(matched_by).ok_or_else(|| Refusal::not_found("session"))?;
        session.inbound.add(self.now, 1);
        self.queue_message(Arrival { id, admitted, head, case, body, matched_by }, &mut session)?;
        Ok(session.id)
    }

    pub(super) fn open_inbox_session(&mut self, head: &Head, case: &Case) -> Result<Session> {
        let (Mailslot::Agent(agent), Some(from)) = (Mailslot::of(&case.recipient, self.config), &head.from) else {
            return Err(Refusal::not_found("open inbox"));
        };
        let session = sessions::fresh(&agent, vec![Binding::only(&from.address)], self.now, self.config);
        // Claiming the job gives the first turn, as it does every later one.
        let session = Session { turn: Turn::Awaiting { from: Vec::new() }, ..session };
        self.open(&session, None)?;
        let mut usage = registry::usage(self, &agent)?;
        usage.inbox_sessions.add(self.now, 1);
        self.put(&usage)?;
        Ok(session)
    }

    /// Stores the message, its job and the session.
    pub(super) fn queue_message(&mut self, arrival: Arrival, session: &mut Session) -> Result<JobId> {
        let Arrival { id, admitted, head, case, body, matched_by } = arrival;
        let job = self.enqueue(session, admitted.kind(), About::Message(id))?;
        session.last_mail_at = self.now;
        self.put(session)?;

        let sender = head.from.as_ref().map(|from| &from.address);
        // An admin may release a colleague's answer to an escalation, which is as private as an operator's.
        let answers_escalation = case.registry.session.as_ref().is_some_and(|found| found.answers_escalation);
        let is_operator = sender.is_some_and(|sender| {
            (answers_escalation || self.config.operators.contains(sender))
                && !session.may_write_to(sender, &self.config.providers)
        });
        let mut message = message(id, session.id, head, &case, body, Way::Report);
        message.internal = is_operator || admitted.kind() == JobKind::OperatorReply;
        message.way = Way::Received(Received {
            from: head.from.clone(),
            fingerprint: registry::fingerprint(head, &case.recipient, self.config),
            recipient: case.recipient,
            envelope: case.envelope,
            authentication: case.authentication,
            matched_by,
            automatic: admitted.kind() == JobKind::AutoReply,
            flags: admitted.flag().into_iter().collect(),
            job,
        });
        self.insert(&message)?;
        let entry = AuditEntry::of(Event::MailQueued).session(session.id).message(id).outcome(admitted.kind().as_str());
        self.log(AuditEntry { job: Some(job), detail: sender.map(|sender| sender.domain().to_string()), ..entry })?;
        Ok(job)
    }

    pub(super) fn quarantine(
        &mut self,
        id: MessageId,
        verdict: Verdict,
        reason: Reason,
        head: &Head,
        case: Case,
        body: Body,
    ) -> Result<()> {
        let (from, subject, quota) = (head.from.clone(), head.subject.clone(), inbound::quota(&case, self.config));
        Ok(self.insert(&Quarantined { id, verdict, reason, from, subject, quota, case, body })?)
    }

    fn take_report(&mut self, id: MessageId, mail: &mut Mail, case: &Case, session: &mut Session) -> Result<()> {
        let report = mail.head.report.clone().unwrap_or_default();
        if let Some(mut send) = registry::reported_send(self, &report, session)? {
            let bounced = send.outgoing().map(|sent| reports::bounced(&report, &sent.recipients)).unwrap_or_default();
            for (recipient, status) in bounced {
                self.bounce(session, &mut send, recipient, status)?;
            }
            self.put(&send)?;
        }
        if session.reports.on(self.now) < REPORTS_KEPT_PER_DAY {
            session.reports.add(self.now, 1);
            let body = mail.keep(self)?;
            self.insert(&message(id, session.id, mail.head, case, body, Way::Report))?;
        }
        Ok(self.put(session)?)
    }

    fn count_verdict(&mut self, verdict: Verdict) -> Result<()> {
        Ok(self.records.add(&Tally::VerdictsInHour(self.now.floor(HOUR), verdict), 1)?)
    }

    fn log_stranger(&mut self, entry: AuditEntry) -> Result<()> {
        let today = Tally::StrangerEntries(self.now.floor(DAY));
        self.add(&today, 1)?;
        match self.count(&today)?.saturating_sub(STRANGER_ENTRIES_PER_DAY) {
            0 => self.log(entry),
            1 => self.log(AuditEntry::of(Event::MailUnlisted)),
            _ => Ok(()),
        }
    }
}

/// A message on its way into a session.
pub(super) struct Arrival<'a> {
    pub id: MessageId,
    pub admitted: Admitted,
    pub head: &'a Head,
    pub case: Case,
    pub body: Body,
    pub matched_by: MatchedBy,
}
