//! `replygate serve`, and its log: one JSON object a line, on standard error.

use std::process::ExitCode;

use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use super::{Common, Outcome};
use crate::{config::ConfigError, daemon};

pub async fn run(common: &Common) -> Outcome {
    let level = std::env::var("REPLYGATE_LOG").unwrap_or_default();
    let level = if level.trim().is_empty() { Ok(Level::INFO) } else { level.trim().parse() };
    let level = level.map_err(|_| ConfigError("REPLYGATE_LOG must be error, warn, info or debug".into()))?;
    // A library's own chatter could hold mail or passwords.
    let levels = Targets::new().with_default(Level::ERROR).with_target("replygate", level);
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false);
    // A log that cannot be written, as on a full disk, must not take the mail down with it.
    let lines = lines.with_writer(std::io::stderr).log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(levels).init();
    daemon::serve(|| common.config()).await?;
    Ok(ExitCode::SUCCESS)
}
