//! Kinds of argument that several commands take.

use std::io::{IsTerminal, Read};

use anyhow::Result;
use clap::Args;

use crate::{
    api::Whoami,
    client::{Call, Client},
    config::{self, ConfigError, Span},
    model::{Invalid, SessionId, Time},
};

/// A length of time in whole seconds, rounded up.
pub fn seconds(text: &str) -> Result<u64, Invalid> {
    text.parse().or_else(|_| text.parse().map(|Span(span)| span.as_secs() + u64::from(span.subsec_nanos() > 0)))
}

/// For a time-out, where 0 might be meant as "none" and would do the opposite.
pub fn some_seconds(text: &str) -> Result<u64, Invalid> {
    Some(seconds(text)?).filter(|&seconds| seconds > 0).ok_or_else(|| Invalid::new(text, "a second or more"))
}

/// RFC 3339, a UTC date, or a length of time before now.
pub fn moment(text: &str) -> Result<Time, Invalid> {
    (text.parse().or_else(|_| format!("{text}T00:00:00Z").parse()))
        .or_else(|_| text.parse().map(|Span(ago)| Time::now() - ago))
        .map_err(|_| Invalid::new(text, "a time such as 2h or 7d (ago), 2027-01-31 or 2027-01-31T09:00:00Z"))
}

pub fn json(text: &str) -> serde_json::Result<serde_json::Value> {
    serde_json::from_str(text)
}

pub fn standard_input() -> Result<String> {
    if std::io::stdin().is_terminal() {
        super::output::warn("type the text, and end it with Ctrl-D");
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    Ok(config::decode_text(&bytes, "standard input")?)
}

#[derive(Args)]
pub struct Period {
    /// From this time on: 2h or 7d ago, a date, or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub since: Option<Time>,
    /// Up to this time. A date means the start of that UTC day
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub until: Option<Time>,
}

/// The session that was named, or else the one that the token is confined to.
pub async fn session(client: &Client, named: Option<SessionId>) -> Result<SessionId> {
    if let Some(id) = named {
        return Ok(id);
    }
    let caller: Whoami = client.get("/v1/whoami").answer().await?;
    Ok(caller.session_id.ok_or_else(|| ConfigError("name a session: only a confined token implies one".into()))?)
}
