//! The audit entries of sends, previews and refusals.

use super::{Gateway, Result, Settings, Tx, order::Order, registry};
use crate::{
    model::{AuditContent, AuditEntry, Caller, Draft, Event, Refusal, sha256},
    policy::draft::{MOST_HEADER_CHARS, MOST_NOTE_BYTES},
};

/// About what the chain adds to an entry: its number, salt and hashes.
const CHAIN_BYTES: usize = 200;

impl Order {
    /// `draft` is the order's own, or what the sanitizer made of it.
    pub fn audit(&self, event: Event, draft: &Draft, settings: &Settings) -> (AuditEntry, AuditContent) {
        // An invalid draft is audited too, so its fields may be of any length. Cutting one could halve a secret.
        let scrub =
            |text: &String, most: usize| if text.len() > most { "[too long]".into() } else { settings.scrub(text) };
        let line = |text| scrub(text, 4 * MOST_HEADER_CHARS);
        let note = |text| scrub(text, MOST_NOTE_BYTES);
        let recipients = draft.to.iter().chain(&draft.cc).chain(&draft.bcc).take(settings.config.limits.recipients);
        let content = AuditContent {
            recipients: recipients.map(line).collect(),
            subject: draft.subject.as_ref().map(line),
            rationale: draft.rationale.as_ref().map(note),
            context_summary: draft.context_summary.as_ref().map(note),
            ..AuditContent::default()
        };
        let entry = AuditEntry::of(event).by(&self.caller.id).session(self.session);
        let body_sha256 = Some(sha256(draft.text.as_bytes()));
        (AuditEntry { body_sha256, confidence: draft.confidence, ..entry }, content)
    }
}

impl Gateway {
    /// A refused send changes nothing but the audit log.
    pub(super) async fn refuse(&self, order: &Order, refusal: Refusal) -> Refusal {
        let settings = self.settings();
        let refusal = Refusal { detail: settings.scrub(&refusal.detail), ..refusal };
        self.0.metrics.refused(refusal.code);
        tracing::info!(status = "refused", code = refusal.code.as_str(), session = %order.session, "send");
        if refusal.code.is_temporary() {
            return refusal;
        }
        let (entry, content) = order.audit(Event::Refusal, &order.draft, &settings);
        let entry = AuditEntry { findings: refusal.findings.clone(), ..entry.outcome(refusal.code.as_str()) };
        let caller = order.caller.clone();
        self.write(move |tx| tx.log_attempt(&caller, entry, content)).await.err().unwrap_or(refusal)
    }
}

impl Tx<'_, '_> {
    /// What sends nothing uses no other budget, so only so much of it a day reaches the append-only log.
    pub(super) fn log_attempt(&mut self, caller: &Caller, entry: AuditEntry, content: AuditContent) -> Result<()> {
        let Some(agent) = caller.agent() else { return self.log_with(entry, content) };
        let (mut usage, most) = (registry::usage(self, agent)?, self.config.limits.audit_bytes_per_agent);
        if usage.audit_bytes.on(self.now) >= most {
            return Ok(());
        }
        let size = serde_json::to_vec(&(&entry, &content)).map_or(0, |json| json.len());
        usage.audit_bytes.add(self.now, size + CHAIN_BYTES);
        self.put(&usage)?;
        self.log_with(entry, content)?;
        if usage.audit_bytes.on(self.now) >= most {
            self.log(AuditEntry::of(Event::AttemptsUnlisted).by(&caller.id).detail(agent))?;
        }
        Ok(())
    }
}
