//! AUTH (RFC 4954) with PLAIN (RFC 4616) and LOGIN, on submission only.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{Session, Step, reply, session::first_word};
use crate::model::Refusal;

/// RFC 4954 section 9 asks for no fewer.
const FAILURES: u8 = 3;

#[derive(Default)]
pub(super) struct Login {
    waiting_for: Option<Response>,
    is_done: bool,
    failures: u8,
}

enum Response {
    Plain,
    User,
    Password { user: String },
}

impl Login {
    pub fn is_waiting(&self) -> bool {
        self.waiting_for.is_some()
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    pub fn has_failed_too_often(&self) -> bool {
        self.failures >= FAILURES
    }

    pub fn cancel(&mut self) {
        self.waiting_for = None;
    }

    pub fn forget(&mut self) {
        self.is_done = false;
    }
}

impl Session {
    pub(super) fn auth(&mut self, argument: &[u8]) -> Option<Step> {
        let (mechanism, initial) = first_word(argument);
        // RFC 4954 section 4. Only a client that has logged in can be in a transaction.
        let (first, challenge) = match &mechanism.to_ascii_uppercase()[..] {
            _ if self.helo.is_none() => return self.answer(reply::NEED_HELLO),
            _ if self.login.is_done => return self.answer(reply::ALREADY_LOGGED_IN),
            _ if !self.is_private() => return self.answer(reply::NEED_TLS),
            b"PLAIN" => (Response::Plain, reply::ASK_RESPONSE),
            b"LOGIN" => (Response::User, reply::ASK_USER),
            _ => return self.answer(reply::UNKNOWN_MECHANISM),
        };
        self.login.waiting_for = Some(first);
        match initial {
            b"" => self.answer(challenge),
            b"=" => self.respond(b""),
            _ => self.respond(initial),
        }
    }

    pub(super) fn respond(&mut self, line: &[u8]) -> Option<Step> {
        let expected = self.login.waiting_for.take()?;
        if line == b"*" {
            return self.answer(reply::LOGIN_CANCELLED);
        }
        let Some(text) = BASE64_STANDARD.decode(line).ok().and_then(|bytes| String::from_utf8(bytes).ok()) else {
            return self.answer(reply::BAD_RESPONSE);
        };
        match expected {
            Response::Plain => match text.split('\0').collect::<Vec<_>>()[..] {
                [acting_as, user, token] if acting_as.is_empty() || acting_as == user => {
                    Some(Step::Login { user: user.to_owned(), token: token.to_owned() })
                }
                [_, _, _] => self.answer(reply::BAD_LOGIN),
                _ => self.answer(reply::BAD_RESPONSE),
            },
            Response::User => {
                self.login.waiting_for = Some(Response::Password { user: text });
                self.answer(reply::ASK_PASSWORD)
            }
            Response::Password { user } => Some(Step::Login { user, token: text }),
        }
    }

    pub fn finish_login(&mut self, result: Result<(), &Refusal>) {
        self.login.is_done = result.is_ok();
        let reply = match result {
            Ok(()) => reply::LOGGED_IN,
            Err(refusal) if refusal.code.is_temporary() => reply::LOGIN_DEFERRED,
            Err(_) => {
                self.login.failures += 1;
                reply::BAD_LOGIN
            }
        };
        self.say(reply);
    }
}
