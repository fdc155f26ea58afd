//! Preview, then apply: a single-use token stands for one exact draft.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Gateway, Result, Sent, Tx, invalid,
    order::Order,
    prepare::{Passage, Prepared},
};
use crate::{
    model::{
        Caller, Code, DAY, Draft, DraftAttachment, Finding, Mailbox, MessageId, Preview, Refusal, SendStatus,
        SessionId, Time, TokenKind, sha256,
    },
    policy::outbound::{self, Route},
    store::{Records, Tally},
};

const GOOD_FOR: Duration = Duration::from_mins(20);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Previewed {
    /// What applying it would give: `queued` or `held`.
    pub status: SendStatus,
    pub message: PreviewedMessage,
    pub findings: Vec<Finding>,
    /// Good once, for this caller and this session.
    pub confirmation_token: String,
    pub expires_at: Time,
}

/// What would leave.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PreviewedMessage {
    pub from: Mailbox,
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub bcc: Vec<String>,
    pub subject: String,
    pub text: String,
    pub html: Option<String>,
    pub in_reply_to: Option<String>,
    pub attachments: Vec<PreviewedAttachment>,
}

impl PreviewedMessage {
    fn of(from: Mailbox, Draft { to, cc, bcc, subject, text, html, in_reply_to, attachments, .. }: Draft) -> Self {
        let listed = |DraftAttachment { filename, content_type, content, .. }| PreviewedAttachment {
            filename,
            content_type,
            size_bytes: content.len(),
        };
        let (subject, attachments) = (subject.unwrap_or_default(), attachments.into_iter().map(listed).collect());
        Self { from, to, cc, bcc, subject, text, html, in_reply_to, attachments }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PreviewedAttachment {
    pub filename: String,
    pub content_type: String,
    pub size_bytes: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Apply {
    pub confirmation_token: String,
}

fn used(sent_as: MessageId) -> Refusal {
    let detail = format!("This token already sent {sent_as}. Do not send it again.");
    Refusal { sent_as: Some(sent_as), ..Code::PreviewRequired.because(detail) }
}

fn unknown() -> Refusal {
    Code::PreviewRequired.because("The confirmation token is unknown or has expired. Preview the draft again.")
}

pub(super) fn usable(records: &Records, token_hash: &str, now: Time) -> Result<Preview> {
    match records.get::<Preview>(token_hash)? {
        Some(Preview { sent_as: Some(id), .. }) => Err(used(id)),
        found => found.filter(|preview| preview.expires_at > now).ok_or_else(unknown),
    }
}

impl Gateway {
    /// Runs the whole gate, and changes nothing but the audit log.
    pub async fn preview(&self, caller: &Caller, session: SessionId, draft: Draft) -> Result<Previewed> {
        let mut order = Order::new(caller, Route::Preview, session, draft);
        let (passage, order) = (self.prepare(&mut order).await, Arc::new(order));
        let previewed = match passage {
            Ok(Passage::New(prepared)) => self.keep_preview(order.clone(), prepared).await,
            Ok(Passage::Repeat(first)) => Err(used(first.id)),
            Err(refusal) => Err(refusal),
        };
        match previewed {
            Err(refusal) => Err(self.refuse(&order, refusal).await),
            previewed => previewed,
        }
    }

    async fn keep_preview(&self, order: Arc<Order>, prepared: Prepared) -> Result<Previewed> {
        let Prepared { from, draft, recipients, findings, entry, content, .. } = prepared;
        let stored = serde_json::to_vec(&order.draft).map_err(invalid)?.into();
        self.write(move |tx| {
            let status = order.judge(tx, &recipients.all, &findings, tx.now, tx.config)?.permit.status;
            outbound::room_for_preview(tx.count(&Tally::PreviewBytes(order.session))?, &tx.config.limits)?;
            let (confirmation_token, expires_at) = (TokenKind::Confirmation.mint(&[]), tx.now + GOOD_FOR);
            let preview = Preview {
                token_hash: sha256(confirmation_token.as_bytes()),
                caller: order.caller.id.clone(),
                session: order.session,
                draft: Some(tx.put_body(&stored)),
                sent_as: None,
                expires_at,
            };
            tx.insert(&preview)?;
            tx.log_attempt(&order.caller, entry.outcome(status.as_str()), content)?;
            Ok(Previewed {
                status,
                message: PreviewedMessage::of(from, draft),
                findings,
                confirmation_token,
                expires_at,
            })
        })
        .await
    }

    /// Runs the gate again on the stored draft, and sends it.
    pub async fn apply(&self, caller: &Caller, session: SessionId, request: Apply) -> Result<Sent> {
        let token_hash = sha256(request.confirmation_token.trim().as_bytes());
        let order =
            Order { preview: Some(token_hash.clone()), ..Order::new(caller, Route::Apply, session, Draft::default()) };
        match self.previewed_draft(caller, session, token_hash).await {
            Ok(draft) => self.dispatch(Order { draft, ..order }).await,
            Err(refusal) => Err(self.refuse(&order, refusal).await),
        }
    }

    /// Comes before an apply over MCP. Its refusal is audited like any other, if it names a session.
    pub async fn allow_over_mcp(&self, caller: &Caller, session: Option<SessionId>) -> Result<()> {
        let allowed = outbound::over_mcp(&self.settings().config);
        match (allowed, session) {
            (Err(refusal), Some(session)) => {
                Err(self.refuse(&Order::new(caller, Route::Apply, session, Draft::default()), refusal).await)
            }
            (allowed, _) => allowed,
        }
    }

    async fn previewed_draft(&self, caller: &Caller, session: SessionId, token_hash: String) -> Result<Draft> {
        outbound::authorize(caller, Route::Apply, &self.settings().config)?;
        let stored = self.read(|records| {
            let preview = usable(records, &token_hash, Time::now())?;
            let draft = preview.draft.filter(|_| preview.caller == caller.id && preview.session == session);
            Ok(draft.map(|draft| records.body(draft)).transpose()?)
        })?;
        if let Some(stored) = stored {
            return serde_json::from_slice(&stored).map_err(|_| unknown());
        }
        // A token in the wrong hands has leaked.
        self.write(move |tx| usable(tx, &token_hash, tx.now).and_then(|preview| tx.forget_preview(&preview))).await?;
        Err(Code::TokenMismatch
            .because("The token is another caller's or another session's, and is now destroyed. Preview again."))
    }
}

impl Tx<'_, '_> {
    /// The record stays for a day, so that a late retry still learns what its token sent.
    pub(super) fn use_preview(&mut self, token_hash: &str, sent_as: MessageId) -> Result<()> {
        let (preview, expires_at) = (usable(self, token_hash, self.now)?, self.now + DAY);
        preview.draft.map(|draft| self.drop_body(draft)).transpose()?;
        Ok(self.put(&Preview { draft: None, sent_as: Some(sent_as), expires_at, ..preview })?)
    }

    pub(super) fn forget_preview(&mut self, preview: &Preview) -> Result<()> {
        preview.draft.map(|draft| self.drop_body(draft)).transpose()?;
        Ok(self.delete(preview)?)
    }
}
