//! The outside services that the gateway depends on.

use std::{net::SocketAddr, time::Duration};

use serde::Deserialize;

use super::{FilePath, Span, values};
use crate::model::{DAY, words};

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dns {
    /// Default: the system's resolvers.
    pub servers: Vec<SocketAddr>,
    /// For all the look-ups of one message together (RFC 7208 section 4.6.4).
    pub deadline: Span,
}

impl Default for Dns {
    fn default() -> Self {
        Self { servers: Vec::new(), deadline: Span(Duration::from_secs(20)) }
    }
}

words! {
    RelayTls {
        /// With a verified certificate.
        Required = "required",
        Off = "off",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Relay {
    /// `smtp://HOST:PORT` (STARTTLS) or `smtps://HOST:PORT` (implicit TLS).
    pub url: url::Url,
    pub username: Option<String>,
    pub password_file: Option<FilePath>,
    /// Default: `required`, except on loopback.
    pub tls: Option<RelayTls>,
    /// A private certificate authority to trust.
    pub ca_file: Option<FilePath>,
    #[serde(default = "connections")]
    pub connections: usize,
    /// The wait after a first temporary failure. It doubles with each attempt, up to an hour.
    #[serde(default = "retry_after")]
    pub retry_after: Span,
    #[serde(default = "give_up_after")]
    pub give_up_after: Span,
    /// How long the relay may take over one command, or one block of a message.
    #[serde(default = "timeout")]
    pub timeout: Span,
}

impl Relay {
    pub fn host(&self) -> String {
        self.url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_ascii_lowercase()
    }

    pub fn is_loopback(&self) -> bool {
        values::is_loopback(&self.url)
    }
}

fn connections() -> usize {
    8
}

fn retry_after() -> Span {
    Span(Duration::from_secs(5))
}

fn give_up_after() -> Span {
    Span(5 * DAY)
}

fn timeout() -> Span {
    // RFC 5321 section 4.5.3.2.6: giving up on the final 250 sooner risks a duplicate.
    Span(Duration::from_mins(10))
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dkim {
    pub selector: String,
    /// PKCS#1 or PKCS#8 PEM.
    pub key: FilePath,
}
