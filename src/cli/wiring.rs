//! What an admin sets up outside the gateway: DNS records and Postfix. `init` prints it, and `doctor` asks for it.

use std::{fmt, path::Path};

use serde::Serialize;

use crate::{
    config::{Config, Endpoint, shell::inside_quotes},
    model::Domain,
};

/// The domain in the files of `config/`.
pub const EXAMPLE_DOMAIN: &str = "agents.example.com";
const POSTFIX_LINES: &str = include_str!("../../config/postfix.sh");

#[derive(Serialize)]
pub struct Record {
    pub name: String,
    #[serde(rename = "type")]
    kind: &'static str,
    value: String,
}

impl Record {
    pub fn mx(domain: &Domain, host: &Domain) -> Self {
        Self { name: domain.to_string(), kind: "MX", value: format!("10 {host}.") }
    }

    pub fn spf(domain: &Domain) -> Self {
        Self { name: domain.to_string(), kind: "TXT", value: "v=spf1 mx -all".into() }
    }

    pub fn dkim(domain: &Domain, selector: &str, value: String) -> Self {
        Self { name: format!("{selector}._domainkey.{domain}"), kind: "TXT", value }
    }

    pub fn dmarc(domain: &Domain) -> Self {
        Self { name: format!("_dmarc.{domain}"), kind: "TXT", value: "v=DMARC1; p=reject".into() }
    }

    pub fn value(&self) -> &str {
        &self.value
    }
}

/// A line of a zone file.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. IN {}", self.name, self.kind)?;
        if self.kind != "TXT" {
            return write!(f, " {}", self.value);
        }
        // RFC 1035 section 3.3: a string has at most 255 bytes.
        self.value.as_bytes().chunks(255).try_for_each(|part| write!(f, " \"{}\"", String::from_utf8_lossy(part)))
    }
}

/// Whether a Postfix that is chrooted into `queue` can reach it.
pub fn is_seen_from_chroot(endpoint: &Endpoint, queue: &Path) -> bool {
    !matches!(endpoint, Endpoint::Unix(path) if !path.starts_with(queue))
}

/// `config/postfix.sh` for this configuration, if it has both of Postfix's listeners.
pub fn postfix_lines(config: &Config, queue: &Path) -> Option<String> {
    let (milter, lmtp) = config.listen.milter.as_ref().zip(config.listen.lmtp.as_ref())?;
    let written = |endpoint: &Endpoint| match endpoint {
        Endpoint::Tcp(address) => format!("inet:{address}"),
        // A relative path works both in the chroot and out of it. The text stands in the shell's single quotes.
        Endpoint::Unix(path) => format!("unix:{}", inside_quotes(path.strip_prefix(queue).unwrap_or(path))),
    };
    let lines = POSTFIX_LINES
        .trim_start_matches("#!/bin/sh\n")
        .replace(EXAMPLE_DOMAIN, config.domain.as_str())
        .replace("unix - - y", if is_seen_from_chroot(lmtp, queue) { "unix - - y" } else { "unix - - n" })
        .replace("unix:replygate/milter.sock", &written(milter))
        .replace("unix:replygate/lmtp.sock", &written(lmtp));
    Some(lines)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::postfix::USUAL_QUEUE;

    #[test]
    fn the_example_configuration_goes_with_the_example_postfix_lines() {
        let config = Config::parse(include_str!("../../config/replygate.toml"), Path::new("/etc/replygate")).unwrap();
        let lines = postfix_lines(&config, Path::new(USUAL_QUEUE)).unwrap();
        assert_eq!(format!("#!/bin/sh\n{lines}"), POSTFIX_LINES);
    }

    #[test]
    fn a_socket_outside_the_queue_is_named_in_full_and_stays_text_for_the_shell() {
        let text = "domain='a.example'\ndata_dir='d'\nlisten={milter='[::1]:8891', lmtp='unix:lmtp.sock'}";
        let lines = postfix_lines(&Config::parse(text, Path::new("/it's")).unwrap(), Path::new(USUAL_QUEUE)).unwrap();
        for part in ["{ inet:[::1]:8891,", r"{a.example = replygate:unix:/it'\''s/lmtp.sock}", "unix - - n - - lmtp"] {
            assert!(lines.contains(part), "{lines}");
        }
    }
}
