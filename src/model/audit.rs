//! The audit log's entries, and the hash chain that shows any change to them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::{Finding, JobId, MessageId, SessionId, Time, random_text, sha256};

words! {
    #[derive(Default)]
    Event {
        #[default]
        MailQueued = "mail_queued",
        MailAccepted = "mail_accepted",
        MailHeld = "mail_held",
        MailRejected = "mail_rejected",
        /// Today's entries for mail that anyone can send are used up; the rest is only counted.
        MailUnlisted = "mail_unlisted",
        MailReleased = "mail_released",
        MailDismissed = "mail_dismissed",
        SessionOpened = "session_opened",
        SessionUpdated = "session_updated",
        SessionClosed = "session_closed",
        SessionReopened = "session_reopened",
        SessionBound = "session_bound",
        SessionUnbound = "session_unbound",
        SessionErased = "session_erased",
        JobQueued = "job_queued",
        JobClaimed = "job_claimed",
        JobDone = "job_done",
        JobFailed = "job_failed",
        JobDead = "job_dead",
        JobRetried = "job_retried",
        Send = "send",
        Preview = "preview",
        Apply = "apply",
        Escalation = "escalation",
        Refusal = "refusal",
        /// Today's room for an agent's previews and refusals is used up; the rest gets no entry.
        AttemptsUnlisted = "attempts_unlisted",
        Approval = "approval",
        Denial = "denial",
        Delivery = "delivery",
        DeliveryRetried = "delivery_retried",
        TokenCreated = "token_created",
        TokenRevoked = "token_revoked",
        SignedIn = "signed_in",
        SignedOut = "signed_out",
        Pruned = "pruned",
    }
}

/// What happened. It holds nothing of a message's content, so it can be kept for good.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AuditEntry {
    pub at: Time,
    pub event: Event,
    /// Who did it; absent when the gateway did it by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<MessageId>,
    /// The Message-ID header of mail that we sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobId>,
    /// A reason, refusal code, status or kind of job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_sha256: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modified: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approver: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_sha256: Option<String>,
}

impl AuditEntry {
    pub fn of(event: Event) -> Self {
        Self { event, ..Self::default() }
    }

    pub fn by(self, credential: &str) -> Self {
        Self { credential: Some(credential.to_owned()), ..self }
    }

    pub fn session(self, session: impl Into<Option<SessionId>>) -> Self {
        Self { session: session.into(), ..self }
    }

    pub fn message(self, message: impl Into<Option<MessageId>>) -> Self {
        Self { message: message.into(), ..self }
    }

    pub fn outcome(self, outcome: &str) -> Self {
        Self { outcome: Some(outcome.to_owned()), ..self }
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }
}

/// The part of an entry that erasing its session removes. The chain covers it through its hash.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AuditContent {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub recipients: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rationale: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_summary: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Keeps erased content from being guessed from its hash.
    pub salt: String,
}

/// One line of the log. The hashes cover the JSON exactly as it was first written.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditRecord {
    pub seq: u64,
    #[schemars(with = "AuditEntry")]
    pub entry: Box<RawValue>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<AuditContent>")]
    pub content: Option<Box<RawValue>>,
    pub hash: String,
}

impl AuditRecord {
    pub fn entry(&self) -> serde_json::Result<AuditEntry> {
        serde_json::from_str(self.entry.get())
    }
}

/// The end of the chain. Kept elsewhere, it shows that the log up to there was not rewritten.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditHead {
    pub entries: u64,
    pub head: String,
}

impl AuditHead {
    fn advance(&mut self, entry: &RawValue) {
        self.entries += 1;
        self.head = sha256([&self.head, entry.get()].concat().as_bytes());
    }

