//! Looking for leaks in mail that has already left.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Gateway, Result};
use crate::{
    content,
    model::{Action, Caller, Code, Finding, Message, MessageId, Page, Paging, SendStatus, Session, SessionId},
    policy::access,
    store::Query,
};

/// A sent message under today's rules.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Rescanned {
    pub id: MessageId,
    pub session_id: SessionId,
    /// `pass`, or the strictest finding's action.
    pub action: String,
    pub findings: Vec<Finding>,
}

impl Gateway {
    /// Runs today's sanitizer over one page of the mail that was sent.
    pub async fn rescan_sent(&self, caller: &Caller, paging: &Paging) -> Result<Page<Rescanned>> {
        access::admin(caller)?;
        let was_sent = |message: &Message| message.outgoing().is_some_and(|sent| sent.status == SendStatus::Queued);
        let page = self.read(|records| records.page(Query::all(), paging, was_sent))?;
        let mut items = Vec::new();
        for Message { id, session: session_id, body, .. } in page.items {
            let (raw, session) =
                self.read(|records| Ok((records.body(body)?, records.must_get::<Session>(session_id)?)))?;
            let draft =
                content::draft_from(&raw).map_err(|_| Code::Conflict.because(format!("{id} cannot be read.")))?;
            let quoted = || self.vendors_words(session_id);
            let findings = self.settings().sanitizer.check(Some(&session.agent), draft, &quoted).await.findings;
            let action = Finding::strictest(&findings).map_or("pass", Action::as_str).into();
            items.push(Rescanned { id, session_id, action, findings });
        }
        Ok(Page { items, next: page.next })
    }
}
