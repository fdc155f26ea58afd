//! Looking a message up in the session registry, for the inbound gate to decide on.

use data_encoding::BASE32_DNSSEC;

use super::{Result, sessions, thread};
use crate::{
    config::Config,
    model::{
        Address, Contact, Head, MatchedBy, Message, MessageId, Outgoing, Registry, Relation, Report, SendStatus,
        Session, SessionSnapshot, Time, Usage,
    },
    policy::{inbound::Mailslot, reports},
    store::{Lookup, Query, Records, key},
};

/// A thread is far shorter; a made-up one must not keep the writer busy.
const MOST_IDS_TRIED: usize = 64;
/// How far back in its session a delivery report's recipient is looked for, in messages.
const MOST_SENDS_TRIED: usize = 50;

/// The Message-ID header of mail that we send. It holds our id, so finding it again needs no index.
pub(super) fn header_id(id: MessageId, config: &Config) -> String {
    format!("{id}@{}", config.domain)
}

/// The message that we sent under this Message-ID.
pub(super) fn sent_as(records: &Records, header_id: &str) -> Result<Option<Message>> {
    let Some(id) = own_id(header_id) else { return Ok(None) };
    let is_it = |message: &Message| message.message_id.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(header_id));
    Ok(records.get::<Message>(id)?.filter(|message| message.outgoing().is_some() && is_it(message)))
}

/// The send that a delivery report is about: by its Message-ID, else by a recipient, else the session's latest.
pub(super) fn reported_send(records: &Records, report: &Report, session: &Session) -> Result<Option<Message>> {
    let named = report.original_message_id.as_ref().map(|id| sent_as(records, id)).transpose()?.flatten();
    if let Some(send) = named.filter(|send| send.session == session.id) {
        return Ok(Some(send));
    }
    let fits = |sent: &Outgoing| sent.status == SendStatus::Queued && reports::names_any(report, &sent.recipients);
    for message in thread::newest_first(records, session.id).take(MOST_SENDS_TRIED) {
        let message = message?;
        if message.outgoing().is_some_and(fits) {
            return Ok(Some(message));
        }
    }
    Ok(session.last_send.map(|id| records.get(id)).transpose()?.flatten())
}

fn own_id(header_id: &str) -> Option<MessageId> {
    header_id.split_once('@')?.0.to_ascii_lowercase().parse().ok()
}

/// What all copies of one message to one recipient have in common.
pub(super) fn fingerprint(head: &Head, recipient: &str, config: &Config) -> String {
    let local = match Mailslot::of(recipient, config) {
        Mailslot::Agent(local) | Mailslot::Other(local) => local,
        Mailslot::Postmaster | Mailslot::Foreign => recipient.to_lowercase(),
    };
    let hash = blake3::keyed_hash(&head.fingerprint, local.as_bytes());
    // The date goes first, so that today's mail shares a few pages of the index and does not dirty them all.
    BASE32_DNSSEC.encode(&[&head.date.unwrap_or(0).to_be_bytes()[3..], &hash.as_bytes()[..15]].concat())
}

pub(super) fn is_queued(records: &Records, fingerprint: &str) -> Result<bool> {
    Ok(records.first(Message::BY_FINGERPRINT.under(key![fingerprint]))?.is_some())
}

pub(super) fn usage(records: &Records, agent: &str) -> Result<Usage> {
    Ok(records.get(agent)?.unwrap_or_else(|| Usage { agent: agent.to_owned(), ..Usage::default() }))
}

/// The agent's live sessions with a binding that covers `party`, newest first for each binding.
pub(super) fn bound_to(
    records: &Records,
    agent: &str,
    party: &Address,
    most: usize,
    config: &Config,
) -> Result<Vec<Session>> {
    let mut found: Vec<Session> = Vec::new();
    let address = party.folded();
    for name in [address.as_str()].into_iter().chain(party.domain().and_parents()) {
        let query = Query::<Contact>::under(Contact::prefix(agent, Relation::Bound, name)).reversed();
        for contact in records.list(query, most)? {
            let session: Session = records.must_get(contact.session)?;
            let covers = session.bindings.iter().any(|binding| binding.covers(party, &config.providers));
            if covers && found.iter().all(|other| other.id != session.id) {
                found.push(session);
            }
        }
    }
    Ok(found)
}

