//! The state of one conversation, and the loop that cuts its input into commands.

use std::net::IpAddr;

use bytes::Bytes;

use super::{auth::Login, data::Data, envelope::Transaction, reply, xforward::Forwarded};
use crate::{
    config::Door,
    gateway::{Addressee, Incoming},
    model::{Envelope, Refusal},
    net::Buffer,
};

const LINE_BYTES: usize = 2048;
/// For AUTH (RFC 4954 section 4), and on LMTP, where Postfix adds to the longest line that it took itself.
const LONG_LINE_BYTES: usize = 12288;
/// Past this, the client is not going to end its line.
const ENDLESS_LINE_BYTES: usize = 1 << 20;
const ERRORS: usize = 20;
/// For each message, besides one for each recipient that fits.
const COMMANDS: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Smtp,
    Submission,
    Lmtp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tls {
    Unavailable,
    Offered,
    Active,
}

#[derive(Debug, Clone)]
pub struct Setup {
    pub dialect: Dialect,
    pub hostname: String,
    /// `None` on a unix socket.
    pub client: Option<IpAddr>,
    pub tls: Tls,
    pub message_bytes: usize,
    pub recipients: usize,
}

/// Says whose an address is, given whether an unknown one will be refused.
pub type Lookup<'a> = &'a (dyn Fn(&str, bool) -> Result<Addressee, Refusal> + Sync);

/// What the session needs before it can go on.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// Send `output`, and read more.
    Read,
    /// Send `output`, then shake hands and empty the input.
    StartTls,
    /// Check this login, and call `finish_login`.
    Login { user: String, token: String },
    /// Decide on this message, and `say` the answer: on LMTP, one for each recipient.
    Mail(Mail),
    /// Send `output`, and hang up.
    Close,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Mail {
    pub envelope: Envelope,
    pub recipients: Vec<String>,
    pub raw: Bytes,
}

impl Mail {
    pub fn incoming(self, door: Door, refusable: bool) -> Incoming {
        let Self { envelope, recipients, raw } = self;
        let raw = envelope.stamp(raw);
        Incoming { door: door.as_str(), envelope, recipients, raw, refusable }
    }
}

pub struct Session {
    /// Replies not yet sent. They leave together when the input runs out (RFC 2920 section 3.2).
    pub output: Vec<u8>,
    pub(super) setup: Setup,
    pub(super) helo: Option<String>,
    pub(super) forwarded: Forwarded,
    pub(super) login: Login,
    pub(super) transaction: Option<Transaction>,
    pub(super) data: Option<Data>,
    /// The length so far of a line that is being thrown away.
    overlong: Option<usize>,
    commands: usize,
    errors: usize,
}

impl Session {
    pub fn new(setup: Setup) -> Self {
        let greeting = reply::greeting(&setup.hostname, if setup.dialect == Dialect::Lmtp { "LMTP" } else { "ESMTP" });
        let mut session = Self {
            output: Vec::with_capacity(256),
            setup,
            helo: None,
            forwarded: Forwarded::default(),
            login: Login::default(),
            transaction: None,
            data: None,
            overlong: None,
            commands: 0,
            errors: 0,
        };
        session.say(&greeting);
        session
    }

    /// Whether a message has begun.
    pub fn is_in_flight(&self) -> bool {
        self.transaction.is_some()
    }

    pub fn say(&mut self, reply: &str) {
        self.errors += usize::from(reply.starts_with('5'));
        self.output.extend_from_slice(reply.as_bytes());
        self.output.extend_from_slice(b"\r\n");
    }

    /// Works through `input` until something is needed from outside.
    pub fn advance(&mut self, input: &mut Buffer, lookup: Lookup) -> Step {
        loop {
            let step = if self.errors >= ERRORS || self.login.has_failed_too_often() {
                self.close(reply::TOO_MANY_ERRORS)
            } else if self.data.is_some() {
                self.read_data(input)
            } else if self.commands > COMMANDS + self.setup.recipients {
                self.close(reply::TOO_MANY_COMMANDS)
            } else {
                self.read_line(input, lookup)
            };
            if let Some(step) = step {
                if matches!(step, Step::Mail(_)) {
                    (self.commands, self.errors) = (0, 0);
                }
                return step;
            }
        }
    }

    /// Replies, and needs nothing from outside.
    pub(super) fn answer(&mut self, reply: &str) -> Option<Step> {
        self.say(reply);
        None
    }

    #[expect(clippy::unnecessary_wraps, reason = "it stands where `answer` does")]
    pub(super) fn close(&mut self, reply: &str) -> Option<Step> {
        self.say(reply);
        Some(Step::Close)
    }

