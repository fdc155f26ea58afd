//! The state of one connection from Postfix, and the loop over its packets.

use super::{
    content::Content,
    envelope::{Client, Recipients},
    negotiate::Terms,
    packet::{self, Malformed},
};
use crate::{
    config::Limits,
    net::Buffer,
    smtp::{Lookup, Mail, path},
};

/// What the session needs before it can go on.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// Send `output`, and read more.
    Read,
    /// Decide on this message, and call `refuse` or `take`.
    Mail {
        mail: Mail,
        /// Whether a 5xx would reach the sender, and concern nobody but us.
        refusable: bool,
    },
    Close,
}

#[derive(Default)]
pub struct Session {
    /// Replies not yet sent.
    pub output: Vec<u8>,
    pub(super) message_bytes: usize,
    pub(super) most_recipients: usize,
    pub(super) terms: Option<Terms>,
    pub(super) client: Client,
    pub(super) mail_from: String,
    pub(super) recipients: Recipients,
    pub(super) content: Content,
}

impl Session {
    pub fn new(limits: &Limits) -> Self {
        Self { message_bytes: limits.message_bytes, most_recipients: limits.recipients, ..Self::default() }
    }

    /// Whether a message for us has begun.
    pub fn is_in_flight(&self) -> bool {
        !self.recipients.ours.is_empty()
    }

    /// Works through `input` until something is needed from outside.
    pub fn advance(&mut self, input: &mut Buffer, lookup: Lookup) -> Result<Step, Malformed> {
        while let Some((event, data)) = packet::first(input.unread())? {
            let length = data.len();
            match (event, self.terms) {
                (packet::NEGOTIATE, _) => self.terms = Some(Terms::agree(data, &mut self.output)?),
                (_, None) => return Err(Malformed("an event before negotiation")),
                (packet::CONNECT, _) => self.client = Client::read(data)?,
                (packet::HELO, _) => self.client.helo = path::printable(packet::string(data)?.0),
                (packet::MAIL, _) => self.mail_from = path::read(packet::string(data)?.0),
                (packet::RCPT, _) => self.recipient(packet::string(data)?.0, lookup),
                (packet::DATA, _) => self.say(if self.is_in_flight() { packet::CONTINUE } else { packet::ACCEPT }),
                (packet::HEADER, Some(terms)) => self.content.read_header(data, terms)?,
                (packet::QUIT, _) => return Ok(Step::Close),
                (packet::NEXT_CLIENT, _) => self.client = Client::default(),
                (
                    packet::BODY
                    | packet::END_OF_MESSAGE
                    | packet::END_OF_HEADERS
                    | packet::MACROS
                    | packet::UNKNOWN_COMMAND
                    | packet::ABORT,
                    _,
                ) => {}
                _ => return Err(Malformed("an unknown event")),
            }
            if self.terms.is_some_and(|terms| terms.awaits_continue(event)) {
                self.say(packet::CONTINUE);
            }
            input.skip(packet::HEAD_BYTES);
            if let Some(step) = self.consume(event, length, input) {
                return Ok(step);
            }
        }
        Ok(Step::Read)
    }

    /// Passes over a packet's data, or makes it part of the message.
    fn consume(&mut self, event: u8, length: usize, input: &mut Buffer) -> Option<Step> {
        match event {
            packet::HEADER if self.is_in_flight() => self.content.add_header(length, input, self.message_bytes),
            // Sendmail may put the last of the body in the closing packet.
            packet::BODY | packet::END_OF_MESSAGE if self.is_in_flight() => {
                self.content.add_body(length, input, self.message_bytes);
            }
            _ => input.skip(length),
        }
        match event {
            packet::END_OF_MESSAGE => return self.end_message(input),
            packet::MAIL | packet::ABORT | packet::NEXT_CLIENT => {
                self.reset();
                input.drop_message();
            }
            _ => {}
        }
        None
    }

    /// Forgets the message. The client and its HELO outlast it.
    pub(super) fn reset(&mut self) {
        self.recipients = Recipients::default();
        self.content = Content::default();
    }

    pub(super) fn say(&mut self, letter: u8) {
        packet::write(&mut self.output, letter, &[]);
    }

    /// Postfix takes a 4xx or 5xx with a matching enhanced code and no line end, and reads `%` as a format.
    pub(super) fn reply(&mut self, reply: &str) {
        packet::write(&mut self.output, packet::REPLY, &[reply.replace('%', "%%").as_bytes(), b"\0"]);
    }
}
