//! What SPF, DKIM and DMARC said about one message.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

words! {
    /// The result words of RFC 8601 section 2.7.
    #[derive(Default)]
    Status {
        #[default]
        None = "none",
        Pass = "pass",
        Fail = "fail",
        SoftFail = "softfail",
        Neutral = "neutral",
        /// A signature that we do not accept even if it matches: weak, partial or not over From.
        Policy = "policy",
        TempError = "temperror",
        PermError = "permerror",
    }
}

words! {
    DmarcPolicy {
        None = "none",
        Quarantine = "quarantine",
        Reject = "reject",
    }
}

words! {
    /// A header that can tie a message to a session.
    LinkHeader {
        To = "to",
        Cc = "cc",
        InReplyTo = "in-reply-to",
        References = "references",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Authentication {
    pub spf: Spf,
    /// One for each signature, in header order.
    pub dkim: Vec<Dkim>,
    pub dmarc: Dmarc,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Spf {
    pub status: Status,
    /// The identity that was checked: the envelope sender's domain, or the HELO name for a null sender.
    pub domain: Option<String>,
    /// Whether that domain aligns with From, whatever the status.
    pub aligned: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Dkim {
    /// `pass` only for a strong, unexpired signature over From and the whole body.
    pub status: Status,
    pub domain: String,
    pub selector: String,
    /// Whether the domain aligns with From, whatever the status.
    pub aligned: bool,
    /// Which of the headers that can tie mail to a session are signed.
    pub covers: Vec<LinkHeader>,
    /// Why it did not pass, or passed but covers nothing, in the gateway's own words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Dmarc {
    pub status: Status,
    /// The policy that applies to the From domain, if one is published.
    pub policy: Option<DmarcPolicy>,
}
