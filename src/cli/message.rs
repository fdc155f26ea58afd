//! `replygate message`: reading what was sent or queued.

use std::{io, path::PathBuf, process::ExitCode};

use anyhow::bail;
use clap::{Args, Subcommand};
use serde_json::json;

use super::{
    Common, Outcome, connect, mail,
    output::{self, joined, say},
    save::download,
};
use crate::{
    client::Call,
    gateway::{AttachmentText, MessageView, Window},
    model::MessageId,
};

#[derive(Subcommand)]
pub enum Message {
    /// Show a message as an agent sees it
    Show {
        id: MessageId,
        /// Show quoted history too
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        start: Start,
    },
    /// Show an attachment's text, or save its bytes
    Attachment {
        id: MessageId,
        /// As `message show` lists it
        index: usize,
        /// Save the attachment itself in this file
        #[arg(long, value_name = "FILE", conflicts_with = "offset")]
        to: Option<PathBuf>,
        #[command(flatten)]
        start: Start,
    },
}

#[derive(Args)]
pub struct Start {
    /// Go on with a text of over a million characters from here
    #[arg(long, value_name = "N")]
    offset: Option<usize>,
}

impl Start {
    pub fn window(&self) -> Window {
        Window { offset: self.offset, limit: Some(1_000_000) }
    }
}

pub fn show_rest(next_offset: Option<usize>) -> io::Result<()> {
    next_offset.iter().try_for_each(|offset| say!("\nThe text goes on at --offset {offset}."))
}

impl Message {
    pub async fn run(self, common: &Common) -> Outcome {
        let gateway = connect::either(common).await?;
        match self {
            Self::Show { id, all, start } => {
                let show = |MessageView { reading, authentication, next_offset, .. }: &MessageView| {
                    mail::show(
                        reading,
                        authentication.as_ref(),
                        if all { &reading.text } else { &reading.extracted_text },
                    )?;
                    show_rest(*next_offset)
                };
                common.ask(gateway.get(&format!("/v1/messages/{id}")).query(&start.window()), show).await
            }
            Self::Attachment { id, index, to: Some(file), .. } => {
                let size = download(&file, gateway.get(&format!("/v1/messages/{id}/attachments/{index}"))).await?;
                let saved = json!({"file": file.to_string_lossy(), "size_bytes": size});
                common.report(&saved, |_| say!("Saved {size} bytes in {}.", file.display()))
            }
            Self::Attachment { id, index, to: None, start } => {
                let request =
                    gateway.get(&format!("/v1/messages/{id}/attachments/{index}/text")).query(&start.window());
                let attachment: AttachmentText = request.answer().await?;
                common.report(&attachment, |AttachmentText { text, flags, next_offset, .. }| {
                    output::fields(&[("Flags", joined(flags))])?;
                    text.iter().try_for_each(|text| output::quoted(text))?;
                    show_rest(*next_offset)
                })?;
                if attachment.text.is_none() {
                    bail!("the attachment gives no text ({}); save it with --to FILE", attachment.status);
                }
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}
