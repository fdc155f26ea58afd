//! What the transport said about a message, as opposed to what the message says about itself.

use std::net::IpAddr;

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Envelope {
    /// The client's address; `None` when the mail was made on the Postfix host, which earns no SPF pass.
    pub ip: Option<IpAddr>,
    pub helo: String,
    /// The reverse path without angle brackets; empty for the null sender.
    pub mail_from: String,
}

const NULL_RETURN_PATH: &[u8] = b"Return-Path: <>\r\n";

impl Envelope {
    /// Of the trace headers of RFC 5321 section 4.4, only a null Return-Path is added, which helps to tell a robot
    /// from a person. The mail travels no further, and its envelope is kept too.
    pub fn stamp(&self, raw: Bytes) -> Bytes {
        if self.mail_from.is_empty() { [NULL_RETURN_PATH, &raw].concat().into() } else { raw }
    }

    /// How many bytes [`Self::stamp`] adds, which count against no limit.
    pub fn stamp_len(&self) -> usize {
        if self.mail_from.is_empty() { NULL_RETURN_PATH.len() } else { 0 }
    }

    /// The message as it was sent. A signature may vouch that it had no Return-Path.
    pub fn unstamp<'a>(&self, raw: &'a [u8]) -> &'a [u8] {
        raw.strip_prefix(NULL_RETURN_PATH).filter(|_| self.mail_from.is_empty()).unwrap_or(raw)
    }
}
