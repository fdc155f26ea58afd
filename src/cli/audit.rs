//! `replygate audit`: searching, verifying and exporting the log.

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Result, ensure};
use clap::Subcommand;
use serde_json::Value;

use super::{
    Common, Outcome, connect, exit_code,
    list::Pages,
    output::{self, joined},
    report::{optional, when},
    save::save,
    values::Period,
};
use crate::{
    client::{Call, Client, Failure},
    config,
    gateway::{AuditFilter, AuditReport},
    model::{AuditContent, AuditHead, AuditRecord, Event, SessionId},
};

const COLUMNS: [&str; 21] = [
    "seq",
    "at",
    "event",
    "credential",
    "session",
    "message",
    "message_id",
    "job",
    "outcome",
    "detail",
    "recipients",
    "subject",
    "body_sha256",
    "findings",
    "modified",
    "rationale",
    "context_summary",
    "confidence",
    "approver",
    "note",
    "hash",
];

#[derive(Subcommand)]
pub enum Audit {
    /// Search the log, newest first
    #[command(mut_arg("limit", |limit| limit.help("Stop after this many [default: 100]")))]
    List {
        /// Such as send, refusal, mail_held or approval
        #[arg(long)]
        event: Option<Event>,
        /// Only this session's
        #[arg(long, value_name = "ID")]
        session: Option<SessionId>,
        /// Text anywhere in the entry, in any case
        #[arg(long)]
        text: Option<String>,
        #[command(flatten)]
        period: Period,
        #[command(flatten)]
        pages: Pages,
    },
    /// Find any changed, removed or reordered entry, and print the head hash
    Verify {
        /// Check this export instead, with no daemon or configuration
        file: Option<PathBuf>,
    },
    /// Write the whole log: one JSON entry a line, then the head
    Export {
        /// [default: standard output]
        #[arg(long, value_name = "FILE")]
        to: Option<PathBuf>,
        /// Write a table for a spreadsheet instead. It cannot be verified
        #[arg(long, conflicts_with = "json")]
        csv: bool,
    },
}

impl Audit {
    pub async fn run(self, common: &Common) -> Outcome {
        match self {
            Self::List { event, session, text, period: Period { since, until }, mut pages } => {
                let (gateway, filter) =
                    (connect::admin(common).await?, AuditFilter { event, session_id: session, text, since, until });
                let heads = ["SEQ", "TIME", "EVENT", "OUTCOME", "BY", "SESSION", "ABOUT"];
                pages.is_search = true;
                pages.print(common, || gateway.get("/v1/audit").query(&filter), heads, row).await
            }
            Self::Verify { file } => {
                let report = match file {
                    Some(file) => {
                        AuditReport::of_export(config::read_text(&file)?.lines().map(|line| Ok(line.into())))?
                    }
                    None => connect::admin(common).await?.get("/v1/audit/verify").answer().await?,
                };
                common.report(&report, show_report)?;
                Ok(exit_code(!report.valid))
            }
            Self::Export { to, csv } => {
                let gateway = connect::admin(common).await?;
                match to {
                    Some(path) => save(&path, async |file| export(&gateway, csv, false, file).await).await?,
                    None => export(&gateway, csv, io::stdout().is_terminal(), io::stdout()).await?,
                }
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

fn row(record: &AuditRecord) -> [String; 7] {
    let entry = record.entry().unwrap_or_default();
    let content = record.content.as_ref().and_then(|content| serde_json::from_str(content.get()).ok());
    let AuditContent { recipients, subject, .. } = content.unwrap_or_default();
    let id =
        entry.job.map(|id| id.to_string()).or(entry.message.map(|id| id.to_string())).filter(|_| subject.is_none());
    [
        record.seq.to_string(),
        when(entry.at),
        entry.event.to_string(),
        optional(entry.outcome),
        optional(entry.approver.or(entry.credential)),
        optional(entry.session),
        joined(recipients.into_iter().chain(subject).chain(id).chain(entry.detail)),
    ]
}

fn show_report(AuditReport { head, problem, .. }: &AuditReport) -> io::Result<()> {
    match problem {
        Some(problem) => output::fields(&[("Log", format!("BROKEN: {problem}"))]),
        None => output::fields(&[
            ("Log", "intact".into()),
            ("Entries", head.entries.to_string()),
            ("Head", head.head.clone()),
        ]),
    }
}

async fn export(gateway: &Client, as_csv: bool, is_terminal: bool, to: impl Write) -> Result<()> {
    let (mut response, mut to) = (gateway.get("/v1/audit/export").done().await?, io::BufWriter::new(to));
    let (mut pending, mut is_whole) = (Vec::new(), false);
    if as_csv {
        to.write_all(&csv_line(COLUMNS.map(String::from))?)?;
    }
    while let Some(chunk) = response.chunk().await.map_err(Failure::from)? {
        pending.extend(chunk);
        let end = memchr::memrchr(b'\n', &pending).map_or(0, |at| at + 1);
        for line in str::from_utf8(pending.drain(..end).as_slice())?.lines() {
            is_whole = serde_json::from_str::<AuditHead>(line).is_ok();
            match (as_csv, is_terminal) {
                (true, _) if is_whole => {}
                (true, _) => to.write_all(&csv_line(cells(&serde_json::from_str(line)?))?)?,
                (false, true) => writeln!(to, "{}", output::line(line))?,
                // The hashes cover these very bytes.
                (false, false) => writeln!(to, "{line}")?,
            }
        }
    }
    ensure!(is_whole, "the export was cut short");
    Ok(to.flush()?)
}

fn cells(record: &Value) -> [String; COLUMNS.len()] {
    fn text(value: &Value) -> String {
        match value {
            Value::String(text) => text.clone(),
            Value::Array(items) => joined(items.iter().map(text)),
            other => other.to_string(),
        }
    }
    let field = |name| [&record["entry"], &record["content"], record].into_iter().find_map(|part| part.get(name));
    COLUMNS.map(|name| inert(&field(name).map(text).unwrap_or_default()))
}

/// An apostrophe keeps a spreadsheet from reading a formula. Where `;` is the separator, one can start after it too.
fn inert(text: &str) -> String {
    let starts_formula =
        |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let guarded = |part: &str| format!("{}{part}", if starts_formula(part) { "'" } else { "" });
    output::line(text).split_inclusive(';').map(guarded).collect()
}

fn csv_line(cells: [String; COLUMNS.len()]) -> Result<Vec<u8>> {
    let mut line = csv::Writer::from_writer(Vec::new());
    line.write_record(cells)?;
    Ok(line.into_inner()?)
}
