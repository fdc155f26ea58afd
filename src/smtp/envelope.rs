//! MAIL and RCPT. On LMTP nothing about a message earns a 5xx, because Postfix would bounce it to a sender
//! who may be forged.

use super::{Dialect, Lookup, Session, Step, path, reply, session::after};
use crate::{gateway::Addressee, model::Envelope};

pub(super) struct Transaction {
    pub envelope: Envelope,
    pub recipients: Vec<String>,
}

impl Session {
    pub(super) fn mail(&mut self, argument: &[u8]) -> Option<Step> {
        let is_lmtp = self.setup.dialect == Dialect::Lmtp;
        let Some(helo) = self.helo.clone() else { return self.answer(reply::NEED_HELLO) };
        if self.is_in_flight() {
            return self.answer(reply::IN_TRANSACTION);
        }
        let written = after(argument, "FROM:").and_then(path::split);
        let Some((mail_from, parameters)) = written.filter(|(path, _)| is_lmtp || path.is_empty() || is_mailbox(path))
        else {
            return self.answer(reply::BAD_SENDER);
        };
        let parameters = String::from_utf8_lossy(parameters).to_ascii_uppercase();
        if let Some(refusal) = parameters.split_ascii_whitespace().find_map(|parameter| self.objection_to(parameter)) {
            return self.answer(refusal);
        }
        let (ip, helo) =
            if is_lmtp { (self.forwarded.ip, self.forwarded.helo.clone()) } else { (self.setup.client, helo) };
        self.transaction = Some(Transaction { envelope: Envelope { ip, helo, mail_from }, recipients: Vec::new() });
        self.answer(reply::SENDER_OK)
    }

    fn objection_to(&self, parameter: &str) -> Option<&'static str> {
        match parameter.split_once('=').unwrap_or((parameter, "")) {
            // RFC 1870 section 6.1.
            ("SIZE", digits) => match digits.parse::<u128>() {
                Ok(size) => (size > self.setup.message_bytes as u128).then(|| self.too_large()),
                Err(_) => Some(reply::BAD_ARGUMENT),
            },
            // RFC 6152 section 2 and RFC 6531 section 3.4. RFC 4954 section 5 lets a server ignore AUTH.
            ("BODY", "7BIT" | "8BITMIME") | ("SMTPUTF8", "") | ("AUTH", _) => None,
            // RFC 5321 section 4.1.1.11: to ignore another would promise what we do not do.
            _ => Some(reply::UNKNOWN_PARAMETER),
        }
    }

    pub(super) fn rcpt(&mut self, argument: &[u8], lookup: Lookup) -> Option<Step> {
        let Some(transaction) = &mut self.transaction else { return self.answer(reply::NEED_MAIL) };
        let path = match after(argument, "TO:").and_then(path::split) {
            // No extension of ours has a parameter here.
            Some((_, [_, ..])) => return self.answer(reply::UNKNOWN_PARAMETER),
            // RFC 5321 section 4.5.1: this one needs no domain.
            Some((path, _)) if path.eq_ignore_ascii_case("postmaster") => path.to_ascii_lowercase(),
            Some((path, _)) if is_mailbox(&path) || self.setup.dialect == Dialect::Lmtp => path,
            _ => return self.answer(reply::BAD_RECIPIENT),
        };
        if transaction.recipients.len() >= self.setup.recipients {
            return self.answer(reply::TOO_MANY_RECIPIENTS);
        }
        let refusal = match self.setup.dialect {
            // The outbound gate judges all recipients together, with the message.
            Dialect::Submission => None,
            dialect => match (lookup(&path, dialect != Dialect::Lmtp), dialect) {
                (Ok(Addressee::Ours), _) | (Ok(Addressee::Unknown), Dialect::Lmtp) => None,
                (Ok(Addressee::Unknown), _) => Some(reply::UNKNOWN_RECIPIENT),
                (Ok(Addressee::Foreign), Dialect::Lmtp) => Some(reply::MISROUTED),
                (Ok(Addressee::Foreign), _) => Some(reply::NO_RELAYING),
                (Err(_), _) => Some(reply::DEFERRED),
            },
        };
        if refusal.is_none() {
            transaction.recipients.push(path);
        }
        self.answer(refusal.unwrap_or(reply::RECIPIENT_OK))
    }

    pub(super) fn too_large(&self) -> &'static str {
        if self.setup.dialect == Dialect::Lmtp { reply::TOO_LARGE_FOR_NOW } else { reply::TOO_LARGE }
    }
}

/// Looser than RFC 5321 section 4.1.2, since real senders double dots and use underscores. The replacement
/// character stands where the path had a control character or was not UTF-8.
fn is_mailbox(path: &str) -> bool {
    let (local, domain) = path.rsplit_once('@').unwrap_or_default();
    !local.is_empty() && !domain.is_empty() && !domain.contains(' ') && !path.contains(char::REPLACEMENT_CHARACTER)
}
