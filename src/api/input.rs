//! What a route takes from a request. Each kind both parses itself and describes itself for OpenAPI.

use std::{fmt::Display, str::FromStr};

use axum::{
    extract::{FromRequestParts, RawPathParams},
    http::request::Parts,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use serde_path_to_error::Segment;

use super::{
    Result,
    body::{self, Incoming},
    openapi::{Operation, fields_of},
};
use crate::{
    config::Limits,
    gateway::off_thread,
    model::{Code, Draft, Refusal},
    net::Pool,
};

const MOST_KEY_BYTES: usize = 255;

pub struct Call<'a> {
    pub head: Parts,
    pub body: Incoming,
    pub memory: &'a Pool,
    pub limits: &'a Limits,
}

pub trait Input: Sized + Send + 'static {
    fn describe(operation: &mut Operation);

    fn take(call: &mut Call) -> impl Future<Output = Result<Self>> + Send;
}

macro_rules! several {
    ($($each:ident),*) => {
        impl<$($each: Input),*> Input for ($($each,)*) {
            fn describe(#[allow(unused_variables)] operation: &mut Operation) {
                $($each::describe(operation);)*
            }

            async fn take(#[allow(unused_variables)] call: &mut Call<'_>) -> Result<Self> {
                Ok(($($each::take(call).await?,)*))
            }
        }
    };
}

several!();
several!(A, B);
several!(A, B, C);

/// The `{id}` in the path.
pub struct Id<T>(pub T);

impl<T: FromStr + JsonSchema + Send + 'static> Input for Id<T> {
    fn describe(operation: &mut Operation) {
        operation.path_parameter::<T>("id");
    }

    async fn take(call: &mut Call<'_>) -> Result<Self> {
        segment(call, "id").await.map(Self)
    }
}

/// The `{index}` in the path.
pub struct Index(pub usize);

impl Input for Index {
    fn describe(operation: &mut Operation) {
        operation.path_parameter::<usize>("index");
    }

    async fn take(call: &mut Call<'_>) -> Result<Self> {
        segment(call, "index").await.map(Self)
    }
}

async fn segment<T: FromStr>(call: &mut Call<'_>, name: &str) -> Result<T> {
    let segments = RawPathParams::from_request_parts(&mut call.head, &()).await.ok();
    let value = segments.iter().flatten().find(|(key, _)| *key == name).and_then(|(_, text)| text.parse().ok());
    value.ok_or_else(|| Code::NotFound.because(format!("Nothing has this {name}. Use one that the gateway gave you.")))
}

/// The fields of `T`, from the query string.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for Query<T> {
    fn describe(operation: &mut Operation) {
        operation.query_parameters::<T>();
    }

    async fn take(call: &mut Call<'_>) -> Result<Self> {
        // An empty value means no filter, as an empty field of a form does.
        let pairs = call.head.uri.query().unwrap_or_default().split('&');
        let query: Vec<_> =
            pairs.filter(|pair| pair.split_once('=').is_some_and(|(_, value)| !value.is_empty())).collect();
        let query = query.join("&");
        let from = serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(query.as_bytes()));
        serde_path_to_error::deserialize(from).map(Self).map_err(|error| misfit(error.path(), error.inner()))
    }
}

/// A mistyped filter would otherwise match more than was meant.
pub fn check_names(mut given: impl Iterator<Item = impl AsRef<str>>, known: &[String]) -> Result<()> {
    let Some(unknown) = given.find(|name| !known.iter().any(|known| known == name.as_ref())) else { return Ok(()) };
    let known = if known.is_empty() { "none".into() } else { known.join(", ") };
    Err(Code::InvalidRequest.because(format!("`{}` is unknown. This route takes: {known}.", shown(unknown.as_ref()))))
}

pub struct IdempotencyKey(pub Option<String>);

impl Input for IdempotencyKey {
    fn describe(operation: &mut Operation) {
        operation.parameters.push(json!({
            "name": "Idempotency-Key",
            "in": "header",
            "description": "A retry with the same key and body gets the first answer, and sends nothing.",
            "schema": {"type": "string", "minLength": 1, "maxLength": MOST_KEY_BYTES},
        }));
    }

