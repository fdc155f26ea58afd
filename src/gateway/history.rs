//! What was said in a session before: for telling quotes from answers, and a vendor's own references from leaks.

use std::sync::Arc;

use quick_cache::{Weighter, sync::Cache};

use super::{Gateway, Result, thread};
use crate::{
    content,
    model::{Message, MessageId, SessionId, Way},
};

/// How far back it goes, in messages and in their bytes.
const MOST_MESSAGES: usize = 24;
const MOST_BYTES: usize = 32 << 20;

/// The visible text of recent messages, since every reply quotes the same ones again.
pub(super) struct Texts(Cache<MessageId, Arc<str>, ByLength>);

#[derive(Clone)]
struct ByLength;

impl Weighter<MessageId, Arc<str>> for ByLength {
    fn weight(&self, _: &MessageId, text: &Arc<str>) -> u64 {
        text.len() as u64 + 64
    }
}

impl Texts {
    pub fn new() -> Self {
        Self(Cache::with_weighter(2000, 8 << 20, ByLength))
    }

    pub fn forget_all(&self) {
        self.0.clear();
    }
}

impl Gateway {
    /// What the other side wrote in this session. An operator's words are not among them.
    pub(super) fn vendors_words(&self, session: SessionId) -> Vec<Arc<str>> {
        let subjects =
            self.read(|records| thread::newest_first(records, session).take(MOST_MESSAGES).collect::<Result<Vec<_>>>());
        let is_vendors = |message: &Message| message.received().is_some() && !message.internal;
        let subjects =
            subjects.unwrap_or_default().into_iter().filter(is_vendors).map(|message| message.subject.into());
        subjects.chain(self.texts_of(session, is_vendors)).collect()
    }

    /// Knowing less only ever keeps more text and blocks more sends, so a failed read gives nothing.
    pub(super) fn texts_of(&self, session: SessionId, wanted: impl Fn(&Message) -> bool) -> Vec<Arc<str>> {
        let texts = self.read(|records| {
            let (mut texts, mut bytes) = (Vec::new(), 0);
            for message in thread::newest_first(records, session).take(10 * MOST_MESSAGES) {
                let message = message?;
                if message.way == Way::Report || !wanted(&message) {
                    continue;
                }
                bytes += message.body.size;
                if texts.len() == MOST_MESSAGES || bytes > MOST_BYTES {
                    break;
                }
                let extract = || records.body(message.body).map(|raw| content::visible_text(&raw).into());
                texts.push(self.0.texts.0.get_or_insert_with(&message.id, extract)?);
            }
            Ok(texts)
        });
        texts.unwrap_or_default()
    }
}
