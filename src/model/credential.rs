//! Who is calling, and the bearer tokens that say so.

use std::sync::LazyLock;

use data_encoding::{Encoding, HEXLOWER, Specification};
use serde::{Deserialize, Serialize};

use super::{CredentialId, SessionId, Time};

words! {
    Scope {
        /// Open and close sessions, and mint confined tokens.
        Sessions = "sessions",
        Send = "send",
        Jobs = "jobs",
        Read = "read",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Admin,
    Agent { name: String, scopes: Vec<Scope>, session: Option<SessionId> },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    pub id: CredentialId,
    pub token_hash: String,
    pub role: Role,
    pub label: Option<String>,
    /// The credential that minted this one. Revoking it ends this one too.
    pub parent: Option<CredentialId>,
    pub created_at: Time,
    pub expires_at: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Caller {
    /// Names the caller in the audit log, and owns its previews.
    pub id: String,
    pub role: Role,
    /// The stored credential that its authority comes from, if any.
    pub credential: Option<CredentialId>,
    /// When its credential or OAuth token expires.
    pub until: Option<Time>,
}

impl Caller {
    /// Whoever can open the admin socket.
    pub fn local_admin() -> Self {
        Self { id: "local".into(), role: Role::Admin, credential: None, until: None }
    }

    pub fn is_admin(&self) -> bool {
        self.role == Role::Admin
    }

    pub fn agent(&self) -> Option<&str> {
        if let Role::Agent { name, .. } = &self.role { Some(name) } else { None }
    }

    pub fn scopes(&self) -> &[Scope] {
        if let Role::Agent { scopes, .. } = &self.role { scopes } else { &[] }
    }

    pub fn confined_to(&self) -> Option<SessionId> {
        if let Role::Agent { session, .. } = self.role { session } else { None }
    }
}

static BASE32: LazyLock<Encoding> = LazyLock::new(|| {
    let symbols = "abcdefghijklmnopqrstuvwxyz234567".to_owned();
    Specification { symbols, ..Specification::new() }.encoding().expect("the alphabet has 32 distinct symbols")
});

/// `N` random bytes in lower-case base32.
pub fn random_text<const N: usize>() -> String {
    BASE32.encode(&rand::random::<[u8; N]>())
}

pub fn sha256(bytes: &[u8]) -> String {
    HEXLOWER.encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes).as_ref())
}

words! {
    /// A token's prefix, by which the sanitizer and secret scanners know it.
    TokenKind {
        Credential = "rgk_",
        Job = "rgj_",
        Confirmation = "rgc_",
        Login = "rgl_",
    }
}

impl TokenKind {
    /// 32 random bytes, after the id of the record that will hold the token's hash.
    pub fn mint(self, id: &[u8]) -> String {
        format!("{self}{}", BASE32.encode(&[id, &rand::random::<[u8; 32]>()].concat()))
    }

    pub fn id_in(self, token: &str) -> Option<[u8; 16]> {
        let bytes = BASE32.decode(token.strip_prefix(self.as_str())?.as_bytes()).ok()?;
        bytes.first_chunk().copied()
    }
}
