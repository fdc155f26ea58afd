//! `replygate inspect`.

use std::{
    io::Read,
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use clap::Args;
use serde::Serialize;

use super::{
    Common, Outcome, exit_code, mail,
    output::{self, say},
};
use crate::{
    auth::Authenticator,
    config::Limits,
    content,
    gateway::{self, Inspected},
    model::Envelope,
    sanitize::Sanitizer,
};

#[derive(Args)]
pub struct Inspect {
    /// Saved messages (.eml), or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The address of the client that delivered it, for SPF
    #[arg(long)]
    ip: Option<IpAddr>,
    /// The client's HELO name
    #[arg(long, default_value = "", hide_default_value = true)]
    helo: String,
    /// The envelope sender
    #[arg(long, default_value = "", hide_default_value = true, value_name = "ADDRESS")]
    mail_from: String,
    /// Ask this resolver
    #[arg(long, value_name = "IP:PORT", conflicts_with = "no_dns")]
    dns: Option<SocketAddr>,
    /// Skip SPF, DKIM and DMARC
    #[arg(long)]
    no_dns: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    file: &'a str,
    #[serde(flatten)]
    message: &'a Inspected,
}

/// A saved message, as it was on the wire.
pub(super) fn read_message(path: &Path, limits: &Limits) -> anyhow::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    // Twice the limit, so that mail which is just too large can still be looked at.
    let (most, mut bytes) = (2 * limits.message_bytes.max(Limits::default().message_bytes), Vec::new());
    source.take(most as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= most, "it is over {most} bytes, far past limits.message_bytes");
    Ok(content::from_saved(&bytes))
}

impl Inspect {
    pub async fn run(self, common: &Common) -> Outcome {
        let config = common.config_if_any()?;
        let sanitizer = config.as_ref().map(Sanitizer::new).transpose()?.unwrap_or_default();
        let (mut dns, providers, limits) =
            config.map(|config| (config.dns, config.providers, config.limits)).unwrap_or_default();
        dns.servers = self.dns.map_or(dns.servers, |server| vec![server]);
        let authenticator = (!self.no_dns).then(|| Authenticator::new(&dns)).transpose()?;
        let envelope =
            Envelope { ip: self.ip, helo: self.helo, mail_from: self.mail_from.trim_matches(['<', '>']).into() };

        let mut has_failed = false;
        for path in &self.files {
            let file = &path.to_string_lossy();
            let raw = match read_message(path, &limits).with_context(|| format!("cannot read {file}")) {
                Ok(raw) => raw,
                Err(error) => {
                    output::warn(&format!("{error:#}"));
                    has_failed = true;
                    continue;
                }
            };
            let message = &gateway::inspect(&raw, &envelope, authenticator.as_ref(), &sanitizer, &providers).await;
            if common.json {
                output::json(&Line { file, message })?;
                continue;
            }
            say!("== {}", output::line(file))?;
            let problems = [("too_large", &message.past_limit), ("ambiguous_headers", &message.ambiguity)];
            for (reason, problem) in
                problems.into_iter().filter_map(|(reason, problem)| Some((reason, problem.as_ref()?)))
            {
                say!("The gate would reject it as {reason}: {}", output::line(problem))?;
            }
            mail::show(&message.reading, message.authentication.as_ref(), &message.reading.extracted_text)?;
            say!("")?;
        }
        Ok(exit_code(has_failed))
    }
}
