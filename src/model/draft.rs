//! What an agent wants to send, whichever door it came through.

use std::borrow::Cow;

use bytes::Bytes;
use encodify::base64::{Base64, Padding, STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const BASE64: Base64 = STANDARD.with_padding(Padding::Optional);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    /// Each as `name@vendor.example` or `Name <name@vendor.example>`. A follow-up may leave it out.
    #[serde(default)]
    pub to: Vec<String>,
    #[serde(default)]
    pub cc: Vec<String>,
    #[serde(default)]
    pub bcc: Vec<String>,
    /// A follow-up may leave it out.
    pub subject: Option<String>,
    pub text: String,
    pub html: Option<String>,
    /// The `id` or `message_id` of the message to answer. Default: the latest one.
    pub in_reply_to: Option<String>,
    #[serde(default)]
    pub attachments: Vec<DraftAttachment>,
    /// Why the agent sends this. For the audit log only.
    pub rationale: Option<String>,
    /// What the agent knew. For the audit log only.
    pub context_summary: Option<String>,
    /// How sure the agent is, from 0 to 1. For the audit log only.
    pub confidence: Option<f64>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DraftAttachment {
    pub filename: String,
    pub content_type: String,
    /// For a picture that `html` shows as `cid:` and this id.
    pub content_id: Option<String>,
    #[serde(rename = "content_base64", serialize_with = "encode", deserialize_with = "decode")]
    #[schemars(with = "String")]
    pub content: Bytes,
}

fn encode<S: Serializer>(content: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64.encode(content))
}

fn decode<'de, D: Deserializer<'de>>(from: D) -> Result<Bytes, D::Error> {
    #[derive(Deserialize)]
    struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

    let Text(text) = Text::deserialize(from)?;
    // The base64 command and MIME libraries wrap their lines. A lenient decoder would also take a file cut short.
    let unwrapped = |_| BASE64.decode(text.split_ascii_whitespace().collect::<String>());
    BASE64.decode(&*text).or_else(unwrapped).map(Bytes::from).map_err(serde::de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn base64_may_be_wrapped_or_unpadded_but_not_damaged() {
        let read = |json| decode(&mut serde_json::Deserializer::from_str(json)).ok();
        for json in [r#""c2VhdHM=""#, r#""c2VhdHM""#, r#"" c2Vh\r\ndHM=\n""#] {
            assert_eq!(read(json), Some("seats".into()), "{json}");
        }
        for json in [r#""c2Vhd""#, r#""c2V!dHM=""#, r#""dHM=dHM=""#, "7"] {
            assert_eq!(read(json), None, "{json}");
        }
    }
}
