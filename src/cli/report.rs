//! Reporting an answer of the API: as its own JSON, or for a person.

use std::{io, process::ExitCode};

use reqwest::RequestBuilder;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Common, Outcome,
    output::{self, say},
};
use crate::{
    client::Call,
    model::{Finding, Time},
};

impl Common {
    pub fn report<T: Serialize>(&self, value: &T, for_people: impl FnOnce(&T) -> io::Result<()>) -> Outcome {
        if self.json { output::json(value) } else { for_people(value) }?;
        Ok(ExitCode::SUCCESS)
    }

    /// Sends `request`, and reports its answer.
    pub async fn ask<T: Serialize + DeserializeOwned>(
        &self,
        request: RequestBuilder,
        for_people: impl FnOnce(&T) -> io::Result<()>,
    ) -> Outcome {
        self.report(&request.answer().await?, for_people)
    }

    /// For a request whose answer has no body.
    pub async fn tell(&self, request: RequestBuilder, done: &str) -> Outcome {
        request.done().await?;
        self.report(&serde_json::json!({}), |_| say!("{done}"))
    }
}

/// RFC 3339, to the second.
pub fn when(time: Time) -> String {
    time.to_string().split_once('.').map(|(seconds, _)| format!("{seconds}Z")).unwrap_or_default()
}

pub fn optional(value: Option<impl ToString>) -> String {
    output::joined(value)
}

pub fn findings(findings: &[Finding]) -> impl Iterator<Item = (&'static str, String)> {
    (findings.iter()).map(|Finding { rule, action, location, count }| {
        ("Finding", format!("{rule} in {location} ({count}): {action}"))
    })
}