    async fn take(call: &mut Call<'_>) -> Result<Self> {
        let Some(key) = call.head.headers.get("idempotency-key") else { return Ok(Self(None)) };
        match str::from_utf8(key.as_bytes()) {
            Ok(key) if (1..=MOST_KEY_BYTES).contains(&key.len()) => Ok(Self(Some(key.into()))),
            _ => {
                Err(Code::InvalidRequest
                    .because(format!("`Idempotency-Key` must be 1 to {MOST_KEY_BYTES} bytes of text.")))
            }
        }
    }
}

/// A small JSON object, whatever the content type says, so that `curl -d` works. No body counts as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for Body<T> {
    fn describe(operation: &mut Operation) {
        operation.request_body::<T>(parse::<T>(b"").is_err());
    }

    async fn take(call: &mut Call<'_>) -> Result<Self> {
        parse(&call.body.read(body::SMALL_BYTES, call.memory, call.limits).await?).map(Self)
    }
}

/// A body whose type also serves as a query, and so does not refuse unknown fields itself.
pub struct Filter<T>(pub T);

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for Filter<T> {
    fn describe(operation: &mut Operation) {
        operation.request_body::<T>(true);
    }

    async fn take(call: &mut Call<'_>) -> Result<Self> {
        let bytes = call.body.read(body::SMALL_BYTES, call.memory, call.limits).await?;
        let known: Vec<_> = fields_of::<T>().into_iter().map(|(name, _)| name).collect();
        check_names(parse::<Map<String, Value>>(&bytes)?.keys(), &known)?;
        parse(&bytes).map(Self)
    }
}

impl Input for Draft {
    fn describe(operation: &mut Operation) {
        operation.request_body::<Self>(true);
    }

    async fn take(call: &mut Call<'_>) -> Result<Self> {
        let bytes = call.body.read(body::draft_bytes(call.limits), call.memory, call.limits).await?;
        if bytes.len() <= body::SMALL_BYTES {
            return parse(&bytes);
        }
        off_thread(move || body::check_breadth(&bytes).and_then(|()| parse(&bytes))).await
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    // RFC 8259 section 8.1 lets a parser ignore a byte-order mark, and some editors write one.
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let bytes = match bytes.trim_ascii_start() {
        [] => b"{}",
        [b'{', ..] => bytes,
        _ => return Err(Code::InvalidRequest.because("The body must be a JSON object in UTF-8.")),
    };
    // Keeping track of the path costs time, so only a body that failed is read that way.
    serde_json::from_slice(bytes).map_err(|error| {
        match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(bytes)) {
            Err(tracked) if error.is_data() => misfit(tracked.path(), &error),
            Err(tracked) if tracked.path().iter().any(|segment| matches!(segment, Segment::Map { .. })) => {
                Code::InvalidRequest
                    .because(format!("The body is not valid JSON near `{}`: {error}.", field(tracked.path())))
            }
            _ => Code::InvalidRequest.because(format!("The body is not valid JSON: {error}.")),
        }
    })
}

/// Names the field and what it should be. serde's message also quotes the value, which could be a secret.
pub fn misfit(path: &serde_path_to_error::Path, error: &dyn Display) -> Refusal {
    let (field, message) = (field(path), error.to_string());
    let message =
        message.rsplit_once(" at line ").filter(|(_, at)| !at.contains(['"', '`'])).map_or(&*message, |(text, _)| text);
    let tails = [", expected ", "\" is not "].map(|lead| message.rsplit_once(lead).map(|(_, tail)| tail));
    Code::InvalidRequest.because(match tails.into_iter().flatten().min_by_key(|tail| tail.len()) {
        Some(known) if message.starts_with("unknown field") => format!("`{field}` is unknown. Use {known}."),
        Some(expected) => format!("`{field}` must be {expected}."),
        None if field.is_empty() => format!("The request is not valid: {message}."),
        None => format!("`{field}` is not valid: {}.", message.trim_end_matches('.')),
    })
}

fn field(path: &serde_path_to_error::Path) -> String {
    let parts = path.iter().take(4).map(|segment| match segment {
        Segment::Seq { index } => format!("[{index}]"),
        Segment::Map { key } => format!(".{}", shown(key)),
        Segment::Enum { .. } | Segment::Unknown => String::new(),
    });
    parts.collect::<String>().trim_start_matches('.').into()
}

/// A name from the request, if it could be a mistyped field and not a secret.
fn shown(name: &str) -> &str {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_plain && name.len() <= 24 { name } else { "…" }
}
