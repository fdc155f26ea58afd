//! A client of the gateway's HTTP API, for the commands and for MCP on standard input and output.

use std::{path::Path, time::Duration};

use reqwest::{
    ClientBuilder, Method, RequestBuilder, Response, StatusCode,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
};
use serde::{Serialize, de::DeserializeOwned};
use url::Url;

use crate::{
    api::Problem,
    config::{ConfigError, is_protected},
    model::{Code, Refusal},
    web,
};

pub const URL_VARIABLE: &str = "REPLYGATE_URL";
pub const TOKEN_VARIABLE: &str = "REPLYGATE_TOKEN";
const PLAIN_HTTP_VARIABLE: &str = "REPLYGATE_ALLOW_HTTP";

/// A rate limit is waited out this often, if each wait is this short.
const WAITS: (usize, u64) = (5, 5);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{}: {}", .0.code, .0.detail)]
    Refused(Box<Problem>),
    /// Whether the request took effect is unknown.
    #[error("{0}")]
    Unanswered(String),
    /// An answer, but not one of the API's.
    #[error("{0}")]
    Foreign(String),
}

impl Failure {
    /// Whether the very same request may succeed shortly.
    pub fn is_temporary(&self) -> bool {
        match self {
            Self::Refused(problem) => problem.code.is_temporary(),
            Self::Unanswered(_) => true,
            Self::Foreign(_) => false,
        }
    }

    async fn of(response: Response) -> Self {
        let (status, url) = (response.status(), response.url().clone());
        let body = response.text().await.unwrap_or_default();
        if let Ok(problem) = serde_json::from_str(&body) {
            return Self::Refused(problem);
        }
        let said = format!("{url} answered {status}: {}", body.chars().take(200).collect::<String>());
        // A proxy in front of a gateway that is restarting answers like this.
        let may_pass = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        if may_pass { Self::Unanswered(said) } else { Self::Foreign(said) }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let what = match &error {
            error if error.is_builder() => "the request cannot be made",
            error if error.is_connect() => "cannot reach the gateway",
            _ => "the gateway's answer did not arrive",
        };
        Self::Unanswered(format!("{what}: {:#}", anyhow::Error::from(error)))
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(problem) => (*problem).into(),
            Failure::Unanswered(detail) | Failure::Foreign(detail) => Code::Unavailable.because(detail),
        }
    }
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: String,
}

fn variable(name: &str) -> Option<String> {
    // `$(cat token.txt)` keeps the byte-order mark and the CR that an editor may have put there.
    let value = std::env::var(name).ok()?;
    Some(value.trim_start_matches('\u{feff}').trim().to_owned()).filter(|value| !value.is_empty())
}

impl Client {
    /// For the admin socket, which takes no token.
    pub fn on_socket(path: &Path) -> Result<Self, ConfigError> {
        Self::build(web::client().unix_socket(path), "http://localhost")
    }

    /// `None` when neither variable is set.
    pub fn from_environment() -> Result<Option<Self>, ConfigError> {
        match (variable(URL_VARIABLE), variable(TOKEN_VARIABLE)) {
            (None, None) => Ok(None),
            (Some(url), Some(token)) => Self::with_token(&url, &token).map(Some),
            _ => Err(ConfigError(format!("set both {URL_VARIABLE} and {TOKEN_VARIABLE}, or neither"))),
        }
    }

    fn with_token(url: &str, token: &str) -> Result<Self, ConfigError> {
        let mut bearer = HeaderValue::from_str(&format!("Bearer {token}"))
            .map_err(|_| ConfigError(format!("{TOKEN_VARIABLE} holds more than a token")))?;
        bearer.set_sensitive(true);
        let builder = web::client().default_headers(HeaderMap::from_iter([(AUTHORIZATION, bearer)]));
        if let Some(path) = url.strip_prefix("unix:") {
            return Self::build(builder.unix_socket(path), "http://localhost");
        }
        let wrong = |problem: &str| Err(ConfigError(format!("{URL_VARIABLE} {problem}")));
        let may_be_plain = variable(PLAIN_HTTP_VARIABLE).is_some_and(|value| value == "1");
        match Url::parse(url) {
            Ok(url) if url.scheme() == "http" && !is_protected(&url) && !may_be_plain => wrong(&format!(
                "would send the token unencrypted: use https://, or set {PLAIN_HTTP_VARIABLE}=1 on a private network"
            )),
            Ok(url) if matches!(url.scheme(), "http" | "https") => Self::build(builder, url.as_str()),
            _ => wrong("must look like http://127.0.0.1:8025, https://HOST or unix:PATH"),
        }
    }

    fn build(builder: ClientBuilder, base: &str) -> Result<Self, ConfigError> {
        // Without TLS the system's certificates need not be read, or exist.
        let builder = if base.starts_with("https:") { builder } else { builder.tls_certs_only([]) };
        let builder = builder.connect_timeout(Duration::from_secs(10)).read_timeout(Duration::from_mins(15));
        let http = builder.build().map_err(|error| ConfigError(format!("{:#}", anyhow::Error::from(error))))?;
        Ok(Self { http, base: base.trim_end_matches('/').to_owned() })
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.base))
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    pub fn post(&self, path: &str, body: &impl Serialize) -> RequestBuilder {
        self.request(Method::POST, path).json(body)
    }
}

/// Sends a request that a [`Client`] made.
pub trait Call {
    /// The answer, if it is a success.
    fn done(self) -> impl Future<Output = Result<Response, Failure>> + Send;

    fn answer<T: DeserializeOwned>(self) -> impl Future<Output = Result<T, Failure>> + Send;
}

impl Call for RequestBuilder {
    async fn done(mut self) -> Result<Response, Failure> {
        let mut waits = 0..WAITS.0;
        loop {
            let (again, response) = (self.try_clone(), self.send().await?);
            if response.status().is_success() {
                return Ok(response);
            }
            let failure = Failure::of(response).await;
            let Failure::Refused(problem) = &failure else { return Err(failure) };
            let wait = problem.retry_after_seconds.filter(|&wait| problem.code == Code::RateLimited && wait <= WAITS.1);
            let (Some(wait), Some(again), Some(_)) = (wait, again, waits.next()) else { return Err(failure) };
            tokio::time::sleep(Duration::from_secs(wait)).await;
            self = again;
        }
    }

    async fn answer<T: DeserializeOwned>(self) -> Result<T, Failure> {
        let response = self.done().await?;
        let url = response.url().clone();
        serde_json::from_slice(&response.bytes().await?).map_err(|error| {
            Failure::Foreign(format!("{url} did not answer as this version of replygate does: {error}"))
        })
    }
}
