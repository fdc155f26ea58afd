//! The client and the recipients: whose mail this is, and what Postfix should do with it in the end.

use std::net::IpAddr;

use super::{
    Session, Step,
    packet::{self, Malformed},
};
use crate::{
    gateway::{Addressee, Outcome},
    model::Envelope,
    net::Buffer,
    smtp::{Lookup, Mail, path, reply},
};

#[derive(Default)]
pub(super) struct Client {
    ip: Option<IpAddr>,
    pub helo: String,
    /// Mail from `sendmail`, which Postfix has already accepted: any refusal would become a bounce.
    is_local: bool,
}

impl Client {
    /// A host name, an address family and, if that is known, a port and an address.
    pub fn read(data: &[u8]) -> Result<Self, Malformed> {
        match packet::string(data)?.1 {
            [b'4' | b'6', high, low, address @ ..] => {
                let ip = path::client_ip(&String::from_utf8_lossy(packet::string(address)?.0));
                // Postfix makes up this client for mail that came by no network.
                let is_local = [*high, *low] == [0, 0] && ip.is_some_and(|ip| ip.is_loopback());
                Ok(Self { ip: ip.filter(|_| !is_local), helo: String::new(), is_local })
            }
            [b'L' | b'U', ..] => Ok(Self::default()),
            _ => Err(Malformed("a client with no address")),
        }
    }
}

#[derive(Default)]
pub(super) struct Recipients {
    pub ours: Vec<String>,
    /// Whether some recipient is left to Postfix.
    has_others: bool,
}

impl Session {
    pub(super) fn recipient(&mut self, written: &[u8], lookup: Lookup) {
        let (address, refusable) = (path::read(written), !self.client.is_local);
        // A name with no domain, postmaster included, is one of the host's own.
        let refusal = match if address.contains('@') { lookup(&address, refusable) } else { Ok(Addressee::Foreign) } {
            Ok(Addressee::Ours) if self.recipients.ours.len() < self.most_recipients => {
                self.recipients.ours.push(address);
                return self.say(packet::CONTINUE);
            }
            Ok(Addressee::Ours) => Some(reply::TOO_MANY_RECIPIENTS),
            Ok(Addressee::Unknown) => Some(reply::UNKNOWN_RECIPIENT),
            Err(_) => Some(reply::DEFERRED),
            Ok(Addressee::Foreign) => None,
        };
        if let Some(refusal) = refusal.filter(|_| refusable) {
            self.reply(refusal);
        } else {
            self.recipients.has_others = true;
            self.say(packet::CONTINUE);
        }
    }

    pub(super) fn end_message(&mut self, input: &mut Buffer) -> Option<Step> {
        let refusable = !self.recipients.has_others && !self.client.is_local;
        if !self.is_in_flight() {
            self.take(&[]);
        } else if self.content.is_too_large() {
            let client = self.client.ip.map(tracing::field::display);
            tracing::info!(client, limit = self.message_bytes, reason = "too_large", "message not taken");
            if refusable { self.refuse(Outcome::Rejected { too_large: true }) } else { self.take(&[]) }
        } else {
            let envelope =
                Envelope { ip: self.client.ip, helo: self.client.helo.clone(), mail_from: self.mail_from.clone() };
            let recipients = self.recipients.ours.clone();
            return Some(Step::Mail { mail: Mail { envelope, recipients, raw: input.take_message() }, refusable });
        }
        None
    }

    /// Rejects or defers the whole message.
    pub fn refuse(&mut self, outcome: Outcome) {
        self.reply(reply::outcome(outcome));
        self.reset();
    }

    /// Takes our recipients out of the envelope, each if it is marked as stored. Postfix delivers the rest:
    /// any of ours among them come back by LMTP.
    pub fn take(&mut self, stored: &[bool]) {
        let Recipients { ours, has_others } = std::mem::take(&mut self.recipients);
        let taken: Vec<_> = ours.iter().zip(stored).filter_map(|(address, stored)| stored.then_some(address)).collect();
        if !has_others && !taken.is_empty() && taken.len() == ours.len() {
            self.say(packet::DISCARD);
        } else {
            if self.terms.is_some_and(super::negotiate::Terms::can_delete_recipients) {
                // Postfix passes on a source route, but finds the recipient only without it (`cleanup_del_rcpt`).
                for address in taken {
                    packet::write(&mut self.output, packet::DELETE_RECIPIENT, &[b"<", address.as_bytes(), b">\0"]);
                }
            }
            self.say(packet::ACCEPT);
        }
        self.reset();
    }
}
