//! `replygate scan`.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::{
    Common, Outcome, connect, exit_code,
    output::{self, say},
    saved::{Messages, files_in},
};
use crate::{
    client::Call,
    config::{ConfigError, Limits},
    content,
    gateway::Rescanned,
    model::{Action, Finding, Page, Paging},
    sanitize::Sanitizer,
};

#[derive(Args)]
pub struct Scan {
    /// Messages (.eml), mbox files, Maildirs or documents, or - for standard input
    #[arg(required_unless_present = "sent", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Scan the mail that the gateway has sent, under today's rules
    #[arg(long, conflicts_with_all = ["files", "agent"])]
    sent: bool,
    /// Use this agent's actions
    #[arg(long)]
    agent: Option<String>,
}

#[derive(Serialize)]
struct Line<'a> {
    file: &'a str,
    /// Which message of an mbox, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<usize>,
    action: &'a str,
    findings: &'a [Finding],
}

struct Report {
    is_json: bool,
    /// Draws only on a terminal.
    bar: ProgressBar,
    scanned: usize,
    found: usize,
    has_failed: bool,
}

impl Report {
    fn new(common: &Common, bar: ProgressBar) -> Self {
        Self { is_json: common.json, bar, scanned: 0, found: 0, has_failed: false }
    }

    fn add(&mut self, name: &str, findings: &[Finding], json: &impl Serialize) -> io::Result<()> {
        self.scanned += 1;
        self.found += usize::from(!findings.is_empty());
        if self.is_json {
            return self.bar.suspend(|| output::json(json));
        }
        findings.iter().try_for_each(|Finding { rule, action, location, count }| {
            self.bar.suspend(|| say!("{action:6}  {}: {rule} in {location} ({count})", output::line(name)))
        })
    }

    fn fail(&mut self, name: &str, error: &anyhow::Error) {
        self.bar.suspend(|| eprintln!("replygate: {}", output::line(&format!("cannot scan {name}: {error:#}"))));
        self.has_failed = true;
    }

    fn finish(self) -> Outcome {
        self.bar.finish_and_clear();
        if !self.is_json {
            say!("{} scanned, {} with findings", self.scanned, self.found)?;
        }
        Ok(exit_code(self.has_failed || self.found > 0))
    }
}

impl Scan {
    pub async fn run(self, common: &Common) -> Outcome {
        if self.sent {
            return scan_sent(common).await;
        }
        let config = common.config_if_any()?;
        let sanitizer = config.as_ref().map(Sanitizer::new).transpose()?.unwrap_or_default();
        if let Some(agent) = self.agent.as_ref().filter(|&name| !config.iter().any(|c| c.agents.contains_key(name))) {
            return Err(ConfigError(format!("the configuration has no agent {agent:?}")).into());
        }
        let most_bytes =
            2 * config.map_or(0, |config| config.limits.message_bytes).max(Limits::default().message_bytes);
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {eta}")?;
        let mut report = Report::new(common, ProgressBar::new(0).with_style(style));
        let mut files = Vec::new();
        for path in &self.files {
            match files_in(path) {
                Ok(found) => files.extend(found),
                Err(error) => report.fail(&path.to_string_lossy(), &error),
            }
        }
        report.bar.set_length(files.iter().flat_map(|path| path.metadata()).map(|metadata| metadata.len()).sum());

        for path in files {
            let file = &path.to_string_lossy();
            let opened = if path == Path::new("-") { File::open("/dev/stdin") } else { File::open(&path) };
            let mut messages = match opened {
                Ok(opened) => Messages::new(report.bar.wrap_read(opened), most_bytes),
                Err(error) => {
                    report.fail(file, &error.into());
                    continue;
                }
            };
            while let Some(saved) = messages.next() {
                let index = messages.is_mbox.then_some(messages.count);
                let name = index.map_or_else(|| file.to_string(), |index| format!("{file}#{index}"));
                let filename = path.file_name().unwrap_or_default().to_string_lossy();
                match saved.and_then(|saved| Ok(content::draft_from_saved(saved, &filename)?)) {
                    Ok((draft, from)) => {
                        let agent = self.agent.as_deref();
                        let findings = &mut sanitizer.check_sender(agent, &from);
                        findings.extend(sanitizer.check(agent, draft, &Vec::new).await.findings);
                        let action = Finding::strictest(findings).map_or("pass", Action::as_str);
                        report.add(&name, findings, &Line { file, index, action, findings })?;
                    }
                    Err(error) => report.fail(&name, &error),
                }
            }
        }
        report.finish()
    }
}

async fn scan_sent(common: &Common) -> Outcome {
    let gateway = connect::admin(common).await?;
    let mut report = Report::new(
        common,
        ProgressBar::no_length().with_style(ProgressStyle::with_template("{spinner} {pos} scanned")?),
    );
    // Small pages, since one message may take its extractor's whole time.
    let mut paging = Paging { cursor: None, limit: Some(20) };
    loop {
        let page: Page<Rescanned> = gateway.get("/v1/admin/sent/scan").query(&paging).answer().await?;
        for Rescanned { id, action, findings, .. } in &page.items {
            let file = &id.to_string();
            report.add(file, findings, &Line { file, index: None, action, findings })?;
        }
        report.bar.set_position(report.scanned as u64);
        paging.cursor = page.next;
        if paging.cursor.is_none() {
            return report.finish();
        }
    }
}
