//! `replygate quarantine`: held and rejected mail.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::json;

use super::{
    Common, Outcome, connect,
    list::{Pages, gather},
    mail,
    message::{Start, show_rest},
    output::{self, joined, say},
    report::{optional, when},
    save::{download, save},
    values::Period,
};
use crate::{
    client::{Call, Client},
    config::ConfigError,
    gateway::{BulkOutcome, QuarantineDetail, QuarantineFilter, QuarantineItem, Release, Released},
    model::{MessageId, Party, Reason, SessionId, Verdict},
};

#[derive(Subcommand)]
pub enum Quarantine {
    /// List held and rejected mail, newest first
    List {
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        pages: Pages,
    },
    /// Show a message, and explain the decision row by row
    Show {
        id: MessageId,
        #[command(flatten)]
        start: Start,
    },
    /// Let mail through to its agent. With ids, --session names the session to put it in
    Release {
        #[command(flatten)]
        selection: Selection,
        /// Also bind the sender, so that its next mail is queued
        #[arg(long, requires = "ids")]
        bind: bool,
        /// Bind the sender, but do not let the agent write to it
        #[arg(long, requires = "ids")]
        receive_only: bool,
    },
    /// Delete mail
    Dismiss(Selection),
    /// Write fixtures for `replay`: NAME.eml and NAME.json
    Export {
        #[command(flatten)]
        selection: Selection,
        /// The folder to write in
        #[arg(long, value_name = "DIR")]
        to: PathBuf,
        /// The name for a single fixture [default: the message's id]
        #[arg(long, requires = "ids")]
        name: Option<String>,
    },
}

#[derive(Args)]
pub struct Filter {
    /// hold or reject
    #[arg(long)]
    verdict: Option<Verdict>,
    /// Such as unverified or sender_not_bound
    #[arg(long)]
    reason: Option<Reason>,
    /// An address, or a domain with its subdomains
    #[arg(long, value_name = "PARTY")]
    sender: Option<Party>,
    /// The session that the mail matched
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    #[command(flatten)]
    period: Period,
}

impl From<Filter> for QuarantineFilter {
    fn from(Filter { verdict, reason, sender, session, period: Period { since, until } }: Filter) -> Self {
        Self { verdict, reason, sender, session_id: session, since, until }
    }
}

#[derive(Args)]
pub struct Selection {
    /// The messages; or leave them out and give filters
    #[arg(value_name = "ID")]
    ids: Vec<MessageId>,
    #[command(flatten)]
    filter: Filter,
}

enum Selected {
    Ids(Vec<MessageId>),
    Matches(QuarantineFilter),
}

impl Selection {
    fn check(self) -> Result<Selected, ConfigError> {
        let filter = QuarantineFilter::from(self.filter);
        match (self.ids.is_empty(), filter == QuarantineFilter::default()) {
            (false, true) => Ok(Selected::Ids(self.ids)),
            (true, false) => Ok(Selected::Matches(filter)),
            _ => Err(ConfigError("give either ids or filters, such as --reason no_session".into())),
        }
    }
}

fn at(id: MessageId, rest: &str) -> String {
    format!("/v1/quarantine/{id}{rest}")
}

impl Quarantine {
    pub async fn run(self, common: &Common) -> Outcome {
        let gateway = connect::admin(common).await?;
        match self {
            Self::List { filter, pages } => {
                let filter = QuarantineFilter::from(filter);
                let heads = ["ID", "RECEIVED", "VERDICT", "REASON", "FROM", "SUBJECT"];
                pages.print(common, || gateway.get("/v1/quarantine").query(&filter), heads, row).await
            }
            Self::Show { id, start } => common.ask(gateway.get(&at(id, "")).query(&start.window()), show).await,
            Self::Release { mut selection, bind, receive_only } => {
                let session_id = selection.filter.session.take_if(|_| !selection.ids.is_empty());
                release(common, &gateway, selection.check()?, Release { session_id, bind, receive_only }).await
            }
            Self::Dismiss(selection) => dismiss(common, &gateway, selection.check()?).await,
            Self::Export { selection, to, name } => export(common, &gateway, selection.check()?, &to, name).await,
        }
    }
}

