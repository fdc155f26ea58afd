//! Reading a stored message. Its text is extracted now, not when it came.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::{Direction, Gateway, Result, off_thread};
use crate::{
    content::{self, Form, extract},
    model::{
        Attachment, Authentication, Caller, Code, Flag, MatchedBy, Message, MessageId, Reading, Refusal, Scope,
        Session, SessionId, Time, Way,
    },
    policy::{access, inbound},
    sanitize::Sanitizer,
};

const DEFAULT_CHARS: usize = 32_000;
const MOST_CHARS: usize = 1_000_000;
/// Larger messages are rendered away from the threads that serve connections.
const INLINE_BYTES: usize = 32 << 10;
const FILES_AT_ONCE: usize = 16;

/// Which part of a long text to return.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Window {
    /// In characters: the `next_offset` of the answer before.
    pub offset: Option<usize>,
    /// In characters. Default: 32,000; at most 1,000,000.
    pub limit: Option<usize>,
}

impl Window {
    /// Cuts `text` down, and returns where the rest starts if there is more.
    pub(super) fn cut(self, text: &mut String) -> Option<usize> {
        let (offset, limit) = (self.offset.unwrap_or(0), self.limit.unwrap_or(DEFAULT_CHARS).clamp(1, MOST_CHARS));
        let byte_at = |text: &str, chars| text.char_indices().nth(chars).map(|(at, _)| at);
        text.drain(..byte_at(text, offset).unwrap_or(text.len()));
        let end = byte_at(text, limit).filter(|_| text.len() > limit)?;
        text.truncate(end);
        Some(offset + limit)
    }

