//! An agent: whom it may write to, and how much.

use std::{num::NonZeroU32, str::FromStr};

use serde::Deserialize;

use super::{Webhook, values::from_text};
use crate::model::{Address, Invalid, Party};

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    /// Required, so that writing to anyone is a choice.
    pub allow: Vec<Allowed>,
    #[serde(default)]
    pub deny: Vec<Party>,
    #[serde(default = "number::<20>")]
    pub sends_per_session: u32,
    #[serde(default = "number::<1000>")]
    pub sends_per_day: u32,
    #[serde(default = "number::<200>")]
    pub new_domains_per_day: u32,
    #[serde(default = "number::<50>")]
    pub escalations_per_day: u32,
    #[serde(default = "requests_per_second")]
    pub requests_per_second: NonZeroU32,
    /// Sending works only by preview, then apply.
    #[serde(default)]
    pub require_preview: bool,
    /// Verified mail to the plain address opens a session.
    #[serde(default)]
    pub open_inbox: bool,
    #[serde(default = "number::<200>")]
    pub inbox_sessions_per_day: u32,
    pub display_name: Option<String>,
    /// Text put under every message.
    pub footer: Option<String>,
    /// Marks mail `Auto-Submitted`. Off, because some helpdesks suspend such mail.
    #[serde(default)]
    pub auto_submitted: bool,
    pub webhook: Option<Webhook>,
    #[serde(default)]
    pub sanitizer: super::AgentSanitizer,
}

fn number<const N: u32>() -> u32 {
    N
}

fn requests_per_second() -> NonZeroU32 {
    const { NonZeroU32::new(1000).unwrap() }
}

impl Agent {
    pub fn may_write_to(&self, address: &Address) -> bool {
        let is_allowed = self.allow.iter().any(|allowed| match allowed {
            Allowed::Anyone => true,
            Allowed::Party(party) => party.includes(address),
        });
        // A +tag reaches the same mailbox, so it must not slip past the deny list.
        let untagged = address.local().split_once('+').map(|(local, _)| Address::ours(local.into(), address.domain()));
        let is_denied = |address: &Address| self.deny.iter().any(|party| party.includes(address));
        is_allowed && !is_denied(address) && !untagged.as_ref().is_some_and(is_denied)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Allowed {
    Anyone,
    Party(Party),
}

impl FromStr for Allowed {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.trim() == "*" { Ok(Self::Anyone) } else { text.trim().parse().map(Self::Party) }
    }
}

from_text!(Allowed);