    pub fn append(&mut self, mut entry: AuditEntry, content: Option<AuditContent>) -> serde_json::Result<AuditRecord> {
        let salted = content.map(|content| AuditContent { salt: random_text::<10>(), ..content });
        let content = salted.as_ref().map(to_raw_value).transpose()?;
        entry.content_sha256 = content.as_ref().map(|content| sha256(content.get().as_bytes()));
        let entry = to_raw_value(&entry)?;
        self.advance(&entry);
        Ok(AuditRecord { seq: self.entries, entry, content, hash: self.head.clone() })
    }
}

/// Follows a log from its first entry, in a store or an exported file. An error says what is wrong where.
#[derive(Debug, Default)]
pub struct AuditCheck {
    reached: AuditHead,
    /// Entries without their content, which only a later erasure of that session explains.
    emptied: BTreeMap<Option<SessionId>, u64>,
}

impl AuditCheck {
    pub fn next(&mut self, record: &AuditRecord) -> Result<(), String> {
        self.reached.advance(&record.entry);
        let seq = self.reached.entries;
        if record.seq != seq {
            return Err(format!("entry {seq} is missing or out of order: entry {} is in its place", record.seq));
        }
        let changed = || format!("entry {seq} was changed");
        let entry = record.entry().ok().filter(|_| record.hash == self.reached.head).ok_or_else(changed)?;
        match (&record.content, entry.content_sha256) {
            (None, None) => {}
            (None, Some(_)) => _ = self.emptied.entry(entry.session).or_insert(seq),
            (Some(content), Some(hash)) if sha256(content.get().as_bytes()) == hash => {}
            (Some(_), _) => return Err(changed()),
        }
        if entry.event == Event::SessionErased {
            self.emptied.remove(&entry.session);
        }
        Ok(())
    }

    /// `claimed` is the head that the store or the export's last line states.
    pub fn finish(self, claimed: &AuditHead) -> Result<AuditHead, String> {
        if let Some(seq) = self.emptied.values().min() {
            return Err(format!("the content of entry {seq} was removed"));
        }
        if self.reached != *claimed {
            return Err(format!(
                "the log ends at entry {}, which is not its head ({})",
                self.reached.entries, claimed.entries
            ));
        }
        Ok(self.reached)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(events: &[Event]) -> (Vec<AuditRecord>, AuditHead) {
        let (session, mut head) = (SessionId::fresh(), AuditHead::default());
        let content = AuditContent { subject: Some("Quote".into()), ..AuditContent::default() };
        let mut append = |&event| {
            let content = (event == Event::Send).then(|| content.clone());
            head.append(AuditEntry::of(event).session(session), content).unwrap()
        };
        (events.iter().map(&mut append).collect(), head)
    }

    fn check(records: &[AuditRecord], head: &AuditHead) -> Result<AuditHead, String> {
        let mut check = AuditCheck::default();
        records.iter().try_for_each(|record| check.next(record))?;
        check.finish(head)
    }

    #[test]
    fn any_changed_removed_or_reordered_entry_is_found() {
        let (records, head) = log(&[Event::Send; 3]);
        assert_eq!(check(&records, &head), Ok(head.clone()));
        let edits: [fn(&mut Vec<AuditRecord>); 6] = [
            |records| records[1].entry = to_raw_value(&AuditEntry::default()).unwrap(),
            |records| records[1].content = to_raw_value(&AuditContent::default()).ok(),
            |records| records[1].content = None,
            |records| records.swap(0, 1),
            |records| _ = records.remove(1),
            |records| _ = records.pop(),
        ];
        for edit in edits {
            let mut records = records.clone();
            edit(&mut records);
            assert!(check(&records, &head).is_err());
        }
    }

    #[test]
    fn content_may_be_missing_only_before_an_erasure_of_its_session() {
        let (mut records, head) = log(&[Event::Send, Event::SessionErased, Event::Send]);
        records[0].content = None;
        assert!(check(&records, &head).is_ok());
        records[2].content = None;
        assert_eq!(check(&records, &head), Err("the content of entry 3 was removed".into()));
    }
}
