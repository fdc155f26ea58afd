//! `replygate send`: mail in a session, a preview of it, or an escalation.

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::Result;
use clap::Args;

use super::{
    Common, Outcome, connect,
    output::{self, joined, say},
    report::{findings, when},
    values,
};
use crate::{
    config::{self, ConfigError},
    gateway::{Apply, Escalation, Previewed, Sent},
    model::{Draft, DraftAttachment, Invalid, SessionId},
};

#[derive(Args)]
pub struct Send {
    /// A confined token implies it
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// A follow-up may leave it out
    #[arg(long, conflicts_with = "apply")]
    subject: Option<String>,
    /// The message [default: standard input]
    #[arg(long, conflicts_with = "apply", allow_hyphen_values = true, value_parser = prose)]
    text: Option<String>,
    #[command(flatten)]
    letter: Letter,
    /// Send nothing: show what would leave, and a token for --apply
    #[arg(long, conflicts_with_all = ["apply", "escalate", "idempotency_key"])]
    preview: bool,
    /// Send the draft that --preview gave this token for
    #[arg(long, value_name = "TOKEN", conflicts_with_all = ["Letter", "escalate", "idempotency_key"])]
    apply: Option<String>,
    /// Write to the operators instead, without using the turn
    #[arg(long, requires = "subject", conflicts_with = "Letter")]
    escalate: bool,
    /// A repeat with the same key gets the first answer, and sends nothing
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
}

#[derive(Args)]
struct Letter {
    /// A recipient. A follow-up may leave it out
    #[arg(long, value_name = "ADDRESS")]
    to: Vec<String>,
    /// A recipient of a copy
    #[arg(long, value_name = "ADDRESS")]
    cc: Vec<String>,
    /// A recipient of a blind copy
    #[arg(long, value_name = "ADDRESS")]
    bcc: Vec<String>,
    /// An HTML version of the text
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// A file to attach
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// The message to answer [default: the latest]
    #[arg(long, value_name = "ID")]
    in_reply_to: Option<String>,
    /// Why this is sent, for the audit log
    #[arg(long, value_name = "TEXT")]
    rationale: Option<String>,
    /// What the agent knew, for the audit log
    #[arg(long, value_name = "TEXT")]
    context_summary: Option<String>,
    /// From 0 to 1, for the audit log
    #[arg(long, value_name = "NUMBER")]
    confidence: Option<f64>,
}

impl Letter {
    fn draft(self, subject: Option<String>, text: String) -> Result<Draft> {
        let Self { to, cc, bcc, html, attach, in_reply_to, rationale, context_summary, confidence } = self;
        let html = html.as_deref().map(config::read_text).transpose()?;
        let attachments = attach.iter().map(|path| attachment(path)).collect::<Result<_, _>>()?;
        Ok(Draft { to, cc, bcc, subject, text, html, in_reply_to, attachments, rationale, context_summary, confidence })
    }
}

/// A text may start with a dash, but `--text $empty --preview` must not send the word "--preview".
fn prose(text: &str) -> Result<String, Invalid> {
    let is_option = text.starts_with("--") && !text.contains(char::is_whitespace);
    if is_option { Err(Invalid::new(text, "a text, but an option")) } else { Ok(text.into()) }
}

fn attachment(path: &Path) -> Result<DraftAttachment, ConfigError> {
    let content =
        std::fs::read(path).map_err(|error| ConfigError(format!("cannot read {}: {error}", path.display())))?;
    let unknown = if str::from_utf8(&content).is_ok() { "text/plain" } else { "application/octet-stream" };
    Ok(DraftAttachment {
        filename: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        content_type: infer::get(&content).map_or(unknown, |kind| kind.mime_type()).into(),
        content_id: None,
        content: content.into(),
    })
}

impl Send {
    pub async fn run(self, common: &Common) -> Outcome {
        let gateway = connect::agent()?;
        let session = values::session(&gateway, self.session).await?;
        let at = |rest: &str| format!("/v1/sessions/{session}/{rest}");
        if let Some(confirmation_token) = self.apply {
            return common.ask(gateway.post(&at("apply"), &Apply { confirmation_token }), show_sent).await;
        }
        let text = self.text.map_or_else(values::standard_input, Ok)?;
        // An empty pipe usually means that the command before it failed, and a send cannot be taken back.
        if text.trim().is_empty() && self.letter.attach.is_empty() && self.letter.html.is_none() {
            return Err(ConfigError("the message is empty: give --text, or the text on standard input".into()).into());
        }
        let mut request = if self.escalate {
            gateway.post(&at("escalations"), &Escalation { subject: self.subject.unwrap_or_default(), text })
        } else {
            let draft = self.letter.draft(self.subject, text)?;
            if self.preview {
                return common
                    .ask(gateway.post(&at("previews"), &draft), |preview| show_preview(preview, session))
                    .await;
            }
            gateway.post(&at("messages"), &draft)
        };
        if let Some(key) = self.idempotency_key {
            request = request.header("Idempotency-Key", key);
        }
        common.ask(request, show_sent).await
    }
}

pub fn show_sent(sent: &Sent) -> io::Result<()> {
    let mut rows = vec![
        ("Message", sent.id.to_string()),
        ("Status", sent.status.to_string()),
        ("Session", sent.session_id.to_string()),
        ("Message-ID", sent.message_id.clone()),
    ];
    rows.extend(findings(&sent.findings));
    output::fields(&rows)
}

fn show_preview(preview: &Previewed, session: SessionId) -> io::Result<()> {
    let message = &preview.message;
    let mut rows = vec![
        ("Would be", preview.status.to_string()),
        ("From", message.from.to_string()),
        ("To", joined(&message.to)),
        ("Cc", joined(&message.cc)),
        ("Bcc", joined(&message.bcc)),
        ("Subject", message.subject.clone()),
    ];
    rows.extend(
        message
            .attachments
            .iter()
            .map(|file| ("Attachment", format!("{}, {}, {} bytes", file.filename, file.content_type, file.size_bytes))),
    );
    rows.extend(findings(&preview.findings));
    output::fields(&rows)?;
    for text in [&message.text].into_iter().chain(&message.html) {
        output::quoted(text)?;
    }
    let (until, token) = (when(preview.expires_at), &preview.confirmation_token);
    say!("\nNothing was sent. To send this before {until}: replygate send --session {session} --apply {token}")
}
