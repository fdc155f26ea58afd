//! Making, checking and revoking bearer tokens. Only their hashes are stored.

use std::{collections::HashSet, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Gateway, Result, Tx, invalid, sessions};
use crate::{
    model::{
        AuditEntry, Caller, Code, Credential, CredentialId, DAY, Event, Job, JobId, Page, Paging, Refusal, Role, Scope,
        SessionId, Time, TokenKind, sha256,
    },
    policy::access,
    store::{Query, Records},
};

const MOST_LABEL_BYTES: usize = 200;

/// Either `admin`, or `agent` with `scopes`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CreateToken {
    pub admin: bool,
    pub agent: Option<String>,
    pub scopes: Vec<Scope>,
    /// Confines the token to this session.
    pub session_id: Option<SessionId>,
    /// Default: it never expires.
    pub ttl_seconds: Option<u64>,
    pub label: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MintToken {
    pub scopes: Vec<Scope>,
    /// Default: one day.
    pub ttl_seconds: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    /// Shown only this once.
    pub token: String,
    #[serde(flatten)]
    pub credential: CredentialView,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct CredentialView {
    pub id: CredentialId,
    pub admin: bool,
    pub agent: Option<String>,
    pub scopes: Vec<Scope>,
    pub session_id: Option<SessionId>,
    pub label: Option<String>,
    pub created_at: Time,
    pub expires_at: Option<Time>,
}

impl From<Credential> for CredentialView {
    fn from(Credential { id, role, label, created_at, expires_at, .. }: Credential) -> Self {
        let (agent, scopes, session_id) = match role {
            Role::Admin => (None, Vec::new(), None),
            Role::Agent { name, scopes, session } => (Some(name), scopes, session),
        };
        Self { id, admin: agent.is_none(), agent, scopes, session_id, label, created_at, expires_at }
    }
}

/// The credential, unless it or the one that minted it has expired or been revoked.
pub(super) fn live(records: &Records, id: CredentialId, now: Time) -> Result<Option<Credential>> {
    let found = records.get::<Credential>(id)?.filter(|found| found.expires_at.is_none_or(|at| at > now));
    match found.as_ref().and_then(|found| found.parent) {
        Some(parent) => Ok(live(records, parent, now)?.and(found)),
        None => Ok(found),
    }
}

fn unauthorized() -> Refusal {
    Code::Unauthorized.because("The token is unknown, expired or revoked. A job's token ends with its lease.")
}

/// For a request that has waited since it was authenticated.
pub(super) fn still_live(records: &Records, caller: &Caller, now: Time) -> Result<()> {
    let is_revoked = caller.credential.map(|id| live(records, id, now)).transpose()? == Some(None);
    if is_revoked || caller.until.is_some_and(|until| until <= now) { Err(unauthorized()) } else { Ok(()) }
}

fn caller_of(records: &Records, token: &str, now: Time) -> Result<Option<Caller>> {
    let hash = sha256(token.as_bytes());
    if let Some(id) = TokenKind::Credential.id_in(token).map(CredentialId) {
        let found = live(records, id, now)?.filter(|found| found.token_hash == hash);
        return Ok(found.map(|found| Caller {
            id: id.to_string(),
            role: found.role,
            credential: Some(id),
            until: found.expires_at,
        }));
    }
    let job = TokenKind::Job.id_in(token).map(|id| records.get::<Job>(JobId(id))).transpose()?.flatten();
    let Some(job) = job else { return Ok(None) };
    let Some(lease) = job.lease_at(now).filter(|lease| lease.token_hash == hash) else { return Ok(None) };
    if let Some(claimer) = lease.claimer
        && live(records, claimer, now)?.is_none()
    {
        return Ok(None);
    }
    let role = Role::Agent { name: job.agent.clone(), scopes: lease.scopes.clone(), session: Some(job.session) };
    Ok(Some(Caller {
        id: format!("{}/{}", job.id, job.attempts),
        role,
        credential: lease.claimer,
        until: Some(lease.until),
    }))
}

fn agent_role(name: String, mut scopes: Vec<Scope>, session: Option<SessionId>) -> Result<Role> {
    if scopes.is_empty() {
        return Err(invalid("Name one or more scopes: sessions, send, jobs, read."));
    }
    let mut seen = HashSet::new();
    scopes.retain(|&scope| seen.insert(scope));
    Ok(Role::Agent { name, scopes, session })
}

fn expiry(now: Time, ttl_seconds: u64) -> Result<Time> {
    match ttl_seconds {
        0 => Err(invalid("`ttl_seconds` must be 1 or more.")),
        seconds => Ok(now + Duration::from_secs(seconds)),
    }
}

impl Gateway {
    pub fn authenticate(&self, token: &str) -> Result<Caller> {
        let caller = self.read(|records| caller_of(records, token.trim(), Time::now()))?;
        let is_configured =
            |caller: &Caller| caller.agent().is_none_or(|name| self.settings().config.agents.contains_key(name));
        caller.filter(is_configured).ok_or_else(unauthorized)
    }

    pub async fn create_token(&self, caller: &Caller, request: CreateToken) -> Result<NewToken> {
        access::admin(caller)?;
        let caller = caller.clone();
        self.write(move |tx| {
            let role = match (request.admin, request.agent) {
                (true, None) if request.scopes.is_empty() && request.session_id.is_none() => Role::Admin,
                (false, Some(name)) if tx.config.agents.contains_key(&name) => {
                    let session = request.session_id.map(|id| sessions::load(tx, &caller, id)).transpose()?;
                    if session.is_some_and(|session| session.agent != name) {
                        return Err(invalid("That session is another agent's."));
                    }
                    agent_role(name, request.scopes, request.session_id)?
                }
                (false, Some(name)) => {
                    let name: String = name.chars().take(40).collect();
                    let known: Vec<_> = tx.config.agents.keys().map(String::as_str).collect();
                    return Err(invalid(format!("No agent {name:?} is configured. There are: {}.", known.join(", "))));
                }
                _ => return Err(invalid("A token is either an admin's, or an agent's with scopes.")),
            };
            let expires_at = request.ttl_seconds.map(|seconds| expiry(tx.now, seconds)).transpose()?;
            tx.issue(&caller, role, None, expires_at, request.label)
        })
        .await
    }

    /// A token for the model: confined to one session, and never stronger or longer-lived than its minter's.
    pub async fn mint_token(&self, caller: &Caller, session: SessionId, request: MintToken) -> Result<NewToken> {
        let name = access::unconfined_agent(caller, Scope::Sessions)?.to_owned();
        request.scopes.iter().try_for_each(|&scope| access::agent(caller, scope).map(drop))?;
        let caller = caller.clone();
        self.write(move |tx| {
            sessions::load(tx, &caller, session)?;
            let role = agent_role(name, request.scopes, Some(session))?;
            let asked = expiry(tx.now, request.ttl_seconds.unwrap_or(DAY.as_secs()))?;
            tx.issue(&caller, role, caller.credential, Some(caller.until.map_or(asked, |own| own.min(asked))), None)
        })
        .await
    }

    /// Those that still work.
    pub fn list_tokens(&self, caller: &Caller, paging: &Paging) -> Result<Page<CredentialView>> {
        access::admin(caller)?;
        self.read(|records| {
            let has_ended = |credential: &Credential| live(records, credential.id, Time::now()) == Ok(None);
            Ok(records.page(Query::all(), paging, |credential| !has_ended(credential))?.map(Into::into))
        })
    }

    pub async fn revoke_token(&self, caller: &Caller, id: CredentialId) -> Result<()> {
        access::admin(caller)?;
        let entry = AuditEntry::of(Event::TokenRevoked).by(&caller.id).detail(id.to_string());
        self.write(move |tx| {
            let credential: Credential = tx.get(id)?.ok_or_else(|| Refusal::not_found("token"))?;
            tx.delete(&credential)?;
            tx.log(entry)
        })
        .await
    }
}

impl Tx<'_, '_> {
    fn issue(
        &mut self,
        by: &Caller,
        role: Role,
        parent: Option<CredentialId>,
        expires_at: Option<Time>,
        label: Option<String>,
    ) -> Result<NewToken> {
        if label.as_ref().is_some_and(|label| label.len() > MOST_LABEL_BYTES) {
            return Err(invalid(format!("`label` is over {MOST_LABEL_BYTES} bytes.")));
        }
        let id = CredentialId::fresh();
        let token = TokenKind::Credential.mint(&id.0);
        let token_hash = sha256(token.as_bytes());
        let credential = Credential { id, token_hash, role, label, parent, created_at: self.now, expires_at };
        self.insert(&credential)?;
        let credential = CredentialView::from(credential);
        let scopes: Vec<_> = credential.scopes.iter().map(|scope| scope.as_str()).collect();
        let holder =
            credential.agent.as_ref().map_or("an admin".into(), |name| format!("{name} ({})", scopes.join(",")));
        let entry = AuditEntry::of(Event::TokenCreated).by(&by.id).session(credential.session_id);
        self.log(entry.detail(format!("{id} for {holder}")))?;
        Ok(NewToken { token, credential })
    }
}
