//! Releasing and dismissing mail in quarantine.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Gateway, QuarantineFilter, Result, Tx, admit::Arrival, invalid, off_thread, quarantine, registry, sessions,
};
use crate::{
    content,
    model::{
        AuditEntry, Binding, Caller, Case, Event, Head, JobId, MatchedBy, MessageId, Party, Quarantined, Reason,
        Session, SessionId, Verdict,
    },
    policy::{
        access,
        inbound::{self, Decision, Mailslot},
    },
};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Release {
    /// Default: the session that the mail matched.
    pub session_id: Option<SessionId>,
    /// Also bind the sender, so that its next mail is queued.
    pub bind: bool,
    /// Bind the sender, but do not let the agent write to it.
    pub receive_only: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Released {
    pub id: MessageId,
    pub session_id: SessionId,
    /// Absent if a copy of this mail already made a job.
    pub job_id: Option<JobId>,
    pub bound: Option<Party>,
    /// The sender's other held mail that the new binding let through.
    pub also_released: Vec<MessageId>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct BulkOutcome {
    pub done: usize,
    /// Left as they were, such as mail that matches no session.
    pub skipped: usize,
}

impl Gateway {
    pub async fn release(&self, caller: &Caller, id: MessageId, request: Release) -> Result<Released> {
        access::admin(caller)?;
        let (admin, head) = (caller.clone(), content::head(&self.quarantined(id)?.1));
        let mut released = self.write(move |tx| tx.release(&admin, id, &head, &request)).await?;
        if let Some(party) = &released.bound {
            let session_id = Some(released.session_id);
            let filter = QuarantineFilter {
                verdict: Some(Verdict::Hold),
                session_id,
                sender: Some(party.clone()),
                ..<_>::default()
            };
            for id in self.matching(filter).await? {
                let Ok((_, raw)) = self.quarantined(id) else { continue };
                let (by, head) = (caller.id.clone(), content::head(&raw));
                if self.write(move |tx| tx.decide_again(&by, id, &head)).await.unwrap_or(false) {
                    released.also_released.push(id);
                }
            }
        }
        Ok(released)
    }

    pub async fn dismiss(&self, caller: &Caller, id: MessageId) -> Result<()> {
        access::admin(caller)?;
        let by = caller.id.clone();
        self.write(move |tx| tx.dismiss(&by, &quarantine::load(tx, id)?)).await
    }

    /// Releases each match once, oldest first. Binding is left to single releases, which show what they bind.
    pub async fn release_all(&self, caller: &Caller, filter: QuarantineFilter) -> Result<BulkOutcome> {
        access::admin(caller)?;
        self.release_each(caller, self.matching(filter).await?).await
    }

    pub async fn release_each(&self, caller: &Caller, ids: Vec<MessageId>) -> Result<BulkOutcome> {
        access::admin(caller)?;
        let mut outcome = BulkOutcome::default();
        for id in ids {
            match self.release(caller, id, Release::default()).await {
                Ok(_) => outcome.done += 1,
                Err(refusal) if refusal.code.is_temporary() => return Err(refusal),
                Err(_) => outcome.skipped += 1,
            }
        }
        Ok(outcome)
    }

    pub async fn dismiss_all(&self, caller: &Caller, filter: QuarantineFilter) -> Result<BulkOutcome> {
        access::admin(caller)?;
        self.dismiss_each(caller, self.matching(filter).await?).await
    }

    /// `ids` holds each message once.
    pub async fn dismiss_each(&self, caller: &Caller, ids: Vec<MessageId>) -> Result<BulkOutcome> {
        access::admin(caller)?;
        let mut outcome = BulkOutcome::default();
        for ids in ids.chunks(200) {
            let (by, ids) = (caller.id.clone(), ids.to_vec());
            let dismiss = self.write(move |tx| {
                let found =
                    ids.iter().filter_map(|id| tx.get(id).transpose()).collect::<Result<Vec<Quarantined>, _>>()?;
                found.iter().try_for_each(|mail| tx.dismiss(&by, mail)).map(|()| found.len())
            });
            outcome.done += dismiss.await?;
        }
        Ok(outcome)
    }

    async fn matching(&self, filter: QuarantineFilter) -> Result<Vec<MessageId>> {
        if filter == QuarantineFilter::default() {
            return Err(invalid("Name at least one filter, so that a slip cannot take everything."));
        }
        let gateway = self.clone();
        off_thread(move || {
            gateway.read(|records| {
                let matches =
                    records.each(filter.query()).filter(|mail| mail.as_ref().map_or(true, |mail| filter.matches(mail)));
                matches.map(|mail| Ok(mail?.id)).collect()
            })
        })
        .await
    }
}

impl Tx<'_, '_> {
    fn release(&mut self, admin: &Caller, id: MessageId, head: &Head, request: &Release) -> Result<Released> {
        let mail = quarantine::load(self, id)?;
        let mut session = self.session_for(admin, &mail, head, request.session_id)?;
        let mut bound = None;
        if request.bind || request.receive_only {
            let from = head
                .from
                .as_ref()
                .ok_or_else(|| invalid("This mail has no single sender to bind. Release it once."))?;
            let binding = Binding {
                receive_only: request.receive_only,
                ..Binding::around(&from.address, &self.config.providers)
            };
            bound = Some(binding.party.clone());
            self.bind(&mut session, binding, &admin.id)?;
        }
        self.delete(&mail)?;
        self.log(mail.entry(Event::MailReleased, &admin.id).session(session.id))?;
        let job_id = if registry::is_queued(self, &registry::fingerprint(head, &mail.case.recipient, self.config))? {
            self.drop_body(mail.body)?;
            self.put(&session)?;
            None
        } else {
            let admitted = inbound::release(head, &mail.case, self.config);
            let arrival =
                Arrival { id, admitted, head, case: mail.case, body: mail.body, matched_by: MatchedBy::Admin };
            Some(self.queue_message(arrival, &mut session)?)
        };
        Ok(Released { id, session_id: session.id, job_id, bound, also_released: Vec::new() })
    }

    fn session_for(
        &mut self,
        admin: &Caller,
        mail: &Quarantined,
        head: &Head,
        chosen: Option<SessionId>,
    ) -> Result<Session> {
        if let Some(id) = chosen.or(mail.session_id()) {
            return sessions::load(self, admin, id);
        }
        if Mailslot::of(&mail.case.recipient, self.config).open_inbox(self.config).is_none() {
            return Err(invalid("This mail matches no single session. Name one with `session_id`."));
        }
        self.open_inbox_session(head, &mail.case)
    }

    /// Queues held mail if the table, with today's registry, would. The admin has not seen it, so no row is waived.
    fn decide_again(&mut self, by: &str, id: MessageId, head: &Head) -> Result<bool> {
        let mail = quarantine::load(self, id)?;
        let (registry, session) = registry::look_up(self, head, &mail.case.recipient, self.now, self.config)?;
        let case = Case { registry, ..mail.case.clone() };
        match inbound::decide(head, mail.body.size, &case, self.config) {
            Decision::Queue(admitted) if mail.reason != Reason::HiddenInstructions => {
                self.delete(&mail)?;
                self.log(mail.entry(Event::MailReleased, by).detail("decided again after a new binding"))?;
                self.admit(id, admitted, head, case, mail.body, session).map(|_| true)
            }
            Decision::Hold(reason) if mail.reason != Reason::HiddenInstructions => {
                Ok(self.put(&Quarantined { reason, case, ..mail }).map(|()| false)?)
            }
            _ => Ok(false),
        }
    }

    fn dismiss(&mut self, by: &str, mail: &Quarantined) -> Result<()> {
        self.forget_quarantined(mail)?;
        self.log(mail.entry(Event::MailDismissed, by))
    }

    pub(super) fn forget_quarantined(&mut self, mail: &Quarantined) -> Result<()> {
        self.delete(mail)?;
        Ok(self.drop_body(mail.body)?)
    }
}

impl Quarantined {
    fn entry(&self, event: Event, by: &str) -> AuditEntry {
        AuditEntry::of(event).by(by).session(self.session_id()).message(self.id).outcome(self.reason.as_str())
    }
}