    pub(super) fn cut_reading(self, reading: &mut Reading) -> Option<usize> {
        self.cut(&mut reading.text).max(self.cut(&mut reading.extracted_text))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct MessageView {
    pub id: MessageId,
    pub session_id: SessionId,
    pub direction: Direction,
    pub at: Time,
    #[serde(flatten)]
    pub reading: Reading,
    /// For a received message.
    pub authentication: Option<Authentication>,
    /// `text` or `extracted_text` goes on at `next_offset`.
    pub truncated: bool,
    pub next_offset: Option<usize>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AttachmentText {
    /// `ok`, or why there is no text: `encrypted`, `unsupported`, `no_text`, `too_large` or `failed`.
    pub status: String,
    pub text: Option<String>,
    pub flags: Vec<Flag>,
    pub truncated: bool,
    pub next_offset: Option<usize>,
}

/// Runs the detectors over all that an agent is about to read.
pub(super) fn screen(reading: &mut Reading, agent: &str, sanitizer: &Sanitizer) {
    let Reading { subject, text, extracted_text, from, to, cc, links, attachments, flags, .. } = reading;
    let in_text = sanitizer.screen_inbound(agent, text);
    let names = from.iter_mut().chain(to).chain(cc).filter_map(|mailbox| mailbox.name.as_mut());
    let links = links.iter_mut().flat_map(|link| [Some(&mut link.url), link.label.as_mut()]).flatten();
    let files = attachments.iter_mut().map(|attachment| &mut attachment.filename);
    // The extracted text is part of the text, so it is clean if that is.
    let others = [subject].into_iter().chain(in_text.then_some(extracted_text)).chain(names).chain(links).chain(files);
    if others.fold(in_text, |found, field| sanitizer.screen_inbound(agent, field) | found) {
        flags.push(Flag::SensitiveContent);
    }
}

impl Gateway {
    pub async fn get_message(&self, caller: &Caller, id: MessageId, window: Window) -> Result<MessageView> {
        let (message, session) = self.readable(caller, id)?;
        let matched_by = message.received().map(|received| received.matched_by);
        let view = self.render(caller, message, &session, window).await?;
        match matched_by.and_then(|way| inbound::holds_after_reading(&view.reading.flags, way == MatchedBy::Admin)) {
            Some(reason) if !caller.is_admin() => Err(Code::Forbidden
                .because(format!("This message needs an admin's release ({reason}). Carry on without it."))),
            _ => Ok(view),
        }
    }

    /// The message as it came or left, hidden text and all, so only for admins.
    pub fn message_source(&self, caller: &Caller, id: MessageId) -> Result<Bytes> {
        access::admin(caller)?;
        let (message, _) = self.readable(caller, id)?;
        self.read(|records| Ok(records.body(message.body)?))
    }

    pub async fn get_attachment(&self, caller: &Caller, id: MessageId, index: usize) -> Result<(Attachment, Bytes)> {
        self.attachment(caller, id, index, Form::AsSent).await
    }

    async fn attachment(
        &self,
        caller: &Caller,
        id: MessageId,
        index: usize,
        form: Form,
    ) -> Result<(Attachment, Bytes)> {
        self.get_message(caller, id, Window::default()).await?;
        let gateway = self.clone();
        let found = off_thread(move || {
            let raw = gateway.read(|records| Ok(records.body(records.must_get::<Message>(id)?.body)?))?;
            Ok(content::attachment(&raw, index, form))
        });
        found
            .await?
            .map(|(attachment, bytes)| (attachment, bytes.into()))
            .ok_or_else(|| Refusal::not_found("attachment"))
    }

    pub async fn attachment_text(
        &self,
        caller: &Caller,
        id: MessageId,
        index: usize,
        window: Window,
    ) -> Result<AttachmentText> {
        // A file stays in memory while it waits for an extractor.
        static TURNS: Semaphore = Semaphore::const_new(FILES_AT_ONCE);
        let _turn = TURNS.acquire().await;
        let (attachment, bytes) = self.attachment(caller, id, index, Form::Utf8).await?;
        let mut answer =
            AttachmentText { status: "ok".into(), text: None, flags: Vec::new(), truncated: false, next_offset: None };
        let extracted = match extract::text(bytes, &attachment.filename).await {
            Ok(text) => text,
            Err(why) => return Ok(AttachmentText { status: why.to_string(), ..answer }),
        };
        let (settings, agent) = (self.settings(), caller.agent().map(str::to_owned));
        off_thread(move || {
            let mut text = content::strip_invisible(&extracted).into_owned();
            answer.flags.extend((text.len() < extracted.len()).then_some(Flag::InvisibleCharacters));
            answer.flags.extend(text.contains(char::REPLACEMENT_CHARACTER).then_some(Flag::Unreadable));
            let is_sensitive = agent.is_some_and(|agent| settings.sanitizer.screen_inbound(&agent, &mut text));
            answer.flags.extend(is_sensitive.then_some(Flag::SensitiveContent));
            let next_offset = window.cut(&mut text);
            Ok(AttachmentText { text: Some(text), truncated: next_offset.is_some(), next_offset, ..answer })
        })
        .await
    }

    fn readable(&self, caller: &Caller, id: MessageId) -> Result<(Message, Session)> {
        access::admin_or(caller, Scope::Read)?;
        self.read(|records| {
            let message = records.get::<Message>(id)?.filter(|message| caller.is_admin() || message.way != Way::Report);
            let session = message.as_ref().map(|message| records.must_get::<Session>(message.session)).transpose()?;
            let session = session.filter(|session| access::reaches(caller, &session.agent, session.id));
            message.zip(session).ok_or_else(|| Refusal::not_found("message"))
        })
    }

    pub(super) async fn render(
        &self,
        caller: &Caller,
        message: Message,
        session: &Session,
        window: Window,
    ) -> Result<MessageView> {
        let (gateway, bindings, size) = (self.clone(), session.bindings.clone(), message.body.size);
        let agent = caller.agent().map(str::to_owned);
        let render = move || {
            let settings = gateway.settings();
            let raw = gateway.read(|records| Ok(records.body(message.body)?))?;
            let history = || gateway.texts_of(message.session, |earlier| earlier.id < message.id);
            let context =
                content::Context { history: &history, bindings: &bindings, providers: &settings.config.providers };
            let mut reading = content::read(&raw, &context);
            if let (Some(agent), Some(_)) = (&agent, message.received()) {
                screen(&mut reading, agent, &settings.sanitizer);
            }
            let next_offset = window.cut_reading(&mut reading);
            let (direction, Message { id, session: session_id, at, way, .. }) = (message.direction(), message);
            let authentication = if let Way::Received(received) = way {
                reading.flags.extend(received.flags);
                Some(received.authentication)
            } else {
                None
            };
            Ok(MessageView {
                id,
                session_id,
                direction,
                at,
                reading,
                authentication,
                truncated: next_offset.is_some(),
                next_offset,
            })
        };
        if size <= INLINE_BYTES { render() } else { off_thread(render).await }
    }
}
