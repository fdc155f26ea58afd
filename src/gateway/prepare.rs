//! From a draft to the bytes that would leave: thread, validate, sanitize and compose. Nothing here changes the store.

use bytes::Bytes;

use super::{Gateway, Result, Sent, order::Order, preview, registry, thread};
use crate::{
    config::Config,
    content::{self, Letter},
    model::{
        AuditContent, AuditEntry, Code, Draft, Event, Finding, Mailbox, Message, MessageId, SendStatus, Session,
        SessionId, Time, Way,
    },
    policy::{
        access,
        draft::{self, Recipients},
        outbound::{self, Route},
    },
    sanitize::Checked,
    store::Records,
};

pub(super) enum Passage<T> {
    New(T),
    /// A retry, with its first answer.
    Repeat(Sent),
}

struct Found {
    session: Session,
    references: Vec<String>,
    recipients: Recipients,
}

/// What would leave, if the outbound table lets it.
pub(super) struct Prepared {
    pub id: MessageId,
    pub from: Mailbox,
    /// After redaction, and with its footer.
    pub draft: Draft,
    pub references: Vec<String>,
    pub recipients: Recipients,
    pub raw: Bytes,
    pub findings: Vec<Finding>,
    pub entry: AuditEntry,
    pub content: AuditContent,
}

/// Whether mail to a vendor may thread under `message`. An operator's words never reach one.
fn is_answerable(message: &Message) -> bool {
    !message.internal
        && match &message.way {
            Way::Received(_) => true,
            Way::Sent(sent) => sent.status == SendStatus::Queued,
            Way::Report => false,
        }
}

/// The message of the session with this id or Message-ID.
pub(super) fn named(records: &Records, session: SessionId, name: &str) -> Result<Option<Message>> {
    let name = name.trim().trim_matches(['<', '>']);
    if let Ok(id) = name.parse::<MessageId>() {
        return Ok(records.get::<Message>(id)?.filter(|message| message.session == session));
    }
    let is_it = |message: &Result<Message>| {
        message.as_ref().map_or(true, |message| message.message_id.as_deref() == Some(name))
    };
    thread::newest_first(records, session).take(1000).find(is_it).transpose()
}

/// Finds the message that the draft follows up, and fills in what the draft leaves out.
fn follow_up(records: &Records, order: &mut Order) -> Result<Option<Message>> {
    let (draft, is_submitted) = (&mut order.draft, order.envelope.is_some());
    let chosen = draft.in_reply_to.as_ref().map(|name| named(records, order.session, name)).transpose()?;
    let parent = match chosen.map(|found| found.filter(is_answerable)) {
        Some(Some(parent)) => Some(parent),
        // A mail program sets In-Reply-To by itself, so there a stray one is no mistake.
        Some(None) if !is_submitted => {
            return Err(Code::InvalidMessage
                .because("`in_reply_to` names no message between this session and its vendor. Leave it out."));
        }
        // Its preview found nothing to follow up, and mail that came since must not add a recipient.
        None if order.route == Route::Apply => None,
        _ => {
            let is_default =
                |message: &Message| is_answerable(message) && !message.received().is_some_and(|mail| mail.automatic);
            thread::newest_first(records, order.session)
                .find(|message| message.as_ref().map_or(true, is_default))
                .transpose()?
        }
    };
    let Some(parent) = parent else { return Ok(None) };
    draft.in_reply_to = Some(parent.id.to_string());
    if draft.to.is_empty() && !is_submitted {
        draft.to = match &parent.way {
            Way::Received(received) => received.from.iter().map(|from| from.address.to_string()).collect(),
            Way::Sent(sent) => sent.to.iter().map(ToString::to_string).collect(),
            Way::Report => Vec::new(),
        };
    }
    draft.subject.get_or_insert_with(|| content::reply_subject(&parent.subject));
    Ok(Some(parent))
}

/// The steps that need the store, on one view of it.
fn look_up(records: &Records, order: &mut Order, config: &Config) -> Result<Passage<Found>> {
    let session = order.load_session(records)?;
    if let Some(first) = order.first_answer(records)? {
        return Ok(Passage::Repeat(first));
    }
    // Or the loser of a race on one token could hear only that it is not its turn.
    order.preview.as_ref().map(|token_hash| preview::usable(records, token_hash, Time::now())).transpose()?;
    let parent = if order.route == Route::Escalation {
        let to = config.operators.iter().map(ToString::to_string).collect();
        order.draft = Draft { to, cc: Vec::new(), bcc: Vec::new(), ..std::mem::take(&mut order.draft) };
        None
    } else {
        follow_up(records, order)?
    };
    let recipients = draft::validate(&order.draft, &config.limits)?;
    // The verdict that counts comes in the transaction. This one spares the extractors and the classifier.
    if !order.draft.attachments.is_empty() || config.sanitizer.classifier.is_some() {
        order.judge(records, &recipients.all, &[], Time::now(), config)?;
    }
    let references = parent.into_iter().flat_map(|parent| parent.references.into_iter().chain(parent.message_id));
    Ok(Passage::New(Found { session, references: references.collect(), recipients }))
}

impl Gateway {
    /// Leaves `order` with its draft filled in, for the audit log or a later apply.
    pub(super) async fn prepare(&self, order: &mut Order) -> Result<Passage<Prepared>> {
        let settings = self.settings();
        let config = &settings.config;
        let agent = outbound::authorize(&order.caller, order.route, config)?;
        access::not_confined_elsewhere(&order.caller, order.session)?;
        let Found { session, references, mut recipients } =
            match self.read(|records| look_up(records, order, config))? {
                Passage::New(found) => found,
                Passage::Repeat(first) => return Ok(Passage::Repeat(first)),
            };

        let quoted = || self.vendors_words(session.id);
        let Checked { mut draft, findings, modified } =
            settings.sanitizer.check(Some(&session.agent), order.draft.clone(), &quoted).await;
        if modified {
            recipients = draft::validate(&draft, &config.limits)?;
        }

        let id = MessageId::fresh();
        let message_id = registry::header_id(id, config);
        let event = match order.route {
            Route::Direct => Event::Send,
            Route::Preview => Event::Preview,
            Route::Apply => Event::Apply,
            Route::Escalation => Event::Escalation,
        };
        let (entry, content) = order.audit(event, &draft, &settings);
        let mut entry = AuditEntry { findings: findings.clone(), modified: Some(modified), ..entry };
        if order.route != Route::Preview {
            (entry.message, entry.message_id) = (Some(id), Some(message_id.clone()));
        }

        if order.route == Route::Escalation {
            content::add_footer(&mut draft, &escalation_footer(&session));
        } else if let Some(footer) = &agent.footer {
            content::add_footer(&mut draft, footer);
        }
        let from = Mailbox { name: agent.display_name.clone(), address: session.address };
        let raw = Bytes::from(content::compose(&Letter {
            from: &from,
            to: &recipients.to,
            cc: &recipients.cc,
            draft: &draft,
            message_id: &message_id,
            references: &references,
            date: Time::now(),
            auto_submitted: agent.auto_submitted,
        }));
        draft::size(raw.len(), &config.limits)?;
        Ok(Passage::New(Prepared { id, from, draft, references, recipients, raw, findings, entry, content }))
    }
}

fn escalation_footer(session: &Session) -> String {
    format!(
        "The agent {} wrote this in session {}. It may repeat what outsiders told it.\nReply to this mail to answer the agent.",
        session.agent, session.id
    )
}
