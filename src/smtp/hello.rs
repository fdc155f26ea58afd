//! EHLO, HELO, LHLO and STARTTLS.

use super::{Dialect, Session, Step, Tls, path, reply, session::first_word};

/// RFC 5321 section 4.5.3.1.2.
const NAME_BYTES: usize = 255;

impl Session {
    /// Any name will do, against RFC 5321 section 4.1.2: real servers' names have underscores, and earn no trust.
    pub(super) fn hello(&mut self, argument: &[u8], is_extended: bool) -> Option<Step> {
        let (name, _) = first_word(argument);
        if !(1..=NAME_BYTES).contains(&name.len()) {
            return self.answer(reply::BAD_HELLO);
        }
        // RFC 5321 section 4.1.4: a second hello is also a reset.
        self.reset();
        self.helo = Some(path::printable(name));
        let size = format!("SIZE {}", self.setup.message_bytes);
        let is_lmtp = self.setup.dialect == Dialect::Lmtp;
        let extensions = [
            ("PIPELINING", true),
            // Postfix bounces what is over an announced size.
            (size.as_str(), !is_lmtp),
            ("8BITMIME", true),
            ("SMTPUTF8", true),
            ("STARTTLS", self.setup.tls == Tls::Offered),
            ("AUTH PLAIN LOGIN", self.setup.dialect == Dialect::Submission && self.is_private()),
            ("XFORWARD ADDR HELO", is_lmtp),
            // RFC 5321 section 4.1.1.1: each optional command that works is listed.
            ("HELP", true),
            ("ENHANCEDSTATUSCODES", true),
        ];
        let offered =
            extensions.into_iter().filter_map(|(name, is_offered)| (is_extended && is_offered).then_some(name));
        let reply = reply::multiline(250, std::iter::once(self.setup.hostname.as_str()).chain(offered));
        self.answer(&reply)
    }

    pub(super) fn start_tls(&mut self) -> Option<Step> {
        match self.setup.tls {
            Tls::Unavailable => self.answer(reply::NOT_OFFERED),
            Tls::Active => self.answer(reply::ALREADY_ENCRYPTED),
            Tls::Offered => {
                // RFC 3207 section 4.2: nothing learned in the clear is kept.
                self.reset();
                self.helo = None;
                self.login.forget();
                self.setup.tls = Tls::Active;
                self.say(reply::START_TLS);
                Some(Step::StartTls)
            }
        }
    }

    /// Whether a token is safe from the network.
    pub(super) fn is_private(&self) -> bool {
        self.setup.tls == Tls::Active || self.setup.client.is_none_or(|ip| ip.is_loopback())
    }
}
