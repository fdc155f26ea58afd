//! XFORWARD (Postfix's XFORWARD_README), by which Postfix names the client that it took a message from.
//! Only LMTP believes it.

use std::net::IpAddr;

use percent_encoding::percent_decode_str;

use super::{Session, Step, path, reply};

/// It holds for one transaction. Mail that Postfix made itself comes with none.
#[derive(Default)]
pub(super) struct Forwarded {
    pub ip: Option<IpAddr>,
    pub helo: String,
}

impl Session {
    pub(super) fn xforward(&mut self, attributes: &[u8]) -> Option<Step> {
        if self.is_in_flight() {
            return self.answer(reply::IN_TRANSACTION);
        }
        for attribute in String::from_utf8_lossy(attributes).split_ascii_whitespace() {
            let Some((name, xtext)) = attribute.split_once('=') else { return self.answer(reply::BAD_ARGUMENT) };
            let value = Some(decode(xtext)).filter(|value| !value.eq_ignore_ascii_case("[UNAVAILABLE]"));
            if name.eq_ignore_ascii_case("ADDR") {
                self.forwarded.ip = value.as_deref().and_then(path::client_ip);
            } else if name.eq_ignore_ascii_case("HELO") {
                self.forwarded.helo = value.unwrap_or_default();
            }
        }
        self.answer(reply::OK)
    }
}

/// RFC 3461 section 4.
fn decode(xtext: &str) -> String {
    path::printable(&percent_decode_str(&xtext.replace('%', "%25").replace('+', "%")).collect::<Vec<_>>())
}