/// The ids in the message that look like ours, the likeliest first.
fn thread_ids(head: &Head) -> impl Iterator<Item = &String> {
    let ids = head.in_reply_to.iter().chain(head.references.iter().rev());
    ids.filter(|id| own_id(id).is_some()).take(MOST_IDS_TRIED)
}

/// What [`look_up`] usually reads.
pub(super) fn lookups(head: &Head, recipients: &[String], config: &Config) -> Vec<Lookup> {
    let ids = thread_ids(head).filter_map(|id| own_id(id));
    let mut lookups: Vec<_> = ids.map(|id| Lookup::of::<Message>(&key![id])).collect();
    for recipient in recipients {
        lookups.push(Message::BY_FINGERPRINT.under(key![fingerprint(head, recipient, config)]).into());
        if let Mailslot::Other(local) = Mailslot::of(recipient, config) {
            lookups.push(Session::BY_ADDRESS.under(key![local]).into());
        }
    }
    lookups
}

/// Finds the session by the address, else by one of our ids, else by the sender's domain.
pub(super) fn look_up(
    records: &Records,
    head: &Head,
    recipient: &str,
    now: Time,
    config: &Config,
) -> Result<(Registry, Option<Session>)> {
    let mut ours: Vec<(&String, Message)> = Vec::new();
    for id in thread_ids(head) {
        if ours.iter().all(|(known, _)| *known != id) {
            ours.extend(sent_as(records, id)?.map(|message| (id, message)));
        }
    }

    let mut registry = Registry::default();
    let slot = Mailslot::of(recipient, config);
    // Such mail is for a new session. If it is held, a release must not put it in one that its domain happens to fit.
    let is_for_inbox = slot.open_inbox_for(head, config).is_some();
    let found = match slot {
        Mailslot::Other(local) => {
            sessions::by_address(records, &local)?.map(|session| (session, MatchedBy::Address, false))
        }
        Mailslot::Agent(agent) => {
            registry.inbox_sessions_today = usage(records, &agent)?.inbox_sessions.on(now);
            let threads = ours.iter().map(|(_, message)| records.must_get::<Session>(message.session));
            let mut threads = threads.filter(|session| session.as_ref().map_or(true, |session| session.agent == agent));
            match (threads.next().transpose()?, &head.from) {
                (Some(session), _) => Some((session, MatchedBy::Thread, false)),
                (None, Some(from)) if !is_for_inbox => {
                    let mut fitting = bound_to(records, &agent, &from.address, 2, config)?.into_iter();
                    fitting.next().map(|session| (session, MatchedBy::Domain, fitting.next().is_some()))
                }
                (None, _) => None,
            }
        }
        Mailslot::Postmaster | Mailslot::Foreign => None,
    };

    registry.duplicate = is_queued(records, &fingerprint(head, recipient, config))?;
    registry.session = found.as_ref().map(|(session, matched_by, has_rival)| {
        let thread = || ours.iter().filter(|(_, message)| message.session == session.id);
        SessionSnapshot {
            has_rival: *has_rival,
            thread_ids: thread().map(|(id, _)| (*id).clone()).collect(),
            answers_escalation: thread().any(|(_, message)| message.internal),
            ..snapshot(session, *matched_by, now)
        }
    });
    Ok((registry, found.map(|(session, ..)| session)))
}

pub(super) fn snapshot(session: &Session, matched_by: MatchedBy, now: Time) -> SessionSnapshot {
    SessionSnapshot {
        id: session.id,
        matched_by,
        has_rival: false,
        agent: session.agent.clone(),
        address: session.address.clone(),
        bindings: session.bindings.clone(),
        closed_at: session.closed_at,
        queued_today: session.inbound.on(now),
        thread_ids: Vec::new(),
        answers_escalation: false,
    }
}
