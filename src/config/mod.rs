//! The configuration file. Unknown keys are errors, and each default stands beside its setting.

mod agent;
mod check;
mod limits;
mod listen;
mod oauth;
mod sanitizer;
mod services;
pub mod shell;
mod store;
mod values;
mod webhook;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;

pub use agent::{Agent, Allowed};
pub use limits::{Jobs, Limits, Retention, Sessions};
pub use listen::{Door, Endpoint, Listen, Network, SocketMode, Tls};
pub use oauth::OAuth;
pub use sanitizer::{AgentSanitizer, Classifier, CustomRule, RuleAction, Sanitizer, Screening};
pub use services::{Dkim, Dns, Relay, RelayTls};
pub use store::{DatabaseUrl, Store};
pub use values::{FilePath, Span, is_protected};
pub use webhook::Webhook;

use crate::model::{Address, DAY, Domain, Providers, words};

pub const DEFAULT_PATH: &str = "/etc/replygate/replygate.toml";

/// A fault in the configuration or a file that it names. The program exits with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The gateway owns every address here, so it must be a subdomain of its own.
    pub domain: Domain,
    pub data_dir: FilePath,
    /// The name in the SMTP greeting and EHLO. Default: `domain`.
    pub hostname: Option<Domain>,
    /// Between the agent's name and the session's key.
    #[serde(default = "plus")]
    pub separator: char,
    /// The people who get escalations and digests.
    #[serde(default)]
    pub operators: Vec<Address>,
    /// How often operators are told that mail is waiting for them.
    #[serde(default = "daily")]
    pub digest_every: Span,
    #[serde(default)]
    pub listen: Listen,
    /// Where browsers reach `listen.http`, if not at that address: behind a proxy, or by another name.
    pub public_url: Option<url::Url>,
    pub tls: Option<Tls>,
    #[serde(default)]
    pub dns: Dns,
    pub relay: Option<Relay>,
    pub dkim: Option<Dkim>,
    #[serde(default)]
    pub store: Store,
    #[serde(default)]
    pub agents: BTreeMap<String, Agent>,
    #[serde(default)]
    pub inbound: Inbound,
    #[serde(default, deserialize_with = "providers")]
    pub providers: Providers,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub sessions: Sessions,
    #[serde(default)]
    pub jobs: Jobs,
    #[serde(default)]
    pub retention: Retention,
    #[serde(default)]
    pub mcp: Mcp,
    pub oauth: Option<OAuth>,
    #[serde(default)]
    pub sanitizer: Sanitizer,
}

fn daily() -> Span {
    Span(DAY)
}

fn plus() -> char {
    '+'
}

words! {
    /// What a row of the inbound table does, where the admin has a choice.
    Treatment {
        Queue = "queue",
        Hold = "hold",
        Reject = "reject",
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Inbound {
    /// Mail to a session from a sender who is not bound: `reject` or `hold`.
    pub unbound: Treatment,
    /// Mail that only its sender's domain links to a session.
    pub unthreaded: Treatment,
    /// Mail that only SPF vouches for: `queue` or `hold`.
    pub spf_only: Treatment,
}

impl Default for Inbound {
    fn default() -> Self {
        Self { unbound: Treatment::Reject, unthreaded: Treatment::Hold, spf_only: Treatment::Queue }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mcp {
    /// Whether `apply_email` sends.
    pub allow_send: bool,
    /// More names, each `HOST` or `HOST:PORT`, under which clients reach `/mcp`.
    pub hosts: Vec<String>,
    /// The web origins whose pages may call `/mcp`. Default: none.
    pub origins: Vec<url::Url>,
}

fn providers<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Providers, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Lists {
        shared_mailboxes: Vec<Domain>,
        helpdesks: Vec<Domain>,
        platforms: Vec<Domain>,
    }
    let lists = Lists::deserialize(from)?;
    Ok(Providers::new(&lists.shared_mailboxes, &lists.helpdesks, &lists.platforms))
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let named = |problem: &dyn std::fmt::Display| ConfigError(format!("{}: {problem}", path.display()));
        let text = read_text(path)?;
        let file = std::path::absolute(path).map_err(|error| named(&error))?;
        Self::parse(&text, file.parent().unwrap_or(&file)).map_err(|error| named(&error))
    }

    /// Relative paths in `text` are taken from `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, ConfigError> {
        let document = toml::Deserializer::parse(text).map_err(|error| check::syntax(text, &error))?;
        let config: Self =
            values::relative_to(folder, || serde_path_to_error::deserialize(document)).map_err(|error| {
                // A key that is missing at the top is on no line.
                let span = error.inner().span().filter(|_| error.path().iter().next().is_some());
                check::at(text, &error.path().to_string(), span, error.inner().message())
            })?;
        check::across_keys(&config, text)?;
        Ok(config)
    }

    pub fn hostname(&self) -> &Domain {
        self.hostname.as_ref().unwrap_or(&self.domain)
    }

    /// Whether `listen.http` itself speaks TLS.
    pub fn serves_https(&self) -> bool {
        let is_exposed = self.listen.http.as_ref().is_some_and(|endpoint| !endpoint.is_local());
        self.tls.is_some() && is_exposed && !self.listen.http_behind_tls_proxy
    }

    /// Where admin commands reach the daemon.
    pub fn admin_socket(&self) -> PathBuf {
        self.data_dir.join("admin.sock")
    }
}

/// Reads a file that a person saved: UTF-8, or UTF-16 with a byte-order mark.
pub fn read_text(path: &Path) -> Result<String, ConfigError> {
    let bytes = std::fs::read(path).map_err(|error| ConfigError(format!("cannot read {}: {error}", path.display())))?;
    decode_text(&bytes, path.display())
}

pub fn decode_text(bytes: &[u8], source: impl std::fmt::Display) -> Result<String, ConfigError> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(ConfigError(format!("{source} is not UTF-8 text: save it as UTF-8"))),
    }
}
