//! A request to send, whichever door it came through, and what the outbound table says to it.

use std::collections::BTreeSet;

use super::{Result, Sent, registry, sessions, tokens};
use crate::{
    config::Config,
    model::{
        Address, Caller, Contact, Draft, DraftAttachment, Finding, Message, Relation, Session, SessionId, Time, Usage,
        sha256,
    },
    policy::outbound::{self, Permit, Route},
    sanitize,
    store::{Records, key},
};

pub(super) struct Order {
    pub caller: Caller,
    pub route: Route,
    pub session: SessionId,
    /// The session, if this send is to open it.
    pub opens: Option<Session>,
    pub draft: Draft,
    /// On submission, the only recipients to deliver to. The headers may name more.
    pub envelope: Option<Vec<Address>>,
    /// The hashes of the idempotency key and of the draft as it was given.
    pub retry: Option<(String, String)>,
    /// The hash of the confirmation token that this send uses up.
    pub preview: Option<String>,
}

/// Leave to send, with the records that it rests on.
pub(super) struct Judged {
    pub permit: Permit,
    pub session: Session,
    pub usage: Usage,
    /// The recipients' domains that the agent has never written to.
    pub new_domains: BTreeSet<String>,
}

impl Order {
    pub fn new(caller: &Caller, route: Route, session: SessionId, draft: Draft) -> Self {
        Self { caller: caller.clone(), route, session, opens: None, draft, envelope: None, retry: None, preview: None }
    }

    /// Keys in different scopes never meet.
    pub fn with_key(self, scope: impl std::fmt::Display, key: Option<&str>) -> Self {
        Self { retry: key.map(|key| (sha256(format!("{scope} {key}").as_bytes()), self.fingerprint())), ..self }
    }

    /// The same for a retry, and for nothing else.
    fn fingerprint(&self) -> String {
        // Hashing a file as it is costs far less than writing it as JSON first.
        let hashed = |file: &DraftAttachment| DraftAttachment {
            content: blake3::hash(&file.content).as_bytes().to_vec().into(),
            ..file.clone()
        };
        let draft = Draft { attachments: self.draft.attachments.iter().map(hashed).collect(), ..self.draft.clone() };
        // A draft is always valid JSON.
        let json = serde_json::to_vec(&(self.route == Route::Escalation, draft, &self.envelope)).unwrap_or_default();
        blake3::hash(&json).to_string()
    }

    pub fn load_session(&self, records: &Records) -> Result<Session> {
        self.opens.clone().map_or_else(|| sessions::load(records, &self.caller, self.session), Ok)
    }

    /// What the same request was told before, if this is a retry.
    pub fn first_answer(&self, records: &Records) -> Result<Option<Sent>> {
        let Some((key, draft)) = &self.retry else { return Ok(None) };
        let Some(first) = records.first(Message::BY_RETRY_KEY.under(key![key]))? else { return Ok(None) };
        let Some(retry) = first.outgoing().and_then(|sent| sent.retry.as_ref()) else { return Ok(None) };
        let is_same_session = self.opens.is_some() || first.session == self.session;
        Ok(Some(Sent::of(&first, outbound::repeat(retry, draft, is_same_session)?)))
    }

    /// Gathers what the outbound table needs, and asks it.
    pub fn judge(
        &self,
        records: &Records,
        recipients: &[Address],
        findings: &[Finding],
        now: Time,
        config: &Config,
    ) -> Result<Judged> {
        // An upload, an extractor or the classifier can take minutes.
        tokens::still_live(records, &self.caller, now)?;
        let session = self.load_session(records)?;
        let usage = registry::usage(records, &session.agent)?;
        let mut new_domains = BTreeSet::new();
        for domain in recipients.iter().map(|address| address.domain().as_str()) {
            if records.get::<Contact>(Contact::prefix(&session.agent, Relation::Introduced, domain))?.is_none() {
                new_domains.insert(domain.to_owned());
            }
        }
        let send = outbound::Send {
            now,
            route: self.route,
            config,
            agent: outbound::authorize(&self.caller, self.route, config)?,
            session: &session,
            recipients,
            usage: &usage,
            new_domains: new_domains.len(),
            awaited_elsewhere: sessions::awaited_elsewhere(records, &session, recipients)?,
        };
        let permit = outbound::decide(&send, findings, sanitize::is_content_policy)?;
        Ok(Judged { permit, session, usage, new_domains })
    }
}