async fn release(common: &Common, gateway: &Client, selected: Selected, request: Release) -> Outcome {
    let mut ids = match selected {
        Selected::Ids(ids) => ids,
        // `release $id --session S` with an empty variable must not let all of a session's forgeries through.
        Selected::Matches(filter)
            if QuarantineFilter { session_id: None, ..filter.clone() } == QuarantineFilter::default() =>
        {
            return Err(
                ConfigError("give ids, or one more filter than --session, such as --verdict hold".into()).into()
            );
        }
        Selected::Matches(filter) => {
            let show = |outcome: &BulkOutcome| match outcome {
                BulkOutcome { done, skipped: 0 } => say!("Released {done}."),
                BulkOutcome { done, skipped } => {
                    say!("Released {done}. Left {skipped}: release one by its id to see why.")
                }
            };
            return common.ask(gateway.post("/v1/quarantine/release", &filter), show).await;
        }
    };
    // Oldest first, so that the agent gets them in the order they came.
    ids.sort_unstable_by(|a, b| b.cmp(a));
    while let Some(id) = ids.pop() {
        let released = gateway.post(&at(id, "/release"), &request).answer::<Released>().await.context(id)?;
        ids.retain(|other| *other != id && !released.also_released.contains(other));
        let limit = if request.receive_only { " (receive only)" } else { "" };
        common.report(&released, |released| {
            output::fields(&[
                ("Released", id.to_string()),
                ("Session", released.session_id.to_string()),
                ("Job", released.job_id.map_or("none: a copy was already queued".into(), |job| job.to_string())),
                ("Bound", released.bound.as_ref().map_or("nothing".into(), |party| format!("{party}{limit}"))),
                ("Also released", joined(&released.also_released)),
            ])
        })?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn dismiss(common: &Common, gateway: &Client, selected: Selected) -> Outcome {
    let outcome = match selected {
        Selected::Matches(filter) => gateway.post("/v1/quarantine/dismiss", &filter).answer().await?,
        Selected::Ids(ids) => {
            for &id in &ids {
                gateway.request(Method::POST, &at(id, "/dismiss")).done().await.context(id)?;
            }
            BulkOutcome { done: ids.len(), skipped: 0 }
        }
    };
    common.report(&outcome, |outcome| say!("Dismissed {}.", outcome.done))
}

async fn export(common: &Common, gateway: &Client, selected: Selected, folder: &Path, name: Option<String>) -> Outcome {
    let ids = match selected {
        Selected::Ids(ids) => ids,
        Selected::Matches(filter) => {
            let list = gather(|| gateway.get("/v1/quarantine").query(&filter), None, usize::MAX).await?;
            list.map(|item: QuarantineItem| item.id).items
        }
    };
    if name.is_some() && ids.len() > 1 {
        return Err(ConfigError("--name takes a single id".into()).into());
    }
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let mut written = Vec::new();
    for id in ids {
        let detail = gateway.get(&at(id, "")).answer::<QuarantineDetail>().await.context(id)?;
        let name = name.clone().unwrap_or_else(|| id.to_string());
        let [source, case] = ["eml", "json"].map(|ending| folder.join(format!("{name}.{ending}")));
        download(&source, gateway.get(&at(id, "/source"))).await?;
        save(&case, async |file| Ok(writeln!(file, "{}", serde_json::to_string_pretty(&detail.fixture)?)?)).await?;
        written.extend([source, case].map(|path| path.display().to_string()));
    }
    common.report(&json!({"files": written}), |_| {
        say!("{}", if written.is_empty() { "Nothing matches.".into() } else { written.join("\n") })
    })
}

fn row(QuarantineItem { id, received_at, verdict, reason, from, subject, .. }: &QuarantineItem) -> [String; 6] {
    [id as &dyn ToString, &when(*received_at), verdict, reason, &optional(from.as_ref()), subject]
        .map(ToString::to_string)
}

fn show(
    QuarantineDetail { item, explanation, would_bind, message, next_offset, fixture }: &QuarantineDetail,
) -> io::Result<()> {
    let envelope = &fixture.case.envelope;
    let would_bind = would_bind.as_ref().map(|party| format!("{party}, if released with --bind or --receive-only"));
    output::fields(&[
        ("Message", item.id.to_string()),
        ("Verdict", format!("{}: {}", item.verdict, item.reason)),
        ("Received", when(item.received_at)),
        ("Client", joined(envelope.ip.map(|ip| ip.to_string()).iter().chain([&envelope.helo]))),
        ("Envelope", format!("from <{}> to <{}>", envelope.mail_from, item.recipient)),
        ("Session", item.session_id.map_or("none; to release it, name one with --session".into(), |id| id.to_string())),
        ("Would bind", optional(would_bind)),
    ])?;
    say!("")?;
    mail::explain(explanation)?;
    say!("")?;
    mail::show(message, Some(&fixture.case.authentication), &message.text)?;
    show_rest(*next_offset)
}
