//! The review queue: held sends, which only an admin approves or denies.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Gateway, MessageView, Result, Sent, Tx, Window, invalid, off_thread};
use crate::{
    content,
    model::{
        About, Address, AuditContent, AuditEntry, Caller, Code, DeliveryStatus, Draft, Event, Finding, JobKind,
        Message, MessageId, Outgoing, Page, Paging, Refusal, SendStatus, Session, SessionId, Time,
    },
    policy::{access, draft::MOST_NOTE_BYTES, outbound},
    store::Records,
};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ReviewItem {
    pub id: MessageId,
    pub session_id: SessionId,
    pub agent: String,
    pub at: Time,
    pub subject: String,
    pub recipients: Vec<Address>,
    pub escalation: bool,
    /// A spam complaint came in for this session.
    pub after_complaint: bool,
    pub findings: Vec<Finding>,
    pub rationale: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ReviewDetail {
    #[serde(flatten)]
    pub item: ReviewItem,
    pub message: MessageView,
    /// Where the findings are in `message.text`.
    pub marks: Vec<Mark>,
    /// What also leaves but is not in `message.text`: both bodies of HTML mail, and a subject with findings.
    pub parts: Vec<MarkedPart>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct MarkedPart {
    /// As in a finding.
    pub location: String,
    pub text: String,
    pub marks: Vec<Mark>,
}

/// A range of UTF-8 bytes.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Mark {
    pub start: usize,
    pub end: usize,
    pub rule: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Note {
    /// Goes to the audit log and, with a denial, to the agent.
    pub note: String,
}

fn held(records: &Records, id: MessageId) -> Result<(Message, Outgoing, Session)> {
    let message: Message = records.get(id)?.ok_or_else(|| Refusal::not_found("held send"))?;
    let sent = message.outgoing().cloned().ok_or_else(|| Refusal::not_found("held send"))?;
    if sent.status != SendStatus::Held {
        return Err(Code::Conflict.because(format!("This send is already {}.", sent.status)));
    }
    let session = records.must_get(message.session)?;
    Ok((message, sent, session))
}

fn item(records: &Records, id: MessageId) -> Result<ReviewItem> {
    let (message, sent, session) = held(records, id)?;
    Ok(ReviewItem {
        id,
        session_id: session.id,
        agent: session.agent,
        at: message.at,
        subject: message.subject,
        recipients: sent.recipients.into_iter().map(|recipient| recipient.address).collect(),
        escalation: message.internal,
        after_complaint: session.review_next_send && !message.internal,
        findings: sent.findings,
        rationale: sent.rationale,
    })
}

impl Gateway {
    /// Oldest first.
    pub fn list_reviews(&self, caller: &Caller, paging: &Paging) -> Result<Page<ReviewItem>> {
        access::admin(caller)?;
        self.read(|records| {
            records.page(Message::IN_REVIEW.all(), paging, |_| true)?.try_map(|message| item(records, message.id))
        })
    }

    pub async fn get_review(&self, caller: &Caller, id: MessageId, window: Window) -> Result<ReviewDetail> {
        access::admin(caller)?;
        let item = self.read(|records| item(records, id))?;
        let message = self.get_message(caller, id, window).await?;
        let (settings, raw) = (self.settings(), self.message_source(caller, id)?);
        off_thread(move || {
            let marks_in = |text: &str| -> Vec<_> {
                let found = settings.sanitizer.marks(&item.agent, text).into_iter();
                found.map(|(range, rule)| Mark { start: range.start, end: range.end, rule }).collect()
            };
            let Draft { subject, text, html, .. } = content::draft_from(&raw).unwrap_or_default();
            let (subject, text) =
                (subject.filter(|subject| !marks_in(subject).is_empty()), html.as_ref().and(Some(text)));
            let parts =
                [("subject", subject), ("text", text), ("html", html)].into_iter().filter_map(|(location, text)| {
                    let text = content::strip_invisible(&text?).into_owned();
                    Some(MarkedPart { location: location.into(), marks: marks_in(&text), text })
                });
            let (parts, marks) = (parts.collect(), marks_in(&message.reading.text));
            Ok(ReviewDetail { item, message, marks, parts })
        })
        .await
    }

    pub async fn approve(&self, caller: &Caller, id: MessageId, note: Note) -> Result<Sent> {
        self.review(caller, id, note, SendStatus::Queued, |tx, message, sent, session, _| {
            let recipients: Vec<_> = sent.recipients.iter().map(|recipient| recipient.address.clone()).collect();
            outbound::approve(&recipients, message.internal, session, tx.config)?;
            if !message.internal {
                session.review_next_send = false;
                // The vendor's time to answer starts now, however long the review took.
                tx.start_waiting(session);
            }
            tx.post(session, message)
        })
        .await
    }

    pub async fn deny(&self, caller: &Caller, id: MessageId, note: Note) -> Result<Sent> {
        self.review(caller, id, note, SendStatus::Denied, move |tx, _, _, session, note| {
            tx.enqueue(session, JobKind::ReviewDenied, About::Denial { message: id, note }).map(drop)
        })
        .await
    }

    async fn review(
        &self,
        caller: &Caller,
        id: MessageId,
        Note { note }: Note,
        status: SendStatus,
        act: impl FnOnce(&mut Tx, &Message, &Outgoing, &mut Session, String) -> Result<()> + Send + 'static,
    ) -> Result<Sent> {
        access::admin(caller)?;
        if note.len() > MOST_NOTE_BYTES {
            return Err(invalid(format!("`note` is over {MOST_NOTE_BYTES} bytes.")));
        }
        let (approver, settings) = (caller.id.clone(), self.settings());
        self.write(move |tx| {
            let (mut message, sent, mut session) = held(tx, id)?;
            let content = AuditContent {
                recipients: sent
                    .recipients
                    .iter()
                    .map(|recipient| settings.scrub(&recipient.address.to_string()))
                    .collect(),
                subject: Some(settings.scrub(&message.subject)),
                rationale: sent.rationale.clone(),
                note: Some(settings.scrub(&note)),
                ..AuditContent::default()
            };
            act(tx, &message, &sent, &mut session, note)?;
            message.outgoing_mut().into_iter().for_each(|sent| sent.status = status);
            if status == SendStatus::Denied {
                for recipient in &sent.recipients {
                    message.mark(&recipient.address, DeliveryStatus::Denied);
                }
            }
            tx.put(&message)?;
            tx.put(&session)?;
            let event = if status == SendStatus::Queued { Event::Approval } else { Event::Denial };
            let entry = AuditEntry::of(event).by(&sent.credential).session(session.id).message(id);
            let message_id = message.message_id.clone();
            tx.log_with(
                AuditEntry { approver: Some(approver), message_id, findings: sent.findings, ..entry },
                content,
            )?;
            Ok(Sent::of(&message, status))
        })
        .await
    }
}
