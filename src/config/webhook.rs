//! Where an agent's jobs are posted, and the secrets that sign them.

use aws_lc_rs::hmac;
use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64};
use serde::Deserialize;

use super::{ConfigError, FilePath, Span, is_protected, read_text};
use crate::model::{HOUR, MINUTE, Scope};

/// What Standard Webhooks allows.
const SECRET_BYTES: std::ops::RangeInclusive<usize> = 24..=64;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: url::Url,
    /// `whsec_` and base64. A second line signs as well, for a change of secret.
    pub secret_file: FilePath,
    /// How long the receiver may work on a job before it answers.
    #[serde(default = "timeout")]
    pub timeout: Span,
    /// Calls at once, each for another session.
    #[serde(default = "concurrency")]
    pub concurrency: usize,
    /// Of the token that comes with each job.
    #[serde(default = "scopes")]
    pub scopes: Vec<Scope>,
}

fn timeout() -> Span {
    Span(5 * MINUTE)
}

fn concurrency() -> usize {
    8
}

fn scopes() -> Vec<Scope> {
    vec![Scope::Send, Scope::Read]
}

impl Webhook {
    /// What must hold, with the key and the message for when it does not.
    pub(super) fn requirements(&self) -> [(bool, &'static str, &'static str); 4] {
        [
            (is_protected(&self.url), "url", "must be an https URL (http only on loopback)"),
            (self.timeout.0 <= 12 * HOUR, "timeout", "must be at most 12h"),
            ((1..=100).contains(&self.concurrency), "concurrency", "must be from 1 to 100"),
            (self.scopes.iter().all(|scope| scopes().contains(scope)), "scopes", "can hold only send and read"),
        ]
    }

    pub fn keys(&self, agent: &str) -> Result<Vec<hmac::Key>, ConfigError> {
        let fault = |problem: String| ConfigError(format!("agents.{agent}.webhook.secret_file: {problem}"));
        let text = read_text(&self.secret_file).map_err(|error| fault(error.0))?;
        let key = |line: &str| {
            let secret = BASE64.decode(line.strip_prefix("whsec_")?).ok()?;
            SECRET_BYTES.contains(&secret.len()).then(|| hmac::Key::new(hmac::HMAC_SHA256, &secret))
        };
        let keys: Option<Vec<_>> = text.split_whitespace().map(key).collect();
        keys.filter(|keys| !keys.is_empty()).ok_or_else(|| {
            let (file, make) = (self.secret_file.display(), "echo whsec_$(openssl rand -base64 32)");
            fault(format!("each line of {file} must be whsec_ and 24 to 64 bytes in base64, as from: {make}"))
        })
    }
}
