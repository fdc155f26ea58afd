//! Where the gateway listens. A listener that is not named is off.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    str::FromStr,
};

use ipnet::IpNet;
use serde::Deserialize;

use super::{FilePath, values::from_text};
use crate::model::{Invalid, words};

from_text!(SocketMode, Network, Endpoint);

words! {
    /// A way into the daemon.
    Door {
        Smtp = "smtp",
        Submission = "submission",
        Submissions = "submissions",
        Milter = "milter",
        Lmtp = "lmtp",
        Http = "http",
        /// The socket in `data_dir`, which is always on.
        Admin = "admin",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Listen {
    pub smtp: Option<Endpoint>,
    /// Submission with STARTTLS.
    pub submission: Option<Endpoint>,
    /// Submission with implicit TLS (RFC 8314).
    pub submissions: Option<Endpoint>,
    pub milter: Option<Endpoint>,
    pub lmtp: Option<Endpoint>,
    pub http: Option<Endpoint>,
    /// Owner of the unix sockets. Default: the gateway's own user.
    pub socket_owner: Option<String>,
    /// Default: `postfix`, if there is such a group.
    pub socket_group: Option<String>,
    /// Default: `"0660"`, or `"0600"` when the sockets cannot be given to Postfix's group.
    pub socket_mode: Option<SocketMode>,
    /// Load balancers that must send a PROXY header to `smtp`. Nobody else may.
    pub proxy_from: Vec<Network>,
    /// A proxy in front of `http` provides TLS.
    pub http_behind_tls_proxy: bool,
}

impl Listen {
    /// The listeners that are on.
    pub fn doors(&self) -> impl Iterator<Item = (Door, &Endpoint)> {
        [
            (Door::Smtp, &self.smtp),
            (Door::Submission, &self.submission),
            (Door::Submissions, &self.submissions),
            (Door::Milter, &self.milter),
            (Door::Lmtp, &self.lmtp),
            (Door::Http, &self.http),
        ]
        .into_iter()
        .filter_map(|(door, endpoint)| Some((door, endpoint.as_ref()?)))
    }
}

/// Permission bits, written in octal as for `chmod`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SocketMode(pub u32);

impl FromStr for SocketMode {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mode = u32::from_str_radix(text.trim(), 8).ok().filter(|mode| *mode <= 0o777);
        mode.map(Self).ok_or_else(|| Invalid::new(text, "an octal mode such as \"0660\""))
    }
}

/// One IP address, or a block of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Network(IpNet);

impl Network {
    pub fn contains(&self, ip: IpAddr) -> bool {
        self.0.contains(&ip)
    }
}

impl FromStr for Network {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let block = text.trim().parse().ok().or_else(|| text.trim().parse::<IpAddr>().ok().map(IpNet::from));
        // A proxy names the client that SPF judges, so "everybody" would let anyone pass as any vendor.
        let block = block.filter(|block| block.prefix_len() > 0);
        block.map(Self).ok_or_else(|| Invalid::new(text, "a load balancer's address or block, such as 192.0.2.0/28"))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Endpoint {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Endpoint {
    /// Whether only this host can reach it.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Tcp(address) => address.ip().to_canonical().is_loopback(),
            Self::Unix(_) => true,
        }
    }
}

impl FromStr for Endpoint {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.trim().strip_prefix("unix:") {
            Some(path) if !path.is_empty() => Ok(Self::Unix(FilePath::resolve(path).0)),
            _ => {
                text.trim().parse().map(Self::Tcp).map_err(|_| Invalid::new(text, "IP:PORT, [IPv6]:PORT or unix:PATH"))
            }
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

/// PEM files for SMTP, submission and HTTP.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub certificate: FilePath,
    pub key: FilePath,
}
