//! Opening, listing, closing and binding sessions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Gateway, Result, Tx, invalid};
use crate::{
    config::Config,
    model::{
        Address, AuditContent, AuditEntry, Binding, Caller, Contact, DayCount, Event, Page, Paging, Party, Refusal,
        Relation, Scope, Session, SessionId, SessionState, Time, Turn, random_text,
    },
    policy::{access, outbound, timing},
    store::{Query, Records, key},
};

const MOST_BINDINGS: usize = 100;
const MOST_CONTEXT_BYTES: usize = 64 << 10;
const MOST_EXTERNAL_ID_BYTES: usize = 256;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OpenSession {
    /// Domains or addresses that may take part. With none, the first send binds its recipient's domain.
    pub bind: Vec<Party>,
    /// Any JSON up to 64 KiB. It comes back with each job, and never leaves in mail.
    pub context: Option<Value>,
    /// Your own name for the session. Opening it again returns the same session.
    pub external_id: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UpdateSession {
    pub context: Value,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bind {
    /// A domain or an address.
    pub party: Party,
    #[serde(default)]
    pub receive_only: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct SessionFilter {
    pub state: Option<SessionState>,
    pub external_id: Option<String>,
    pub agent: Option<String>,
    /// Only sessions with a binding that contains this text.
    pub bind: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SessionView {
    pub id: SessionId,
    pub agent: String,
    pub address: Address,
    pub bind: Vec<Party>,
    /// Those of `bind` that the agent cannot write to.
    pub receive_only: Vec<Party>,
    pub state: SessionState,
    pub context: Value,
    pub external_id: Option<String>,
    pub sends: u32,
    pub created_at: Time,
    pub last_mail_at: Time,
}

impl From<Session> for SessionView {
    fn from(session: Session) -> Self {
        let state = session.state();
        let Session { id, agent, address, bindings, context, external_id, sends, created_at, last_mail_at, .. } =
            session;
        let receive_only = bindings.iter().filter(|one| one.receive_only).map(|one| one.party.clone()).collect();
        let bind = bindings.into_iter().map(|binding| binding.party).collect();
        Self { id, agent, address, bind, receive_only, state, context, external_id, sends, created_at, last_mail_at }
    }
}

/// A session that is not stored yet.
pub(super) fn fresh(agent: &str, bindings: Vec<Binding>, now: Time, config: &Config) -> Session {
    Session {
        id: SessionId::fresh(),
        agent: agent.to_owned(),
        address: Address::ours(format!("{agent}{}{}", config.separator, random_text::<16>()), &config.domain),
        external_id: None,
        context: json!({}),
        binds_on_send: bindings.is_empty(),
        bindings,
        turn: Turn::Agent { given_by: None },
        created_at: now,
        last_mail_at: now,
        wake_at: now + config.sessions.no_reply_after.0.min(config.sessions.close_after.0),
        wake_after_seconds: None,
        closed_at: None,
        sends: 0,
        last_send: None,
        review_next_send: false,
        inbound: DayCount::default(),
        reports: DayCount::default(),
        jobs_made: 0,
        jobs_unfinished: 0,
    }
}

pub(super) fn load(records: &Records, caller: &Caller, id: SessionId) -> Result<Session> {
    let found = records.get::<Session>(id)?.filter(|session| access::reaches(caller, &session.agent, id));
    found.ok_or_else(|| Refusal::not_found("session"))
}

pub(super) fn by_address(records: &Records, local: &str) -> Result<Option<Session>> {
    Ok(records.first(Session::BY_ADDRESS.under(key![local]))?)
}

/// One of `addresses` that another session of the same agent awaits a reply from.
pub(super) fn awaited_elsewhere<'a>(
    records: &Records,
    session: &Session,
    addresses: &'a [Address],
) -> Result<Option<&'a Address>> {
    for address in addresses {
        let last = records.get::<Contact>(Contact::prefix(&session.agent, Relation::WroteTo, &address.folded()))?;
        if let Some(other) = last.filter(|last| last.session != session.id)
            && records.must_get::<Session>(other.session)?.awaited().contains(address)
        {
            return Ok(Some(address));
        }
    }
    Ok(None)
}

fn check_context(context: &Value) -> Result<()> {
    if context.to_string().len() > MOST_CONTEXT_BYTES {
        return Err(invalid(format!(
            "`context` is over {MOST_CONTEXT_BYTES} bytes. Keep a reference to your own store in it."
        )));
    }
    Ok(())
}

fn check_bindings(count: usize) -> Result<()> {
    if count > MOST_BINDINGS {
        Err(invalid(format!("A session has at most {MOST_BINDINGS} bindings.")))
    } else {
        Ok(())
    }
}

impl Gateway {
    /// True with a new session; false with the one that already has this `external_id`.
    pub async fn open_session(&self, caller: &Caller, request: OpenSession) -> Result<(SessionView, bool)> {
        let agent = access::unconfined_agent(caller, Scope::Sessions)?;
        let config = &self.settings().config;
        check_bindings(request.bind.len())?;
        request.context.iter().try_for_each(check_context)?;
        if request.external_id.as_ref().is_some_and(|id| !(1..=MOST_EXTERNAL_ID_BYTES).contains(&id.len())) {
            return Err(invalid(format!("`external_id` must have 1 to {MOST_EXTERNAL_ID_BYTES} bytes.")));
        }
        let mut bindings = Vec::new();
        for party in request.bind {
            let binding = Binding::new(party, &config.providers).map_err(invalid)?;
            if !bindings.contains(&binding) {
                bindings.push(binding);
            }
        }
        let mut session = Session { external_id: request.external_id, ..fresh(agent, bindings, Time::now(), config) };
        session.context = request.context.unwrap_or(session.context);
        let by = caller.id.clone();
        let open = self.write(move |tx| {
            let known = session.external_id.as_ref().map(|id| Session::BY_EXTERNAL_ID.under(key![session.agent, id]));
            if let Some(known) = known.map(|query| tx.first(query)).transpose()?.flatten() {
                return Ok((known, false));
            }
            tx.open(&session, Some(by))?;
            Ok((session, true))
        });
        let (session, is_new) = open.await?;
        self.0.addresses.remember(&session.address, &session.agent);
        Ok((session.into(), is_new))
    }

    /// Newest first.
    pub fn list_sessions(&self, caller: &Caller, filter: &SessionFilter, paging: &Paging) -> Result<Page<SessionView>> {
        access::see_sessions(caller)?;
        let agent = caller.agent().or(filter.agent.as_deref());
        let query = match (caller.confined_to(), agent, &filter.external_id, filter.state) {
            (Some(own), ..) => Query::under(key![own]),
            (_, Some(agent), Some(external_id), _) => Session::BY_EXTERNAL_ID.under(key![agent, external_id]),
            (.., Some(state)) => Session::BY_STATE.under(key![state.as_str()]),
            (_, Some(agent), ..) => Session::BY_AGENT.under(key![agent]),
            _ => Query::all(),
        };
        let party = filter.bind.as_ref().map(|text| text.trim().to_lowercase());
        let wanted = |session: &Session| {
            access::reaches(caller, &session.agent, session.id)
                && filter.agent.as_ref().is_none_or(|agent| *agent == session.agent)
                && filter.state.is_none_or(|state| state == session.state())
                && (filter.external_id.is_none() || filter.external_id == session.external_id)
                && party
                    .as_ref()
                    .is_none_or(|text| session.bindings.iter().any(|one| one.party.to_string().contains(text)))
        };
        self.read(|records| Ok(records.page(query.reversed(), paging, wanted)?.map(Into::into)))
    }

    pub async fn update_session(&self, caller: &Caller, id: SessionId, request: UpdateSession) -> Result<SessionView> {
        access::admin_or(caller, Scope::Sessions)?;
        check_context(&request.context)?;
        self.change_session(caller, id, |tx, session, by| {
            session.context = request.context;
            tx.log(AuditEntry::of(Event::SessionUpdated).by(by).session(session.id))
        })
        .await
    }

    pub async fn close_session(&self, caller: &Caller, id: SessionId) -> Result<SessionView> {
        access::admin_or(caller, Scope::Sessions)?;
        self.change_session(caller, id, |tx, session, by| tx.close(session, Some(by))).await
    }

    /// The turn is as it was before closing.
    pub async fn reopen_session(&self, caller: &Caller, id: SessionId) -> Result<SessionView> {
        access::admin_or(caller, Scope::Sessions)?;
        self.change_session(caller, id, |tx, session, by| {
            if session.closed_at.is_none() {
                return Ok(());
            }
            tx.relink(session, |session| session.closed_at = None)?;
            // While it was closed, others were free to write to whom it awaits.
            outbound::not_awaited(awaited_elsewhere(tx, session, session.awaited())?)?;
            tx.note_awaited(session)?;
            // Or a session that closed for being idle would close again at once.
            tx.start_waiting(session);
            tx.log(AuditEntry::of(Event::SessionReopened).by(by).session(session.id))
        })
        .await
    }

    pub async fn bind_session(&self, caller: &Caller, id: SessionId, request: Bind) -> Result<SessionView> {
        access::admin(caller)?;
        let binding = Binding::new(request.party, &self.settings().config.providers).map_err(invalid)?;
        let binding = Binding { receive_only: request.receive_only, ..binding };
        self.change_session(caller, id, |tx, session, by| tx.bind(session, binding, by)).await
    }

    pub async fn unbind_session(&self, caller: &Caller, id: SessionId, party: Party) -> Result<SessionView> {
        access::admin(caller)?;
        self.change_session(caller, id, move |tx, session, by| {
            if !session.bindings.iter().any(|binding| binding.party == party) {
                return Err(Refusal::not_found("binding in this session"));
            }
            tx.relink(session, |session| session.bindings.retain(|binding| binding.party != party))?;
            tx.log_with(AuditEntry::of(Event::SessionUnbound).by(by).session(session.id), naming(&party))
        })
        .await
    }

    async fn change_session(
        &self,
        caller: &Caller,
        id: SessionId,
        change: impl FnOnce(&mut Tx, &mut Session, &str) -> Result<()> + Send + 'static,
    ) -> Result<SessionView> {
        let caller = caller.clone();
        self.write(move |tx| {
            let mut session = load(tx, &caller, id)?;
            change(tx, &mut session, &caller.id)?;
            tx.put(&session)?;
            Ok(session.into())
        })
        .await
    }
}

/// A bound domain in full, but of an address only its domain: a local part could hold a secret.
fn naming(party: &Party) -> AuditContent {
    let name = match party {
        Party::Domain(domain) => domain.to_string(),
        Party::Address(address) => format!("one address at {}", address.domain()),
    };
    AuditContent { recipients: vec![name], ..AuditContent::default() }
}

fn contacts(session: &Session) -> Vec<Contact> {
    let live = session.bindings.iter().filter(|_| session.closed_at.is_none());
    live.map(|binding| Contact::of(session, Relation::Bound, binding.party.to_string())).collect()
}

/// Those that take `&mut Session` leave it to the caller to store it.
impl Tx<'_, '_> {
    pub(super) fn open(&mut self, session: &Session, by: Option<String>) -> Result<()> {
        self.insert(session)?;
        contacts(session).iter().try_for_each(|contact| self.insert(contact))?;
        self.log(AuditEntry { credential: by, ..AuditEntry::of(Event::SessionOpened).session(session.id) })
    }

    pub(super) fn close(&mut self, session: &mut Session, by: Option<&str>) -> Result<()> {
        if session.closed_at.is_some() {
            return Ok(());
        }
        let now = self.now;
        self.relink(session, |session| session.closed_at = Some(now))?;
        self.log(AuditEntry {
            credential: by.map(Into::into),
            ..AuditEntry::of(Event::SessionClosed).session(session.id)
        })
    }

    /// Counts the session's quiet time, and the time until it closes, from now.
    pub(super) fn start_waiting(&self, session: &mut Session) {
        session.last_mail_at = self.now;
        session.wake_at = timing::next_wake(session, self.now, &self.config.sessions);
    }

    /// Lets [`awaited_elsewhere`] find the session.
    pub(super) fn note_awaited(&mut self, session: &Session) -> Result<()> {
        let contact = |address: &Address| Contact::of(session, Relation::WroteTo, address.folded());
        Ok(session.awaited().iter().try_for_each(|address| self.put(&contact(address)))?)
    }

    pub(super) fn bind(&mut self, session: &mut Session, binding: Binding, by: &str) -> Result<()> {
        let entry = AuditEntry::of(Event::SessionBound).by(by).session(session.id);
        let entry = entry.outcome(if binding.receive_only { "receive_only" } else { "both_ways" });
        self.log_with(entry, naming(&binding.party))?;
        self.relink(session, |session| {
            session.binds_on_send = false;
            session.bindings.retain(|other| other.party != binding.party);
            session.bindings.push(binding);
        })?;
        check_bindings(session.bindings.len())
    }

    /// Makes a change that may alter which senders lead to the session.
    fn relink(&mut self, session: &mut Session, change: impl FnOnce(&mut Session)) -> Result<()> {
        contacts(session).iter().try_for_each(|contact| self.delete(contact))?;
        change(session);
        Ok(contacts(session).iter().try_for_each(|contact| self.insert(contact))?)
    }
}
