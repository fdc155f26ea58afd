//! `replygate review`: sends that wait for an admin.

use std::io;

use clap::{Args, Subcommand};

use super::{
    Common, Outcome, connect,
    list::Pages,
    mail,
    message::{Start, show_rest},
    output::{self, joined, say},
    report::{findings, optional, when},
    send::show_sent,
};
use crate::{
    gateway::{Mark, Note, ReviewDetail, ReviewItem},
    model::MessageId,
};

#[derive(Subcommand)]
pub enum Review {
    /// List held sends, oldest first
    List(Pages),
    /// Show a held send and why it was held
    Show {
        id: MessageId,
        #[command(flatten)]
        start: Start,
    },
    /// Let it leave
    Approve(Decision),
    /// Keep it from leaving. The agent gets a job with the note
    Deny(Decision),
}

#[derive(Args)]
pub struct Decision {
    id: MessageId,
    /// Why, for the audit log
    #[arg(long, default_value = "", hide_default_value = true)]
    note: String,
}

impl Review {
    pub async fn run(self, common: &Common) -> Outcome {
        let gateway = connect::admin(common).await?;
        let (verb, Decision { id, note }) = match self {
            Self::List(pages) => {
                let heads = ["ID", "HELD", "AGENT", "WHY", "TO", "SUBJECT"];
                return pages.print(common, || gateway.get("/v1/reviews"), heads, row).await;
            }
            Self::Show { id, start } => {
                return common.ask(gateway.get(&format!("/v1/reviews/{id}")).query(&start.window()), show).await;
            }
            Self::Approve(decision) => ("approve", decision),
            Self::Deny(decision) => ("deny", decision),
        };
        common.ask(gateway.post(&format!("/v1/reviews/{id}/{verb}"), &Note { note }), show_sent).await
    }
}

fn why(item: &ReviewItem) -> String {
    let rules = item.findings.iter().map(|finding| finding.rule.as_str());
    joined(item.after_complaint.then_some("a spam complaint").into_iter().chain(rules))
}

fn row(item: &ReviewItem) -> [String; 6] {
    [item.id.to_string(), when(item.at), item.agent.clone(), why(item), joined(&item.recipients), item.subject.clone()]
}

fn show(ReviewDetail { item, message, marks, parts }: &ReviewDetail) -> io::Result<()> {
    let text = &message.reading.text;
    let mut rows = vec![
        ("Message", item.id.to_string()),
        ("Held", format!("{} for {}", when(item.at), why(item))),
        ("Agent", item.agent.clone()),
        ("Session", item.session_id.to_string()),
        ("Recipients", joined(&item.recipients)),
        ("Rationale", optional(item.rationale.as_ref())),
    ];
    rows.extend(findings(&item.findings));
    let marked = parts.iter().map(|part| (part.location.as_str(), &part.text, &part.marks));
    for (location, text, marks) in [("the text", text, marks)].into_iter().chain(marked) {
        let found = |mark: &Mark| Some(format!("{}: {} (in {location})", mark.rule, text.get(mark.start..mark.end)?));
        rows.extend(marks.iter().filter_map(found).map(|found| ("Found", found)));
    }
    output::fields(&rows)?;
    say!("")?;
    mail::show(&message.reading, None, text)?;
    for part in parts {
        say!("\nIts {}:", part.location)?;
        output::quoted(&part.text)?;
    }
    show_rest(message.next_offset)
}
