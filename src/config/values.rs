//! Kinds of value that several settings share.

use std::{
    cell::RefCell,
    net::IpAddr,
    ops::Deref,
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use serde::{Deserialize, Deserializer};
use url::Url;

use crate::model::Invalid;

/// Reads a setting's string with the type's `FromStr`.
macro_rules! from_text {
    ($($type:ty),+) => {$(
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )+};
}

pub(super) use from_text;

thread_local! {
    // serde passes no context down, and this way no path setting can be forgotten.
    static FOLDER: RefCell<PathBuf> = RefCell::default();
}

pub(super) fn relative_to<T>(folder: &Path, read: impl FnOnce() -> T) -> T {
    FOLDER.set(folder.to_owned());
    let value = read();
    FOLDER.take();
    value
}

/// A path setting, already resolved against the folder of the configuration file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FilePath(pub PathBuf);

impl FilePath {
    pub(super) fn resolve(text: &str) -> Self {
        Self(FOLDER.with_borrow(|folder| folder.join(text.trim())))
    }
}

impl Deref for FilePath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl<'de> Deserialize<'de> for FilePath {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from).map(|text| Self::resolve(&text))
    }
}

/// A length of time, written like `"30s"`, `"5m"`, `"12h"` or `"7d"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let span = text.trim().parse::<jiff::Span>();
        span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()))
            .and_then(Duration::try_from)
            .ok()
            .filter(|length| !length.is_zero())
            .map(Self)
            .ok_or_else(|| Invalid::new(text, "a length of time such as 30s, 5m, 12h or 7d"))
    }
}

from_text!(Span);

/// Whether nobody on the way can read or change a request to `url`: it is https, or http on this host.
pub fn is_protected(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_loopback(url)
}

pub(super) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
}