    pub(super) fn reset(&mut self) {
        self.transaction = None;
        self.forwarded = Forwarded::default();
    }

    fn read_line(&mut self, input: &mut Buffer, lookup: Lookup) -> Option<Step> {
        let unread = input.unread();
        let end = memchr::memchr(b'\n', unread).map(|at| at + 1);
        let line = &unread[..end.unwrap_or(unread.len())];
        let length = line.len();
        if let Some(so_far) = self.overlong {
            input.skip(length);
            self.overlong = end.is_none().then_some(so_far + length);
            return if so_far + length > ENDLESS_LINE_BYTES {
                self.close(reply::TOO_MANY_ERRORS)
            } else {
                end.is_none().then_some(Step::Read)
            };
        }
        let is_auth = self.login.is_waiting() || after(line, "AUTH ").is_some();
        if length > if is_auth || self.setup.dialect == Dialect::Lmtp { LONG_LINE_BYTES } else { LINE_BYTES } {
            self.overlong = Some(0);
            self.login.cancel();
            return self.answer(if is_auth { reply::RESPONSE_TOO_LONG } else { reply::LINE_TOO_LONG });
        }
        if end.is_none() {
            return Some(Step::Read);
        }
        self.commands += 1;
        // RFC 5321 section 4.1.1 allows white space at the end, and section 4.1.1.4 no bare LF.
        let step = match line.strip_suffix(b"\r\n").map(<[u8]>::trim_ascii_end) {
            Some(line) if self.login.is_waiting() => self.respond(line),
            Some(line) => self.command(line, lookup),
            None => {
                self.login.cancel();
                self.answer(reply::BARE_LINE_FEED)
            }
        };
        input.skip(length);
        step
    }

    fn command(&mut self, line: &[u8], lookup: Lookup) -> Option<Step> {
        let (verb, argument) = first_word(line);
        let is_lmtp = self.setup.dialect == Dialect::Lmtp;
        match &verb.to_ascii_uppercase()[..] {
            b"LHLO" if is_lmtp => self.hello(argument, true),
            b"EHLO" if !is_lmtp => self.hello(argument, true),
            b"HELO" if !is_lmtp => self.hello(argument, false),
            // RFC 2033 section 4.1.
            b"LHLO" | b"EHLO" | b"HELO" => self.answer(reply::WRONG_HELLO),
            // RFC 5321 section 4.3.2 and RFC 3207 section 4.
            b"DATA" | b"RSET" | b"QUIT" | b"STARTTLS" if !argument.is_empty() => self.answer(reply::BAD_ARGUMENT),
            // RFC 4954 section 6.
            b"MAIL" | b"RCPT" | b"DATA" if self.setup.dialect == Dialect::Submission && !self.login.is_done() => {
                self.answer(reply::NEED_LOGIN)
            }
            b"STARTTLS" => self.start_tls(),
            b"AUTH" if self.setup.dialect == Dialect::Submission => self.auth(argument),
            b"XFORWARD" if is_lmtp => self.xforward(argument),
            b"MAIL" => self.mail(argument),
            b"RCPT" => self.rcpt(argument, lookup),
            b"DATA" => self.start_data(),
            b"RSET" => {
                self.reset();
                self.answer(reply::OK)
            }
            b"NOOP" => self.answer(reply::OK),
            b"VRFY" => self.answer(reply::CANNOT_VERIFY),
            b"HELP" => self.answer(reply::HELP),
            b"QUIT" => self.close(reply::BYE),
            b"AUTH" | b"XFORWARD" | b"EXPN" => self.answer(reply::NOT_OFFERED),
            // Its chunk follows unasked, and must not be read as commands (RFC 3030 section 2).
            b"BDAT" => self.close(reply::NO_CHUNKING),
            // A web page can make a browser post commands to a port on its own host.
            _ if line.ends_with(b" HTTP/1.1") => self.close(reply::NOT_HTTP),
            _ => self.answer(reply::UNKNOWN_COMMAND),
        }
    }
}

/// The first word, and what follows its spaces.
pub(super) fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let (word, rest) = text.split_at(memchr::memchr(b' ', text).unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

/// What follows `keyword`, which may be in any case (RFC 5321 section 2.4).
pub(super) fn after<'a>(text: &'a [u8], keyword: &str) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(keyword.len())?;
    start.eq_ignore_ascii_case(keyword.as_bytes()).then_some(rest.trim_ascii_start())
}
