//! What a route answers with. Each kind both makes its response and describes itself for OpenAPI.

use axum::{
    body::Body,
    http::{
        HeaderValue, StatusCode,
        header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    },
    response::Response,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Result, openapi::Operation};
use crate::model::Refusal;

pub trait Output {
    fn describe(operation: &mut Operation);

    fn respond(self) -> Result<Response>;
}

/// Answers hold tokens and mail, so nothing on the way may keep them or take them for a page.
pub fn response(status: StatusCode, media_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

fn json(status: StatusCode, value: &impl Serialize) -> Result<Response> {
    Ok(response(status, "application/json", serde_json::to_vec(value).map_err(|_| Refusal::unfinished())?))
}

macro_rules! json_with {
    ($name:ident, $status:expr) => {
        pub struct $name<T>(pub T);

        impl<T: Serialize + JsonSchema> Output for $name<T> {
            fn describe(operation: &mut Operation) {
                operation.json_response::<T>($status);
            }

            fn respond(self) -> Result<Response> {
                json($status, &self.0)
            }
        }
    };
}

json_with!(Json, StatusCode::OK);
json_with!(Created, StatusCode::CREATED);
json_with!(Accepted, StatusCode::ACCEPTED);

/// 201 if the flag says that it is new, else 200.
pub struct CreatedOrFound<T>(pub (T, bool));

impl<T: Serialize + JsonSchema> Output for CreatedOrFound<T> {
    fn describe(operation: &mut Operation) {
        Json::<T>::describe(operation);
        Created::<T>::describe(operation);
    }

    fn respond(self) -> Result<Response> {
        let (value, is_new) = self.0;
        json(if is_new { StatusCode::CREATED } else { StatusCode::OK }, &value)
    }
}

/// 204.
pub struct Done;

impl Output for Done {
    fn describe(operation: &mut Operation) {
        operation.response(StatusCode::NO_CONTENT, None);
    }

    fn respond(self) -> Result<Response> {
        let mut response = Response::default();
        *response.status_mut() = StatusCode::NO_CONTENT;
        Ok(response)
    }
}

pub struct Metrics(pub String);

impl Output for Metrics {
    fn describe(operation: &mut Operation) {
        operation.response(StatusCode::OK, Some(("application/openmetrics-text", serde_json::json!({}))));
    }

    fn respond(self) -> Result<Response> {
        Ok(response(StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8", self.0))
    }
}
