//! Turning a message from the submission port into the same draft that HTTP would give.

use bytes::Bytes;

use super::{Gateway, Result, Sent, order::Order, prepare, registry, sessions};
use crate::{
    config::Config,
    content,
    model::{Address, Caller, Code, Draft, Head, Mailbox, Scope, Session, SessionId, Time},
    policy::{access, inbound::Mailslot, outbound::Route},
    store::Records,
};

/// How many of the sessions bound to a recipient are searched for the vendor's Message-ID.
const MOST_SESSIONS_SEARCHED: usize = 100;

#[derive(Debug, Clone)]
pub struct Submission {
    pub mail_from: String,
    pub recipients: Vec<String>,
    pub raw: Bytes,
}

impl Gateway {
    pub async fn submit(&self, caller: &Caller, submission: Submission) -> Result<Sent> {
        let config = &self.settings().config;
        let mut order = Order::new(caller, Route::Direct, SessionId::fresh(), Draft::default());
        let head = content::head(&submission.raw);
        if let Err(refusal) = self.read(|records| fill(&mut order, &submission, &head, records, config)) {
            return Err(self.refuse(&order, refusal).await);
        }
        // The key is the agent's, since a retry from the plain address does not know its session.
        self.dispatch(order.with_key(caller.agent().unwrap_or_default(), head.message_id.as_deref())).await
    }
}

fn fill(order: &mut Order, submission: &Submission, head: &Head, records: &Records, config: &Config) -> Result<()> {
    let agent = access::agent(&order.caller, Scope::Send)?.to_owned();
    let invalid =
        |problem: &str| Code::InvalidMessage.because(format!("{problem}. Correct the message and send it again."));
    if let Some(limit) = &head.past_limit {
        return Err(invalid(limit));
    }
    let envelope = submission.recipients.iter().map(|recipient| recipient.parse::<Address>());
    let envelope = envelope.collect::<Result<Vec<_>, _>>().map_err(|_| invalid("A recipient is not an address"))?;

    // The sender selects the session, so the null sender of RFC 6409 section 3.2 is refused.
    let session = match Mailslot::of(&submission.mail_from, config) {
        Mailslot::Other(local) => {
            sessions::by_address(records, &local)?.filter(|session| session.agent == agent).map(|session| session.id)
        }
        Mailslot::Agent(name) if name == agent => {
            let known = order.caller.confined_to().or(threaded(records, &agent, head, &envelope, config)?);
            if known.is_none() {
                access::unconfined_agent(&order.caller, Scope::Sessions)?;
                order.opens = Some(sessions::fresh(&agent, Vec::new(), Time::now(), config));
            }
            known.or(order.opens.as_ref().map(|session| session.id))
        }
        _ => None,
    };
    let own = session.filter(|&id| access::reaches(&order.caller, &agent, id));
    order.session = own.ok_or_else(|| {
        Code::Forbidden
            .because(format!("MAIL FROM must be {agent}@{}, or the address of a session of yours.", config.domain))
    })?;

    let draft = content::draft_from(&submission.raw);
    order.draft = draft.map_err(|error| invalid(&format!("Something in it is not {}", error.expected())))?;
    let operators = Address::ours("operators".into(), &config.domain);
    if envelope.contains(&operators) {
        order.route = Route::Escalation;
        return if envelope.len() == 1 { Ok(()) } else { Err(invalid("An escalation has no other recipient")) };
    }
    let Draft { to, cc, bcc, .. } = &mut order.draft;
    let named: Vec<_> = to.iter().chain(&*cc).chain(&*bcc).filter_map(|text| text.parse::<Mailbox>().ok()).collect();
    bcc.extend(
        envelope.iter().filter(|&address| named.iter().all(|one| one.address != *address)).map(ToString::to_string),
    );
    order.envelope = Some(envelope);
    Ok(())
}

/// The agent's session that holds the message which this one answers.
fn threaded(
    records: &Records,
    agent: &str,
    head: &Head,
    recipients: &[Address],
    config: &Config,
) -> Result<Option<SessionId>> {
    let Some(answered) = head.in_reply_to.first() else { return Ok(None) };
    if let Some(ours) = registry::sent_as(records, answered)? {
        return Ok((records.must_get::<Session>(ours.session)?.agent == agent).then_some(ours.session));
    }
    let Some(recipient) = recipients.first() else { return Ok(None) };
    for session in registry::bound_to(records, agent, recipient, MOST_SESSIONS_SEARCHED, config)? {
        if prepare::named(records, session.id, answered)?.is_some() {
            return Ok(Some(session.id));
        }
    }
    Ok(None)
}
